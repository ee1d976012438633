package link

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

func TestTheQuietLinksOfAPoolHaveOnlyTheirReadersAndShareTimers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const links = 4 * flushesInTurn
		var pool Pool
		arrived, before := make(chan wire.Frame, links), runtime.NumGoroutine()
		greeter := Greeter{Pool: &pool, Admit: func(*Link, *wire.Hello) (Handler, error) { return ignore, nil }, Admitted: func(*Link) {}}
		var parents []*Link
		for i := range links {
			near, far := transport.Pipe()
			parents = append(parents, greeter.Accept(far))
			child := newLink(near, nil, false, Memory{})
			child.watch.mayRest = func() bool { return true }
			must(greet(t.Context(), child, wire.Hello{Timeout: testTimeout << (i % 2)}, func(_ *Link, f wire.Frame) error { arrived <- f; return nil }))
		}
		for _, l := range parents {
			l.Hold(carrying([]byte{1}))
			l.Release()
		}
		// A connection in memory needs a goroutine even for a heartbeat, so the count is least between two of them.
		fewest := runtime.NumGoroutine() + 2*links
		for range 4 * ticksInTimeout {
			time.Sleep(testTimeout / ticksInTimeout)
			synctest.Wait()
			fewest = min(fewest, runtime.NumGoroutine()-before)
		}
		if len(arrived) != links || fewest > 2*links+links/10 || len(pool.tickers.byInterval) != 2 {
			t.Errorf("%d links got %d frames, and have %d goroutines and %d timers", links, len(arrived), fewest, len(pool.tickers.byInterval))
		}
		for _, l := range parents[:links/2] {
			l.Close()
		}
		time.Sleep(time.Minute)
		for _, l := range parents[links/2:] {
			if l.hasEnded() {
				t.Fatal("a link has ended with others:", l.Wait())
			}
			l.Close()
		}
		if len(pool.tickers.byInterval) != 0 {
			t.Error("a timer has outlived its links")
		}
	})
}
