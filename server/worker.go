package server

import (
	"sync"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/tally"
)

func (r *runner[Core]) workers() consensus.Workers {
	start := func() consensus.Worker {
		w := &worker{wake: make(chan struct{}, 1), post: r.post}
		r.server.running.Go(func() { w.run(r.server.life.Done()) })
		return w
	}
	return consensus.Workers{Writer: timedWorker{start(), &r.syncs}, Reader: start(), Maintenance: start()}
}

// worker never makes its loop wait. The loop bounds its queue: it has one write, and one read for each app, at a time.
type worker struct {
	wake chan struct{}
	post func(func())

	mu   sync.Mutex
	jobs []job
}

type job struct{ work, done func() }

func (w *worker) Do(work, done func()) {
	w.mu.Lock()
	w.jobs = append(w.jobs, job{work, done})
	w.mu.Unlock()
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *worker) run(stop <-chan struct{}) {
	for {
		select {
		case <-w.wake:
		case <-stop:
			return
		}
		w.mu.Lock()
		jobs := w.jobs
		w.jobs = nil
		w.mu.Unlock()
		for _, j := range jobs {
			j.work()
			w.post(j.done)
		}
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
