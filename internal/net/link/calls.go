package link

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/ramify-mq/ramify/internal/wire"
)

// calls is the calls that this side has made and that are not yet answered.
type calls struct {
	mu      sync.Mutex
	lastID  uint64
	waiting map[uint64]chan *wire.Answer
}

// Call sends a call under an ID of the link's own, and waits for its answer, the link's end or ctx.
func (l *Link) Call(ctx context.Context, call wire.Call) (json.RawMessage, error) {
	answered := make(chan *wire.Answer, 1)
	c := &l.calls
	c.mu.Lock()
	if c.waiting == nil {
		c.waiting = map[uint64]chan *wire.Answer{}
	}
	c.lastID++
	call.ID = c.lastID
	c.waiting[c.lastID] = answered
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		delete(c.waiting, call.ID)
		c.mu.Unlock()
	}()

	l.Send(&call)
	select {
	case answer := <-answered:
		if answer.Error != nil {
			return nil, answer.Error
		}
		return answer.Body, nil
	case <-l.failed:
		return nil, endedError{l}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (c *calls) answer(a *wire.Answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if answered, ok := c.waiting[a.ID]; ok {
		delete(c.waiting, a.ID)
		answered <- a
	}
}
