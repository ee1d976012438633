package ingress

import (
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// A directory remembers at least this many of the latest queues, and at most twice as many.
const directoryQueues = 1 << 15

// directoryLife is how long a name may go on meaning a queue that has been replaced.
const directoryLife = 3 * time.Second

// directory spares the topology a question for each of the many clients that open a queue, or come back to it.
type directory struct {
	mu            sync.Mutex
	latest, older map[string]listing
}

type listing struct {
	queue model.Queue
	at    time.Time
}

func (d *directory) find(name string) (model.Queue, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	found, ok := d.latest[name]
	if !ok {
		found, ok = d.older[name]
	}
	return found.queue, ok && time.Since(found.at) < directoryLife
}

func (d *directory) add(queue model.Queue) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.latest == nil || len(d.latest) >= directoryQueues {
		d.latest, d.older = map[string]listing{}, d.latest
	}
	d.latest[queue.Name] = listing{queue, time.Now()}
}

func (d *directory) clear() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.latest, d.older = nil, nil
}
