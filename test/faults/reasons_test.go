package faults

import (
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/memnet"
)

// At full size the reasons are more than a link can queue.
func TestABurstOfRejectsWithLongReasonsIsLoggedInSmallEntries(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		count := sized(3000, 100_000)
		s := w.Consumer(w.Dial(), queue, client.ConsumerOptions{Window: count})
		w.Put(w.Producer(w.Dial(), queue), 0, count)
		held := w.Take(s, count)
		w.net.Watch(anyNode, memnet.Anyone, func(frame wire.Frame) {
			if raft, ok := frame.(*wire.Raft); ok {
				for _, entry := range raft.Entries {
					if len(entry.Data) > 2<<20 {
						t.Errorf("an entry has %d bytes", len(entry.Data))
					}
				}
			}
		})
		nodes := w.ranked(queue)
		resume := []memnet.Heal{w.net.Block(host(nodes[0]), host(nodes[1])), w.net.Block(host(nodes[0]), host(nodes[2]))}
		for _, d := range held {
			d.Reject(fmt.Sprintf("%*d", wire.MaxReasonBytes, d.Offset))
		}
		w.Check(s.SetWindow(count, 0))
		w.pass(200 * time.Millisecond)
		for _, heal := range resume {
			heal()
		}
		w.Check(s.Close())
		if app := w.app(queue); app.Dead != count || app.Lag != 0 {
			t.Fatalf("once the rejects are confirmed the app is %+v", app)
		}
	})
}
