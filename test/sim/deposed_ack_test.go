package sim

import (
	"testing"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/test/support/history"
)

// The message is its successor's, so the old primary finds nothing to settle.
func TestADeposedPrimaryConfirmsNoAck(t *testing.T) {
	tell(t, func(w *world) {
		primary, second, _ := w.roles()
		q := w.addQueue(model.Priority)
		attach := func(m *machine, wanted selection) *consumer {
			c := w.addClient(q)
			c.via, c.timeout = m, healPatience
			return c.newConsumer(q.apps[0], wanted, leaf.ConsumerOptions{}).start()
		}
		// With a consumer that stays, the old primary has no change of attendance to log.
		attach(primary, nothing)
		s, p := attach(second, selection{}), w.clientAt(second, q).addProducer()
		w.wait(200 * ms)
		w.depose(primary)
		w.until("the old primary wakes", primary.server.awake)
		s.end.hold(controlLane, healPatience)
		p.put()
		w.until("the consumer has acked", func() bool { return len(s.acks) > 0 })
		s.moveTo(primary)
		w.wait(300 * ms)
		if len(s.acks) == 0 {
			w.history.Report(history.AckUndone, "%s has confirmed an ack that no log has", primary.name)
		}
	})
}
