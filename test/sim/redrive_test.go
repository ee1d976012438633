package sim

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
)

// The reject is committed, and its consumer hears of that only after it has repeated it on another path.
func TestARepeatedRejectDoesNotUndoARedrive(t *testing.T) {
	tell(t, func(w *world) {
		primary, second, _ := w.roles()
		q := w.addQueue(model.Priority)
		s := w.clientAt(primary, q).addIdler(q.apps[0])
		s.putAndHold(1)
		s.end.far.hold(dataLane, time.Minute)
		s.judgeAll(wire.Reject)
		s.setPausedNow(true)
		w.wait(100 * ms)
		orderForAll(replica.OpRedrive)(w, q)
		w.wait(100 * ms)
		s.moveTo(second)
		w.until("the reject is confirmed", func() bool { return !s.busy() })
	})
}

func TestARedrivenMessageStaysBehindItsKeyThroughAFailover(t *testing.T) {
	tell(t, func(w *world) {
		primary, second, _ := w.roles()
		q := w.addQueue(model.Priority)
		q.Domain.Ordered, q.keys = true, 1
		s := w.clientAt(second, q).addIdler(q.apps[0])
		p := s.addProducer()
		p.putAndWait(6)
		w.wait(100 * ms)
		s.judgeAll(wire.Reject)
		w.wait(100 * ms)
		orderForAll(replica.OpRedrive)(w, q)
		p.putAndWait(3)
		for range 2 {
			primary.kill(time.Second)
			w.settle()
			primary, _, _ = w.roles()
			s.judgeAll(wire.Ack)
		}
		s.replace()
	})
}
