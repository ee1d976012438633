package driver

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Consumer prefetches the messages of a queue that stores them. [Messages] and [Run] take them.
type Consumer struct {
	attachment *attachment

	// The attachment's mutex guards the rest.
	core *leaf.Consumer
	// arrived wakes those who wait for a message.
	arrived sync.Cond
	// closed is set when a close begins.
	closed awaitClose
}

type keepsKey struct{}

// WithKeeps gives leaf.ConsumerOptions.Keeps to a consumer that is opened under ctx. It is for the command line,
// which opens its consumers through package client. keeps is called with a mutex held, and must not block.
func WithKeeps(ctx context.Context, keeps func(offset uint64) bool) context.Context {
	return context.WithValue(ctx, keepsKey{}, keeps)
}

// Consumer attaches to a queue, and makes it if it is new. It blocks until the queue's primary knows of the consumer or ctx ends.
func (c *Conn) Consumer(ctx context.Context, queue string, options leaf.ConsumerOptions) (*Consumer, error) {
	if keeps, ok := ctx.Value(keepsKey{}).(func(uint64) bool); ok {
		options.Keeps = keeps
	}
	s := new(Consumer)
	return s.open(ctx, c, queue, "", &options, time.Time{}, s)
}

// open completes the options, and attaches a new consumer. Unless since is zero, the consumer counts as opened then.
func (s *Consumer) open(ctx context.Context, c *Conn, queue, secret string, options *leaf.ConsumerOptions, since time.Time, handler leaf.ConsumerHandler) (*Consumer, error) {
	if err := options.Complete(); err != nil {
		return nil, err
	}
	return attach(ctx, c, queue, secret, toConsume, func(a *attachment) (_ *Consumer, err error) {
		s.attachment = a
		s.arrived.L = &a.mu
		id := wire.ConsumerID{Opened: cmp.Or(since, time.Now()).UnixNano(), Random: rand.Uint64()}
		s.core, err = a.core.NewConsumer(*options, id, handler)
		if err != nil {
			return nil, err
		}
		if err := s.awaitAdmission(ctx); err != nil {
			s.core.Close()
			s.core.Detach()
			return nil, err
		}
		a.closers[s] = struct{}{}
		c.consumers.Add(1)
		return s, nil
	})
}

// awaitAdmission waits until the primary has the consumer as it is now, through any seeks. It releases the mutex meanwhile.
func (s *Consumer) awaitAdmission(ctx context.Context) error {
	for {
		admission := s.core.Announce()
		confirmed := s.attachment.await(ctx, admission.Seq)
		switch err := cmp.Or(s.core.Err(), admission.Refusal()); {
		case err != nil:
			return err
		case !confirmed:
			return s.attachment.notReached(ctx)
		case !admission.Superseded():
			return nil
		}
	}
}

// Change edits the consumer's options, and blocks until the primary knows. If ctx ends first the change goes on.
func (s *Consumer) Change(ctx context.Context, edit func(*leaf.ConsumerOptions)) error {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	options := s.core.Options()
	edit(&options)
	if err := s.core.SetOptions(options); err != nil {
		return err
	}
	return s.awaitAdmission(ctx)
}

// SetWindow changes the consumer's window, and does not block.
func (s *Consumer) SetWindow(messages, bytes int) error {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	options := s.core.Options()
	options.Window, options.WindowBytes = messages, bytes
	return s.core.SetOptions(options)
}

// SetPaused begins or ends a pause, and blocks as Change does.
func (s *Consumer) SetPaused(ctx context.Context, paused bool) error {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	if err := s.core.SetPaused(paused); err != nil {
		return err
	}
	return s.awaitAdmission(ctx)
}

// Available counts the messages that can be taken without waiting.
func (s *Consumer) Available() int {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	return s.core.Available()
}

// Live reports whether the consumer is open, and the path to the queue's primary is up.
func (s *Consumer) Live() bool {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	return s.attachment.core.Live() && s.core.Err() == nil
}

// lockAndWake has all who wait for a message look again.
func (s *Consumer) lockAndWake() {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	s.arrived.Broadcast()
}

// Close gives back all that is not settled, and waits for 10 s at most until the consumer's verdicts are committed.
func (s *Consumer) Close() error { return s.attachment.closeUser(s, closePatience) }

func (s *Consumer) beginClosing() awaitClose {
	if s.closed == nil {
		seq := s.core.Close()
		s.closed = shared(func(ctx context.Context) error { return s.finishClosing(ctx, seq) })
	}
	return s.closed
}

func (s *Consumer) finishClosing(ctx context.Context, seq uint64) (err error) {
	a := s.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	// Without a path, the broker gives the messages to others by itself, and only verdicts are worth a wait.
	if s.core.Failure() == nil && (a.core.Live() || s.core.Unconfirmed()) {
		a.await(ctx, seq)
	}
	if s.core.Unconfirmed() {
		err = leaf.Unknown(nil, "some acks to %s were not confirmed, and their messages may come again: %v",
			a.name, leaf.InPlainWords(cmp.Or(s.core.Failure(), ctx.Err())))
	}
	s.core.Detach()
	a.remove(s)
	a.conn.consumers.Add(-1)
	return err
}

// Arrived is part of leaf.ConsumerHandler, whose methods only the core calls, with the attachment's mutex held.
func (s *Consumer) Arrived(slab *leaf.Slab) {
	if len(slab.Holdings) == 1 {
		s.arrived.Signal()
	} else {
		s.arrived.Broadcast()
	}
}

// Drained is part of leaf.ConsumerHandler.
func (s *Consumer) Drained(*leaf.Slab) {}

// Wake is part of leaf.ConsumerHandler.
func (s *Consumer) Wake() { s.arrived.Broadcast() }

// TakenAway is part of leaf.ConsumerHandler.
func (s *Consumer) TakenAway(h *leaf.Holding, cause error) {
	if w, ok := h.Tag.(*worker); ok {
		w.cancel(cause)
	}
}
