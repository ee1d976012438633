package runner

import (
	"sync"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server/process"
)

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
