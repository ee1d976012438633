package server

import (
	"sync"

	"github.com/ramify-mq/ramify/internal/wire"
)

// A directory remembers at least this many of the latest queues, and at most twice as many.
const directoryQueues = 1 << 15

// directory spares the topology a question for each of the many clients that open a queue, or come back to it.
type directory struct {
	mu            sync.Mutex
	latest, older map[string]wire.Queue
}

func (d *directory) find(name string) (wire.Queue, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	queue, ok := d.latest[name]
	if !ok {
		queue, ok = d.older[name]
	}
	return queue, ok
}

func (d *directory) add(queue wire.Queue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.latest == nil || len(d.latest) >= directoryQueues {
		d.latest, d.older = map[string]wire.Queue{}, d.latest
	}
	d.latest[queue.Name] = queue
}
