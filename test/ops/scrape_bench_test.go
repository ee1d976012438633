package ops

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// BenchmarkScrape has 10,000 queues on one node, each with a backlog.
func BenchmarkScrape(b *testing.B) {
	const clients, queuesEach = 50, 200
	c := Start(b, 1, withHTTP)
	var filling sync.WaitGroup
	for i := range clients {
		dialled := c.Dial()
		filling.Go(func() {
			for j := range queuesEach {
				producer, err := dialled.Producer(c.Ctx, fmt.Sprintf("q-%d-%d", i, j), client.ProducerOptions{})
				if err == nil {
					_, err = producer.Put(c.Ctx, Numbered(j))
				}
				if err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	filling.Wait()
	url := c.Nodes[0].HTTP()
	awaitSeries(c, []string{url}, map[string]float64{`ramify_backlog_messages{domain="priority"}`: clients * queuesEach})
	for b.Loop() {
		// After a second no snapshot is used again.
		b.StopTimer()
		time.Sleep(time.Second)
		b.StartTimer()
		_, text := get(url+"/metrics", "")
		b.ReportMetric(float64(len(text)), "bytes")
	}
}
