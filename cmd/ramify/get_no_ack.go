package main

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/lines"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// Held messages are extended after a pause of this many times the work that it took, and at least shortestExtendPause.
	extendPauseFactor   = 50
	shortestExtendPause = 200 * time.Millisecond
)

var errHoldsNoMore = errors.New("--no-ack holds as much as it can, so more may be left than was printed: `ramify peek` prints a queue of any size")

// holder keeps the messages that --no-ack has printed. It extends their ack timeout, so that looking at them costs no attempt.
type holder struct {
	// wantsAll says that the window is the largest, and that to fill it is a failure.
	wantsAll bool
	// bytes is at least what the messages take of the window, since their JSON is longer than they are.
	bytes   int
	scratch []byte

	mu   sync.Mutex
	held []*client.Delivery
}

func (h *holder) hold(d *client.Delivery) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.held = append(h.held, d)
	if !h.wantsAll {
		return nil
	}
	h.scratch = lines.AppendDelivery(h.scratch[:0], d)
	h.bytes += len(h.scratch)
	if len(h.held) >= wire.MaxWindow || h.bytes >= wire.MaxWindowBytes {
		return errHoldsNoMore
	}
	return nil
}

// keepExtending extends the ack timeouts of the held messages again and again, until ctx ends.
func (h *holder) keepExtending(ctx context.Context) {
	for wait := shortestExtendPause; pause(ctx, wait); {
		began := time.Now()
		h.extend()
		wait = max(extendPauseFactor*time.Since(began), shortestExtendPause)
	}
}

// extend extends each ack timeout once. It forgets the messages that have been taken away, so that the window bounds the list.
func (h *holder) extend() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.held = slices.DeleteFunc(h.held, func(d *client.Delivery) bool { return !d.Extend() })
}
