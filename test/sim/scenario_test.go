package sim

import (
	"testing"
	"testing/cryptotest"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/test/support/history"
)

const (
	storyPartition = model.PartitionID(1)
	storySeeds     = 8
)

// tell plays a story on three healthy nodes, with no faults but its own. It has a few seeds for the timing.
func tell(t *testing.T, story func(*world)) {
	t.Helper()
	tellFrom(t, model.LatestLevel, story)
}

// tellFrom is tell for nodes that begin at some level.
func tellFrom(t *testing.T, level model.Level, story func(*world)) {
	t.Helper()
	for seed := range uint64(storySeeds) {
		cryptotest.SetGlobalRandom(t, seed)
		err := run(seed, traceOutput(), Counts{}, func(w *world) {
			w.shape = shape{copies: 3, partitions: []model.PartitionID{storyPartition}, segmentBytes: 1 << 20, putBytes: 1 << 20, latency: ms,
				sizes: loop.DefaultSizes, firstLevel: level}
			w.shape.sizes.StreamCacheBytes, w.shape.sizes.StreamLoadPause = 1<<20, 0
			w.calm = true
			for range 3 {
				w.addNode()
			}
			w.settle()
			story(w)
		})
		if err != nil {
			t.Fatalf("with seed %d:\n%v", seed, err)
		}
	}
}

func (w *world) wait(length time.Duration) { w.runUntil(w.now + length) }

// until looks after each millisecond, so that the story goes on at the very moment.
func (w *world) until(what string, happened func() bool) {
	for deadline := w.now + healPatience; !happened() && !w.history.Broken(); w.wait(ms) {
		if w.now > deadline {
			w.history.Report(history.Stuck, "the story waits until %s", what)
		}
	}
}

// settle also outlasts the hand-over to the preferred primary.
func (w *world) settle() {
	w.await(history.Stuck, w.unsettledCluster)
	w.wait(5 * time.Second)
}

// roles returns the primary and two other nodes.
func (w *world) roles() (primary, second, third *machine) {
	primary = w.leader(storyPartition).machine
	var others []*machine
	for _, m := range w.nodes {
		if m != primary {
			others = append(others, m)
		}
	}
	return primary, others[0], others[1]
}

func (w *world) clientAt(m *machine, q *queue) *client {
	c := w.addClient(q)
	c.via, c.timeout = m, time.Minute
	w.until("the client is live", func() bool { return c.live() })
	return c
}

func (p *producer) putAndWait(batches int) {
	for range batches {
		p.put()
		p.until("the put has its outcome", func() bool { return len(p.pending) == 0 })
	}
}

// depose has another node elected while the primary stands still. It wakes cut off from the others, and does not know.
func (w *world) depose(primary *machine) {
	primary.partFromNodes(8*time.Second, true, true)
	primary.server.pause(4 * time.Second)
}

func (c *client) moveTo(m *machine) {
	c.via = m
	c.end.close(0)
}

// addIdler adds a consumer that keeps what it gets until the story settles it.
func (c *client) addIdler(a *app) *consumer {
	s := c.newConsumer(a, selection{}, leaf.ConsumerOptions{})
	s.workers = 0
	s.options.Window, s.options.WindowBytes = 100, 1<<20
	return s.start()
}

// putAndHold has a producer put at least so many messages, and waits until the consumer holds them.
func (s *consumer) putAndHold(count int) {
	s.addProducer().putAndWait(count)
	s.until("the consumer holds the messages", func() bool { return s.core.Held() >= count })
}

func (s *consumer) judgeAll(verdict wire.Verdict) {
	for h := s.core.Take(); h != nil; h = s.core.Take() {
		s.settle(h, leaf.Verdict{Kind: verdict})
	}
	s.attachment.Report()
}

// setPausedNow tells the primary at once, even while an earlier report is unconfirmed.
func (s *consumer) setPausedNow(paused bool) {
	s.setPaused(paused)
	s.attachment.Report()
}

// hangDisks keeps anything from being committed for a while.
func (w *world) hangDisks(length time.Duration) {
	for _, m := range w.nodes {
		m.hungUntil = w.now + length
	}
}
