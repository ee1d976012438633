package faults

import (
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestPowerCutsOnAllNodesUnderLoadLoseNothingConfirmed(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(_ *testing.T, w *world) {
		proxy, l := w.AddProxy("proxy"), w.newLedger()
		stopPutting := l.keepPutting(w.behind(proxy, "producer"))
		for range 5 {
			target := l.confirmed.Load() + 150
			w.Await("puts are confirmed", func() bool { return l.confirmed.Load() >= target })
			w.cutPower(nil, w.Nodes...)
			w.start(w.Nodes...)
		}
		stopPutting()
		l.drainAndVerify(w.behind(proxy, "consumer"))
	})
}

func TestAReplicaThatLostPowerStillHasWhatOnlyItAndThePrimaryConfirmed(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(_ *testing.T, w *world) {
		proxy := w.AddProxy("proxy")
		p := w.Producer(w.behind(proxy, "producer"), queue)
		primary, replicas := w.Primary(queue)
		witness, paused := replicas[0], replicas[1]

		resume := w.net.Freeze(host(paused))
		w.Put(p, 0, 100)
		w.cutPower(nil, witness)
		w.kill(primary)
		// What was on its way to the paused node must not be how the messages survive.
		w.net.Sever(host(paused), memnet.Anyone)
		resume()
		w.start(witness)

		s := w.Consumer(w.behind(proxy, "consumer"), queue, client.ConsumerOptions{})
		w.Put(p, 100, 110)
		w.Same("the messages", w.Drain(s, 110), Numbers(0, 110))
	})
}
