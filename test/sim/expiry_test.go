package sim

import (
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

func TestAMessageThatComesBackWhileItsExpiryIsCommittedIsNotDelivered(t *testing.T) {
	tell(t, func(w *world) {
		primary, _, _ := w.roles()
		q := w.addQueue(model.Priority)
		q.Domain.TTL = 300 * ms
		s := w.clientAt(primary, q).addIdler(q.apps[0])
		s.putAndHold(1)
		w.wait(q.Domain.TTL - 20*ms)
		w.hangDisks(100 * ms)
		w.wait(30 * ms)
		s.setPausedNow(false)
		w.wait(10 * ms)
		s.judgeAll(wire.Return)
		w.wait(200 * ms)
		s.replace()
	})
}
