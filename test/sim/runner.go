package sim

import (
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/loop"
)

// core is either kind of loop.
type core interface {
	loop.Core
	Member() *consensus.Member
}

// runner gives one loop its turns.
type runner struct {
	server       *server
	core         core
	inbox, spare []func()
	// alarm is when the next turn comes without an event, or 0.
	alarm   time.Duration
	leading bool
	turns   int
}

// runnerOf is a runner that knows the kind of its loop.
type runnerOf[L core] struct {
	runner
	loop L
}

// post lets a little time pass before the turn, so that some turns have several events.
func (r *runner) post(event func()) {
	r.inbox = append(r.inbox, event)
	if len(r.inbox) == 1 {
		r.server.after(r.server.lag(100*time.Microsecond), func() { r.turn(false) })
	}
}

func (r *runner) turn(tick bool) {
	s, events := r.server, r.inbox
	r.inbox = r.spare
	r.core.Begin(s.clock())
	for _, event := range events {
		event()
		if s.dead {
			return
		}
	}
	r.watch()
	r.spare = events[:0]
	if tick {
		r.core.Tick()
	}
	if due := r.core.Flush(); !due.IsZero() {
		r.wakeAt(max(s.trueTime(due.Sub(s.bootedAt)), s.now+10*time.Microsecond))
	}
	r.turns++
	if r.turns%turnsBetweenLooks == 0 {
		r.look()
	}
	leading := r.core.Member() != nil && r.core.Member().Leading()
	s.counts.countIf(leading && !r.leading, "elections")
	r.leading = leading
}

const turnsBetweenLooks = 8

// look asks a primary what status, queue info and why do, which may come between any two turns.
func (r *runner) look() {
	p, ok := r.core.(*loop.Partition)
	if !ok || p.Primary() == nil {
		return
	}
	for _, q := range p.Primary().State().Queues() {
		_, counts := p.Primary().Census(q.ID)
		for i, app := range q.Apps {
			p.Primary().Explain(q.ID, app)
			if c := counts[i]; c.Ready > c.Lag || c.Consumers > 0 && !p.Primary().Attended(q.ID, app) {
				r.server.history.Report(breach, "%s counts %+v for app %s of %s", r.server.name, c, app.Name, q.Name)
			}
		}
	}
}

func (r *runner) wakeAt(at time.Duration) {
	if r.alarm != 0 && r.alarm <= at {
		return
	}
	r.alarm = at
	r.server.schedule(at, r.server.process, func() {
		if r.alarm == at {
			r.alarm = 0
			r.turn(false)
		}
	})
}

func (r *runner) config(partition model.PartitionID) loop.Config {
	s := r.server
	return loop.Config{Partition: partition, Self: s.id, Dir: s.dir, Process: s, Post: r.post, Logger: s.logger(partition),
		SegmentBytes: s.shape.segmentBytes, CacheBytes: s.shape.cacheBytes, PutBytes: s.shape.putBytes, Sizes: s.shape.sizes,
		Workers: consensus.Workers{
			Writer:      &worker{runner: r, counted: "writes"},
			Reader:      &worker{runner: r, counted: "cold reads"},
			Maintenance: &worker{runner: r, counted: "maintenance jobs"},
		}}
}

// worker does a loop's jobs in order. Each takes effect at one instant, and the loop hears of it later.
type worker struct {
	runner  *runner
	counted string
	jobs    []job
}

type job struct{ work, done func() }

func (w *worker) Do(work, done func()) {
	w.jobs = append(w.jobs, job{work, done})
	if len(w.jobs) == 1 {
		w.begin()
	}
}

func (w *worker) begin() {
	s := w.runner.server
	s.after(s.lag(s.machine.diskTime), w.work)
}

func (w *worker) work() {
	s := w.runner.server
	if s.now < s.machine.hungUntil {
		s.schedule(s.machine.hungUntil, s.process, w.work)
		return
	}
	s.counts[w.counted]++
	w.jobs[0].work()
	s.after(s.lag(s.machine.diskTime/4), func() {
		w.runner.post(w.jobs[0].done)
		w.jobs = w.jobs[1:]
		if len(w.jobs) > 0 {
			w.begin()
		}
	})
}
