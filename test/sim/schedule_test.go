package sim

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/history"
)

// putScheduled puts one message, and returns the code of its refusal, if any.
func (p *producer) putScheduled(when wire.Schedule) model.Code {
	p.add(history.Traits{Schedule: when})
	p.core.Send()
	p.until("the put has its outcome", func() bool { return len(p.pending) == 0 })
	return leaf.CodeOf(p.lastErr)
}

func TestAScheduledPutIsRefusedUntilTheLevelHasRisen(t *testing.T) {
	tellFrom(t, model.Level4, func(w *world) {
		_, second, _ := w.roles()
		p := w.clientAt(second, w.addQueue(model.Priority)).addProducer()
		for _, when := range []wire.Schedule{{Delay: time.Second}, {NotBefore: epoch.UnixNano()}} {
			if code := p.putScheduled(when); code != model.CodeVersion {
				t.Errorf("at level 4, a put with %+v has the code %q", when, code)
			}
		}
		for _, m := range w.nodes {
			m.upgrade()
			w.settle()
		}
		w.until("the client is told of the level", func() bool { return p.live() && p.attachment.Level() == model.LatestLevel })
		if code := p.putScheduled(wire.Schedule{Delay: time.Second}); code != "" {
			t.Errorf("after the upgrade, a scheduled put has the code %q", code)
		}
	})
}
