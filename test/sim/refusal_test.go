package sim

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/replica"
)

func (w *world) wantAdmitted(s *consumer) {
	w.wait(50 * ms)
	if s.ended {
		w.history.Report(breach, "a consumer of app %s at %s is refused", s.app.name, s.name)
	}
}

// The frozen consumer keeps its refused group alive at each hop.
func TestARefusalDoesNotPassToALaterConsumer(t *testing.T) {
	tell(t, func(w *world) {
		primary, second, _ := w.roles()
		q := w.addQueue(model.Fanout)
		frozen := w.clientAt(second, q).addIdler(q.apps[0])
		w.wait(100 * ms)
		frozen.pause(time.Second)
		atPrimary(func(d *adminCall) { d.submit(replica.Op{Kind: replica.OpUnregister, App: d.state.Apps[0].ID}) })(w, q)
		w.wait(100 * ms)
		w.wantAdmitted(w.clientAt(primary, q).addIdler(q.apps[0]))
		w.wantAdmitted(w.clientAt(second, q).addIdler(q.apps[0]))
	})
}

func TestADeposedPrimaryRefusesNoConsumerOfItsSuccessorsApp(t *testing.T) {
	tell(t, func(w *world) {
		primary, second, _ := w.roles()
		q := w.addQueue(model.Fanout)
		stale := w.clientAt(primary, q)
		w.depose(primary)
		w.wait(3 * time.Second)
		w.clientAt(second, q).addIdler(q.apps[0])
		w.until("the app is registered", func() bool { return q.ledger.Has(q.apps[0].name) })
		reader := stale.addLetterReader(q.apps[0], selection{})
		w.until("the old primary wakes", primary.server.awake)
		w.wantAdmitted(reader)
	})
}

func TestConsumersThatWaitForTheirAppAreAdmittedTogether(t *testing.T) {
	tell(t, func(w *world) {
		primary, _, _ := w.roles()
		q := w.addQueue(model.Fanout)
		low, high := w.clientAt(primary, q), w.clientAt(primary, q)
		low.addProducer().putAndWait(4)
		w.hangDisks(100 * ms)
		low.newConsumer(q.apps[0], selection{}, leaf.ConsumerOptions{}).start()
		w.wait(20 * ms)
		high.newConsumer(q.apps[0], selection{}, leaf.ConsumerOptions{Priority: 1}).start()
		w.wait(200 * ms)
	})
}
