package streams

import (
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAWriterWaitsUntilEachCoherentSubscriberHasAppliedOrIsNotLive(t *testing.T) {
	t.Parallel()
	c := Start(t, 3)
	edge := c.AddProxy("edge", c.AddProxy("inner").Addr())
	p := c.Producer(c.Dial(edge.Addr()), news)
	var applied [3]atomic.Int64
	var subscribers []*client.Subscriber
	_, others := c.Primary(news)
	for i, addr := range []string{edge.Addr(), edge.Addr(), others[0].Addr()} {
		s := c.Listen(c.Dial(addr), news, client.ListenOptions{Coherent: true})
		subscribers = append(subscribers, s)
		go func() {
			for e, err := range s.Messages(c.Ctx) {
				if err == nil {
					applied[i].Store(int64(Number(e.Message)) + 1)
				}
			}
		}()
	}
	stalled := c.Listen(c.Dial(edge.Addr()), news, client.ListenOptions{Coherent: true})
	if !stalled.Live() {
		t.Fatal("a coherent subscriber that starts now is not live")
	}
	for n := range 200 {
		c.Put(p, n, n+1)
		c.Check(p.WaitApplied(c.Ctx))
		if stalled.Live() {
			t.Fatalf("the wait for %d has returned, and a subscriber that applies nothing is live", n)
		}
		for i, s := range subscribers {
			if s.Live() && applied[i].Load() != int64(n)+1 {
				t.Fatalf("the wait for %d has returned, and subscriber %d is live with %d applied", n, i, applied[i].Load())
			}
		}
	}
	c.Same("the stalled one", c.Hear(stalled, 200), Numbers(0, 200))
	c.Await("it is live again", stalled.Live)
}
