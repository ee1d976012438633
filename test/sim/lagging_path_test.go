package sim

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

func TestASubscriberThatMovesToALaggingPathGetsNoRepeat(t *testing.T) {
	tell(t, func(w *world) {
		primary, lagging, _ := w.roles()
		q := w.addQueue(model.Broadcast)
		p, mover := w.clientAt(primary, q).addProducer(), w.clientAt(primary, q)
		mover.addSubscriber(selection{})
		w.clientAt(lagging, q).addSubscriber(selection{})
		w.wait(100 * ms)
		for _, session := range primary.server.sessions {
			if session.who.Name == lagging.name {
				session.end.hold(dataLane, time.Second)
			}
		}
		p.putAndWait(1)
		w.wait(100 * ms)
		mover.moveTo(lagging)
	})
}
