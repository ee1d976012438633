// Package sim runs whole clusters on the real code, in one goroutine and in virtual time. A seed decides
// the cluster, its settings, its clients, its operator, every delay and every fault. A run ends by healing and demanding progress,
// and package history judges what the clients saw, and what the brokers committed and dispatched.
//
//	go test ./test/sim                              50 seeds
//	go test ./test/sim -v -seeds 5000 -first 5001   a range, with counts of what happened
//	go test ./test/sim -v -seed 17 -trace           one seed, with every frame and fault
//
// The loops are real, with all below them: consensus, storage, the state machines, the hops and the codec. So is the
// client core, package leaf, which host.go runs for a small application (app_*.go).
// Models stand for the transports, package link, package server and package admin. Start reading at Run,
// and for streams and state queues at stream_queue.go.
package sim

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/test/support/history"
)

const (
	stormLength = 10 * time.Second
	// healPatience is far above every timeout of the broker, so what has not happened by then never will.
	healPatience = 60 * time.Second
	lookEvery    = 100 * ms
)

// shape is what a seed decides once for its run.
type shape struct {
	copies               int
	partitions           []model.PartitionID
	segmentBytes         int64
	cacheBytes, putBytes int
	latency, faultEvery  time.Duration
	hugeMessages         bool
	sizes                loop.Sizes
	// drift lets the steady clocks of some processes run slow.
	drift bool
	// firstLevel is that of the nodes with which the run begins.
	firstLevel model.Level
	// faults is a part of all, since a run with few kinds goes deeper into each.
	faults []fault
}

// Run plays a seed, adds what happened to counts, and returns the promises that were broken. The trace may be nil.
// Raft draws its timeouts from crypto/rand, so a run repeats exactly only if the caller has seeded that too.
func Run(seed uint64, trace io.Writer, counts Counts) error {
	return run(seed, trace, counts, func(w *world) {
		w.buildCluster()
		w.buildWorkload()
		if w.oneIn(2) {
			w.addStreamWorkload()
		}
		w.after(w.between(0, 2*time.Second), w.keepStriking)
		w.keepUpgrading()
		w.runUntil(stormLength)
	})
}

// run lets a story build a world and trouble it, and then heals and judges that world.
func run(seed uint64, trace io.Writer, counts Counts, story func(*world)) (err error) {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), trace: trace, counts: counts, cuts: map[[2]string]time.Duration{},
		witnesses: map[model.PartitionID]*witness{}}
	defer func() {
		if reason := recover(); reason != nil {
			err = errors.Join(w.history.Err(), fmt.Errorf("panic at %v: %v\n%s", w.now, reason, debug.Stack()))
		}
	}()
	story(w)
	w.heal()
	if w.history.Broken() {
		return w.history.Err()
	}
	counts["seconds simulated"] += int(w.now.Seconds())
	return w.history.Check()
}

func (w *world) buildCluster() {
	nodes := pick(w, 3, 3, 3, 5)
	w.shape = shape{copies: pick(w, 3, 3, 5), segmentBytes: pick[int64](w, 1<<10, 4<<10, 32<<10), cacheBytes: pick(w, 0, 2<<10, 1<<20),
		putBytes: pick(w, 1<<10, 1<<20), latency: pick(w, ms/4, ms, 4*ms), faultEvery: pick(w, 200*ms, 400*ms, 800*ms), hugeMessages: w.oneIn(4)}
	w.shape.firstLevel = pick(w, 1, 1, model.Level2, model.Level4, model.LatestLevel, model.LatestLevel, model.LatestLevel, model.LatestLevel)
	w.shape.drift = w.oneIn(2)
	w.shape.sizes = loop.Sizes{Turn: pick(w, work.Microsecond, 20*work.Microsecond, loop.DefaultSizes.Turn), PieceBytes: pick(w, 100, 1<<20),
		Primary: primary.Sizes{Step: pick(w, 2, 16, replica.DefaultStepSize), PackFrom: pick(w, 2, 2, 8, 4096), PackAfter: pick(w, 0, 200*ms), TrimBytes: 500}}
	w.shape.sizes.StreamCacheBytes = pick[int64](w, 1, 4<<10, 16<<10, 1<<20)
	w.shape.sizes.StreamLoadPause = pick(w, 0, 5*time.Millisecond)
	// The first four partitions grow from the first node. Later ones are founded by several at once.
	for _, i := range w.Perm(6)[:pick(w, 1, 1, 2)] {
		w.shape.partitions = append(w.shape.partitions, model.PartitionID(i+1))
	}
	w.log("%d nodes, %+v", nodes, w.shape)
	for _, i := range w.Perm(len(faults))[:pick(w, 3, 6, len(faults))] {
		w.shape.faults = append(w.shape.faults, faults[i])
	}
	for range nodes {
		w.addNode()
	}
	for i := range w.IntN(4) {
		if i > 0 && w.oneIn(2) {
			w.addProxy(w.proxies[i-1])
		} else {
			w.addProxy(nil)
		}
	}
}

func (w *world) buildWorkload() {
	for range pick(w, 1, 1, 2) {
		q := w.addQueue(pick(w, model.Priority, model.Priority, model.Fanout, model.Fanout, model.Broadcast))
		if q.ledger != nil {
			w.drawSettings(q)
			w.hireOperator(q)
		}
		var clients []*client
		for range 3 + w.IntN(2) {
			clients = append(clients, w.addClient(q))
		}
		for _, c := range clients[:2] {
			c.addProducer().keepPutting()
		}
		for i := range 3 + w.IntN(3) {
			if c := pick(w, clients[1:]...); len(q.apps) == 0 {
				c.addSubscriber(pick(w, selections...))
			} else {
				c.addConsumer(q.apps[i%len(q.apps)], pick(w, selections...))
			}
		}
		if len(q.apps) > 0 && w.oneIn(3) {
			pick(w, clients[1:]...).addLetterReader(pick(w, q.apps...), pick(w, selections...))
		}
	}
}

// heal ends the faults, and demands that the cluster becomes whole, takes more puts and drains every queue.
func (w *world) heal() {
	w.log("the faults are over")
	w.calm = true
	for _, m := range w.nodes {
		m.trap = nil
		m.wrongBy = 0
		m.upgrade()
	}
	for _, c := range w.clients {
		if c.opened() {
			c.after(0, c.act)
		}
	}
	for _, q := range w.queues {
		if q.Domain.Mode == model.Fanout {
			q.apps = append(q.apps, &app{name: "latecomer"})
		}
		c := w.addClient(q)
		for _, a := range q.apps {
			c.addConsumer(a, selection{})
			c.addLetterReader(a, selection{})
		}
		if q.log != nil {
			c.addReader(readerPlan{from: wire.StartOldest, coherent: true, window: 1 << 20})
		}
	}
	unfinished := []func() string{w.unsettledCluster, w.unfinishedWork, w.inFlight}
	w.await(history.Stuck, unfinished...)
	for _, c := range w.clients {
		if c.producer != nil {
			c.producer.put()
		}
	}
	// A broadcast has no ack to wait for, so it is given the time of one look.
	w.await(history.Stuck, unfinished...)
	w.runUntil(w.now + lookEvery)
	w.await(history.Stuck, unfinished...)
	w.await(diverged, append(unfinished, w.differingCopies)...)
}

// await runs until no check has a complaint, and reports the one that outlasts its patience. Each check may rely on those before it.
func (w *world) await(rule history.Rule, checks ...func() string) {
	for deadline := w.now + healPatience; !w.history.Broken(); w.runUntil(w.now + lookEvery) {
		complaint := ""
		for i := 0; i < len(checks) && complaint == ""; i++ {
			complaint = checks[i]()
		}
		if complaint == "" {
			return
		}
		if w.now >= deadline {
			w.history.Report(rule, "%v after the faults, %s", healPatience, complaint)
		}
	}
}
