package faults

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAnAckThatItsConsumerGaveUpIsNotConfirmedByANeighboursReport(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		at := w.DialWith(client.Config{Token: w.Token, Name: "worker", Timeout: time.Minute})
		leaving := w.Consumer(at, queue, client.ConsumerOptions{Priority: 1})
		staying := w.Consumer(at, queue, client.ConsumerOptions{})
		w.Put(w.Producer(w.Dial(), queue), 0, 1)
		d := w.Take(leaving, 1)[0]

		heal := w.net.Cut("worker", memnet.Anyone)
		synctest.Wait()
		outcome := make(chan error)
		go func() { outcome <- d.AckWait(w.Ctx) }()
		synctest.Wait()
		if err := leaving.Close(); !errors.Is(err, client.ErrOutcomeUnknown) {
			t.Errorf("Close gave %v", err)
		}
		heal()
		w.Same("the message whose ack was lost", w.Drain(staying, 1), []int{0})
		if err := <-outcome; !errors.Is(err, client.ErrOutcomeUnknown) {
			t.Fatalf("AckWait gave %v", err)
		}
	})
}

func TestClosingAClientWaitsForACloseThatIsUnderWay(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		at := w.DialWith(client.Config{Token: w.Token, Name: "producer"})
		p := w.Producer(at, queue)
		defer w.net.Delay("producer", memnet.Anyone, 200*time.Millisecond)()
		for n := range 100 {
			Must(p.PutAsync(w.Ctx, Numbered(n)))(t)
		}
		closed := make(chan error)
		go func() { closed <- p.Close() }()
		synctest.Wait()
		w.Check(errors.Join(at.Close(), <-closed))
		if lag := w.app(queue).Lag; lag != 100 {
			t.Fatalf("%d messages are stored", lag)
		}
	})
}
