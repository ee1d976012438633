package ws

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// turns is the number of parts in which the crowd is visited, so that its pings are spread out.
const turns = 20

// crowd is all of a door's connections. One timer serves them all.
type crowd struct {
	present sync.WaitGroup

	mu     sync.Mutex
	parts  [turns]map[*conn]struct{}
	next   uint8
	closed bool
}

// add reports false once the crowd has been closed.
func (cr *crowd) add(c *conn) bool {
	cr.mu.Lock()
	defer cr.mu.Unlock()
	if cr.closed {
		return false
	}
	c.turn = cr.next
	cr.next = (cr.next + 1) % turns
	if cr.parts[c.turn] == nil {
		cr.parts[c.turn] = map[*conn]struct{}{}
	}
	cr.parts[c.turn][c] = struct{}{}
	cr.present.Add(1)
	return true
}

func (cr *crowd) remove(c *conn) {
	cr.mu.Lock()
	defer cr.mu.Unlock()
	delete(cr.parts[c.turn], c)
	cr.present.Done()
}

func (cr *crowd) size() (size int) {
	cr.mu.Lock()
	defer cr.mu.Unlock()
	for _, part := range cr.parts {
		size += len(part)
	}
	return size
}

// close lets no more in, and returns those that are present.
func (cr *crowd) close() (all []*conn) {
	cr.mu.Lock()
	defer cr.mu.Unlock()
	cr.closed = true
	for _, part := range cr.parts {
		all = slices.AppendSeq(all, maps.Keys(part))
	}
	return all
}

// visitInTurn visits each connection once in every period, until ctx ends.
func (cr *crowd) visitInTurn(ctx context.Context, period time.Duration) {
	ticker := time.NewTicker(period / turns)
	defer ticker.Stop()
	for turn := 0; ; turn++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		cr.mu.Lock()
		visited := slices.Collect(maps.Keys(cr.parts[turn%turns]))
		cr.mu.Unlock()
		for _, c := range visited {
			c.visit(turn/turns%2 == 1)
		}
	}
}
