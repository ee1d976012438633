package ws

import (
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
)

const (
	// outboxesInTurn is how many a writer takes at once.
	outboxesInTurn = 64
	// maxCatchUp bounds the time for which one batch waits for the writers.
	maxCatchUp = 100 * time.Millisecond
)

// writers is a goroutine for each core, and the outboxes that have something for them to write.
// Under load an outbox gathers more frames while it waits its turn, and they then share a system call.
type writers struct {
	mu sync.Mutex
	// ready[first:] wait their turn.
	ready   []*outbox
	first   int
	grown   sync.Cond
	stopped bool
}

func (w *writers) start(running *sync.WaitGroup) {
	w.grown.L = &w.mu
	for range runtime.GOMAXPROCS(0) {
		running.Go(w.run)
	}
}

// stop ends the writers once nothing waits for them.
func (w *writers) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.stopped = true
	w.grown.Broadcast()
}

func (w *writers) add(o *outbox) {
	w.mu.Lock()
	w.ready = append(w.ready, o)
	// One writer does for a few, and to wake another costs about as much as a write.
	wake := (len(w.ready)-w.first)%outboxesInTurn == 1
	w.mu.Unlock()
	if wake {
		w.grown.Signal()
	}
}

func (w *writers) run() {
	var buffer []byte
	for taken := w.take(nil); len(taken) > 0; taken = w.take(taken[:0]) {
		if buffer == nil {
			buffer = make([]byte, portionBytes)
		}
		for _, o := range taken {
			o.writeSome(buffer)
		}
		clear(taken)
	}
}

// take waits for some outboxes, and appends them. It appends none once the writers have stopped.
func (w *writers) take(taken []*outbox) []*outbox {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.first == len(w.ready) && !w.stopped {
		w.grown.Wait()
	}
	some := w.ready[w.first:min(w.first+outboxesInTurn, len(w.ready))]
	taken = append(taken, some...)
	clear(some)
	w.first += len(some)
	if w.first >= len(w.ready)/2 {
		w.ready = slices.Delete(w.ready, 0, w.first)
		w.first = 0
	}
	return taken
}

// catchUp waits while memory is spent and the writers are behind, so that messages are not queued faster than they can be written.
func (w *writers) catchUp(memory *budget.Budget) {
	for waited := time.Duration(0); waited < maxCatchUp && memory.Spent() && w.behind(); waited += time.Millisecond {
		time.Sleep(time.Millisecond)
	}
}

func (w *writers) behind() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.ready)-w.first > outboxesInTurn
}
