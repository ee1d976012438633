package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/lines"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// writePatience is how long the output has, after a signal, to take what has been gathered for it.
	writePatience = time.Second
	// The idle time is measured in steps of a tenth of it, within these bounds.
	shortestIdleStep = time.Millisecond
	longestIdleStep  = 50 * time.Millisecond
)

// stream is a consumer or a subscriber.
type stream interface {
	Live() bool
	// copyTo prints the messages. It returns nil at the limit of -n, or when the printer takes no more.
	copyTo(ctx context.Context, out printer) error
}

type consumerStream struct {
	*client.Consumer
	json bool
	// holder is nil unless the messages are to be held, and not acked.
	holder *holder
}

func (s consumerStream) copyTo(ctx context.Context, out printer) error {
	var scratch []byte
	for d, err := range s.Messages(ctx) {
		if err != nil {
			return err
		}
		line, toAck := d.Body, d
		if s.json {
			scratch = lines.AppendDelivery(scratch[:0], d)
			line = scratch
		}
		var full error
		if s.holder != nil {
			toAck = nil
			full = s.holder.hold(d)
		}
		if !out.add(line, toAck) || full != nil {
			return full
		}
	}
	return nil
}

// printStream prints until the stream ends or has been idle, a write fails, the output's reader goes, or interrupt ends.
func printStream(interrupt context.Context, from stream, to output, out printer, idle time.Duration) error {
	ctx, stop := context.WithCancel(interrupt)
	defer stop()
	to.whenClosed(ctx, stop)
	defer out.abandon()
	if idle > 0 {
		go func() {
			awaitIdle(ctx, idle, from, out.wasBusy)
			stop()
		}()
	}
	copied, written := make(chan error, 1), make(chan error, 1)
	go func() {
		copied <- from.copyTo(ctx, out)
		out.finish()
	}()
	go func() { written <- out.writeAll() }()

	var err error
	select {
	case err = <-written:
	case <-interrupt.Done():
		select {
		case err = <-written:
		case <-time.After(writePatience):
			return nil
		}
	}
	if to.isReaderGone(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot print, so what was not printed stays in the queue: %w", err)
	}
	err = <-copied
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// awaitIdle returns when ctx ends, or after an unbroken time in which the stream was live and had nothing to do.
// It counts steps, not the clock, so the time for which the process was suspended does not count either.
func awaitIdle(ctx context.Context, idle time.Duration, from stream, wasBusy func() bool) {
	step := min(max(idle/10, shortestIdleStep), longestIdleStep)
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	for quiet := time.Duration(0); quiet < idle; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		quiet += step
		if wasBusy() || !from.Live() {
			quiet = 0
		}
	}
}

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
