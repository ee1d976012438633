package sim

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

func TestARelayServesNoEntryThatWasDeletedWhileItDidNotFollow(t *testing.T) {
	tell(t, func(w *world) {
		primary, second, _ := w.roles()
		q := w.addQueue(model.State)
		q.keys, q.deletes, q.Domain.Retain = 3, true, 200*ms
		p := w.clientAt(primary, q).addProducer()
		r := w.clientAt(second, q).addReader(readerPlan{from: wire.StartOldest, window: 1 << 20})
		p.putAndWait(10)
		r.restart(time.Minute / 4)
		w.wait(5 * time.Second)
		p.putAndWait(10)
		w.wait(5 * time.Second)
		r.addReader(readerPlan{from: wire.StartOldest, window: 1 << 20})
	})
}
