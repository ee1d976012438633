package tree

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// BenchmarkBesideAMillion times other messages of a queue that has first had a million acked, delayed or rejected.
// Each operation is a burst of 1,000 that is put, taken and acked.
func BenchmarkBesideAMillion(b *testing.B) {
	for _, fate := range []struct {
		name   string
		settle func(*client.Delivery)
	}{
		{"acked", (*client.Delivery).Ack},
		{"delayed", func(d *client.Delivery) { d.ReleaseAfter(time.Hour + rand.N(16*time.Minute).Truncate(time.Minute)) }},
		{"dead", func(d *client.Delivery) { d.Reject([]string{"malformed", "unknown customer"}[rand.N(2)]) }},
	} {
		b.Run(fate.name, func(b *testing.B) {
			c := Start(b, 3)
			at := c.Dial(c.AddProxy("proxy").Addr())
			p, s := c.Producer(at, "work"), c.Consumer(at, "work", client.ConsumerOptions{})
			burst := func(count int, settle func(*client.Delivery)) {
				c.Put(p, 0, count)
				for range count / 1000 {
					for _, d := range c.Take(s, 1000) {
						settle(d)
					}
				}
			}
			burst(1_000_000, fate.settle)
			c.RenewPatience()
			var times []time.Duration
			for b.Loop() {
				start := time.Now()
				burst(1000, (*client.Delivery).Ack)
				times = append(times, time.Since(start))
			}
			slices.Sort(times)
			b.ReportMetric(float64(times[len(times)/2].Microseconds()), "p50-µs")
			b.ReportMetric(float64(times[len(times)*99/100].Microseconds()), "p99-µs")
		})
	}
}
