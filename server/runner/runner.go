// Package runner gives each loop of package loop its goroutine, its clock and its disk workers,
// and lets other goroutines reach into it. Start with Runner.run, and then Loops.
package runner

import (
	"context"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
)

// inboxEvents bounds a loop's inbox, and the events of one turn. A loop never blocks, so a full inbox soon has room.
const inboxEvents = 256

// Runner is the goroutine of one loop.
type Runner[Core loop.Core] struct {
	// Core, and Syncs, which times its writes, may be used only inside an event.
	Core  Core
	Syncs tally.Durations

	inbox    chan func()
	stopping <-chan struct{}
}

// Partition runs the loop of a partition.
type Partition = Runner[*loop.Partition]

func newRunner[Core loop.Core](proc *process.Process) *Runner[Core] {
	return &Runner[Core]{inbox: make(chan func(), inboxEvents), stopping: proc.Context().Done()}
}

// Post has an event run in the loop. It waits while the inbox is full, so the loop itself must not call it.
func (r *Runner[Core]) Post(event func()) {
	select {
	case r.inbox <- event:
		return
	default:
	}
	select {
	case r.inbox <- event:
	case <-r.stopping:
	}
}

// Call runs look in the loop and waits for it. After an error it is not running, and never will be.
// A nil runner is one that was wanted too late to start.
func (r *Runner[Core]) Call(look func(Core)) error {
	if r == nil {
		return process.ErrStopping
	}
	var decided sync.Once
	ran := make(chan struct{})
	r.Post(func() {
		decided.Do(func() {
			look(r.Core)
			close(ran)
		})
	})
	select {
	case <-ran:
		return nil
	case <-r.stopping:
		decided.Do(func() {})
		return process.ErrStopping
	}
}

// Await runs ask in a loop, and waits until that has called done, once. After an error, ask may still be at work.
func Await[Core loop.Core, Answer any](ctx context.Context, r *Runner[Core], ask func(core Core, done func(Answer))) (answer Answer, err error) {
	answered := make(chan Answer, 1)
	if err := r.Call(func(core Core) { ask(core, func(a Answer) { answered <- a }) }); err != nil {
		return answer, err
	}
	select {
	case answer = <-answered:
		return answer, nil
	case <-ctx.Done():
		return answer, ctx.Err()
	}
}

// run takes turns until the process stops. Without Raft to drive, an idle loop does not wake for ticks.
func (r *Runner[Core]) run(drivesRaft bool, longestTurn *tally.Longest) {
	defer r.Core.Close()
	// All loops tick together, so that their heartbeats share packets. The second line restores the monotonic reading.
	nextTick := time.Now().Truncate(consensus.TickEvery).Add(consensus.TickEvery)
	nextTick = time.Now().Add(time.Until(nextTick))
	timer := time.NewTimer(0)
	defer timer.Stop()
	var alarm time.Time
	for {
		var event func()
		select {
		case event = <-r.inbox:
		case <-timer.C:
			alarm = time.Time{}
		case <-r.stopping:
			return
		}
		now := time.Now()
		r.Core.Begin(now)
		if event != nil {
			event()
		}
		for waiting := len(r.inbox); waiting > 0; waiting-- {
			(<-r.inbox)()
		}
		// Ticks that a stall has missed are not made up for: the others' frames were held up too.
		if late := now.Sub(nextTick); late >= 0 {
			nextTick = nextTick.Add(late.Truncate(consensus.TickEvery) + consensus.TickEvery)
			r.Core.Tick()
		}
		due := r.Core.Flush()
		longestTurn.Observe(now, time.Since(now))
		if drivesRaft && (due.IsZero() || nextTick.Before(due)) {
			due = nextTick
		}
		if !due.IsZero() && (alarm.IsZero() || due.Before(alarm)) {
			alarm = due
			timer.Reset(time.Until(due))
		}
	}
}

func (r *Runner[Core]) startWorkers(proc *process.Process) consensus.Workers {
	start := func() consensus.Worker {
		w := &worker{wake: process.NewSignal(), post: r.Post}
		proc.On(w.wake, w.runJobs)
		return w
	}
	return consensus.Workers{Writer: timedWorker{start(), &r.Syncs}, Reader: start(), Maintenance: start()}
}

// worker does a loop's disk work, in order, and never makes the loop wait.
// The loop bounds its queue: it has one write, and one read for each app, at a time.
type worker struct {
	wake process.Signal
	post func(func())

	mu   sync.Mutex
	jobs []job
}

type job struct{ work, done func() }

func (w *worker) Do(work, done func()) {
	w.mu.Lock()
	w.jobs = append(w.jobs, job{work, done})
	w.mu.Unlock()
	w.wake.Raise()
}

func (w *worker) runJobs() {
	w.mu.Lock()
	jobs := w.jobs
	w.jobs = nil
	w.mu.Unlock()
	for _, j := range jobs {
		j.work()
		w.post(j.done)
	}
}

// timedWorker enters the time of each job in a histogram of its loop.
type timedWorker struct {
	consensus.Worker
	durations *tally.Durations
}

func (w timedWorker) Do(work, done func()) {
	var took time.Duration
	w.Worker.Do(func() {
		began := time.Now()
		work()
		took = time.Since(began)
	}, func() {
		w.durations.Observe(took)
		done()
	})
}
