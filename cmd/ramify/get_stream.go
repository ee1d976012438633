package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/lines"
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

type subscriberStream struct {
	*client.Subscriber
	limit int
	json  bool
}

func (s subscriberStream) copyTo(ctx context.Context, out printer) error {
	left := s.limit
	var scratch []byte
	for event, err := range s.Messages(ctx) {
		if err != nil {
			return err
		}
		line := event.Body
		switch {
		case s.json:
			scratch = lines.AppendEvent(scratch[:0], event)
			line = scratch
		case event.Gap != nil:
			fmt.Fprintln(os.Stderr, printable(event.Gap.String()))
			continue
		}
		if event.Gap == nil {
			left--
		}
		if !out.add(line, nil) || left == 0 {
			break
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
