package sim

import (
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
)

func TestADeposedPrimaryConfirmsNoBroadcast(t *testing.T) {
	tell(t, func(w *world) {
		primary, second, _ := w.roles()
		q := w.addQueue(model.Broadcast)
		p := w.clientAt(primary, q).addProducer()
		w.clientAt(second, q).addSubscriber(selection{})
		p.putAndWait(1)
		w.depose(primary)
		w.wait(3900 * ms)
		p.putAndWait(1)
		w.clientAt(second, q).addProducer().putAndWait(1)
	})
}

func TestADeposedPrimaryLeavesNoHoleInAProducersBroadcasts(t *testing.T) {
	tell(t, func(w *world) {
		primary, second, _ := w.roles()
		q := w.addQueue(model.Broadcast)
		p := w.clientAt(second, q).addProducer()
		w.clientAt(primary, q).addSubscriber(selection{})
		w.wait(100 * ms)
		p.putAndWait(1)
		w.depose(primary)
		w.wait(3500 * ms)
		p.putAndWait(1)
		w.until("the old primary wakes", primary.server.awake)
		p.moveTo(primary)
		w.wait(ms)
		p.putAndWait(1)
	})
}
