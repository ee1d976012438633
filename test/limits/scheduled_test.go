//go:build unix

package limits

import (
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

var scheduled = flag.Int("scheduled", 1_000_000, "the number of scheduled messages, each with a time of its own")

// forLater is due at a random time in the day after tomorrow, which is the most costly way to be scheduled.
func forLater(n int) client.Message {
	return client.Message{Body: binary.BigEndian.AppendUint64(nil, uint64(n)), Delay: 48*time.Hour + rand.N(24*time.Hour)}
}

func TestSlowlyAMillionScheduledMessagesStayWithinMemoryAndAllComeOnce(t *testing.T) {
	onlyIfSlow(t)
	const memory, queue = 256, "priority/later"
	s := start(t, memory)
	checkPeak := func(when string) {
		peak := Must(s.Nodes[0].Usage())(t).PeakRSS / mib
		t.Logf("%s, the peak is %d MiB", when, peak)
		if peak > memory {
			t.Error("that is too much")
		}
	}
	producer := Must(s.client.Producer(s.ctx, queue, client.ProducerOptions{}))(t)
	for n := range *scheduled {
		Must(producer.PutAsync(s.ctx, forLater(n)))(t)
	}
	s.check(producer.Close())
	checkPeak("when all are stored")

	s.Nodes[0].Kill()
	s.check(s.Nodes[0].Restart(s.ctx))
	if info := Must(s.client.Admin().Queue(s.ctx, queue))(t); info.Scheduled != *scheduled || info.Unsettled != 0 {
		t.Fatalf("after a kill the queue is %+v", info)
	}
	drained := make(chan error, 1)
	go func() { drained <- drainSingles(s.ctx, s.client, queue, "", *scheduled) }()
	if due := Must(s.client.Admin().Retry(s.ctx, queue, client.Selection{All: true}))(t); due != *scheduled {
		t.Errorf("%d were made due", due)
	}
	s.check(<-drained)
	if info := Must(s.client.Admin().Queue(s.ctx, queue))(t); info.Messages != 0 {
		t.Errorf("after the drain the queue is %+v", info)
	}
	checkPeak("after a kill and the drain")
}

// BenchmarkScheduled shows, on three nodes that are each a process, how late scheduled messages come, and how long an ordinary one
// of the same queue takes from its put to its delivery. Use -benchtime 1x.
func BenchmarkScheduled(b *testing.B) {
	for name, others := range map[string]int{"alone": 0, "beside a million": *scheduled} {
		b.Run(name, func(b *testing.B) {
			s := newStreet(b, "priority/heavy")
			s.put(others, forLater)
			// The copies are left to apply those puts, and to write their checkpoints.
			time.Sleep(10 * time.Second)
			producer := s.producer(s.heavy)
			consumer := Must(s.client.Consumer(s.ctx, s.heavy, client.ConsumerOptions{}))(b)
			// each gives count messages to note, with the time at which they came.
			each := func(count int, note func(*client.Delivery, time.Time)) {
				for d, err := range consumer.Messages(s.ctx) {
					s.check(err)
					note(d, time.Now())
					d.Ack()
					if count--; count == 0 {
						return
					}
				}
			}
			var took, late []time.Duration
			for range 2000 {
				began := time.Now()
				Must(producer.PutAsync(s.ctx, client.Message{}))(b)
				each(1, func(_ *client.Delivery, came time.Time) { took = append(took, came.Sub(began)) })
			}
			const timed = 500
			first := uint64(others + len(took))
			var due []time.Time
			s.put(timed, func(n int) client.Message {
				due = append(due, time.Now().Add(time.Second+rand.N(10*time.Second)))
				return client.Message{NotBefore: due[n]}
			})
			each(timed, func(d *client.Delivery, came time.Time) { late = append(late, came.Sub(due[d.Offset-first])) })

			slices.Sort(took)
			slices.Sort(late)
			for unit, value := range map[string]time.Duration{"ordinary-p50-ms": took[len(took)/2], "ordinary-p99-ms": took[len(took)*99/100],
				"least-late-ms": late[0], "late-p50-ms": late[timed/2], "most-late-ms": late[timed-1]} {
				b.ReportMetric(value.Seconds()*1000, unit)
			}
		})
	}
}

// scheduledAtOnce has a million messages come due within one second, and takes them. It then schedules another million, and purges those.
func (s *street) scheduledAtOnce() func() {
	return func() {
		due := time.Now().Add(15 * time.Second)
		s.put(*scheduled, func(int) client.Message { return client.Message{NotBefore: due.Add(rand.N(time.Second))} })
		s.check(s.take(client.ConsumerOptions{Limit: *scheduled, Window: 10_000}))
		s.ReportMetric(time.Since(due).Seconds(), "drain-s")
		s.put(*scheduled, forLater)
		s.check(s.Admin().Purge(s.ctx, s.heavy, client.PurgeOptions{}))
	}
}
