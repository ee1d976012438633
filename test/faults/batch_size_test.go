package faults

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// A larger batch would have to wait its turn for memory.
func TestABusyProducersBatchesAreLargeButStillCountAsSmall(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		at := w.behind(w.AddProxy("proxy"), "producer")
		for queue, limit := range map[string]int{"priority/q": budget.Small, "stream/q": budget.Small / 2, "broadcast/q": budget.Small / 2} {
			var largest atomic.Int64
			p := w.Producer(at, queue)
			stopWatching := w.net.Drop("producer", "proxy", func(f wire.Frame) bool {
				if put, ok := f.(*wire.Put); ok {
					largest.Store(max(largest.Load(), int64(put.Cost())))
				}
				return false
			})
			for range 40 {
				Must(p.PutAsync(w.Ctx, client.Message{Props: client.Props{"text": strings.Repeat("x", 55<<10)}}))(t)
			}
			w.Check(p.Flush(w.Ctx))
			stopWatching()
			if size := int(largest.Load()); size > limit || size < limit*3/4 {
				t.Errorf("the largest put to %s cost %d bytes, and the limit is %d", queue, size, limit)
			}
		}
	})
}
