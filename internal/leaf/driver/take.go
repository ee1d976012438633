package driver

import (
	"cmp"
	"context"
	"iter"
	"sync"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
)

// Messages yields a consumer's messages as values of the caller's own type, and blocks while there is none.
// fill makes such a value of a Delivery. All who take from one consumer must use the same type.
// An error is final. The loop ends without one at Close and at the consumer's limit.
func Messages[D any](ctx context.Context, s *Consumer, fill func(*D, Delivery)) iter.Seq2[*D, error] {
	return func(yield func(*D, error) bool) {
		defer context.AfterFunc(ctx, s.lockAndWake)()
		for {
			d, _, err := next(ctx, s, nil, fill)
			if err != nil {
				yield(nil, err)
			}
			if d == nil || !yield(d, nil) {
				return
			}
		}
	}
}

// Run is Messages for several goroutines, which settle each message by what handler returns.
// A handler's context ends when its message is taken away.
func Run[D any](ctx context.Context, s *Consumer, workers int, fill func(*D, Delivery), handler func(context.Context, *D) error) error {
	if workers < 1 {
		return leaf.Refusal(model.CodeInvalid, "Run needs at least one worker, not %d", workers)
	}
	defer context.AfterFunc(ctx, s.lockAndWake)()
	errs := make([]error, workers)
	var running sync.WaitGroup
	for i := range workers {
		running.Go(func() { errs[i] = work(ctx, s, fill, handler) })
	}
	running.Wait()
	return cmp.Or(errs...)
}

func work[D any](ctx context.Context, s *Consumer, fill func(*D, Delivery), handler func(context.Context, *D) error) error {
	var w worker
	w.handling, w.cancel = context.WithCancelCause(ctx)
	defer func() { w.cancel(nil) }()
	for {
		d, handle, err := next(ctx, s, &w, fill)
		if d == nil {
			return err
		}
		switch err := handler(w.handling, d); {
		case err == nil:
			handle.Ack()
		case ctx.Err() != nil:
			handle.Return()
		default:
			handle.Release(-1, err.Error())
		}
	}
}

// worker is one goroutine of Run. One context serves all its messages until one is taken away from it.
type worker struct {
	handling context.Context
	cancel   context.CancelCauseFunc
}

// begin makes the worker the one that is interrupted if the message is taken away.
func (w *worker) begin(ctx context.Context, h *leaf.Holding) {
	if w.handling.Err() != nil {
		w.handling, w.cancel = context.WithCancelCause(ctx)
	}
	h.Tag = w
}

// next waits for a message that can be read. It returns nil when there will be none. The worker may be nil.
func next[D any](ctx context.Context, s *Consumer, w *worker, fill func(*D, Delivery)) (*D, Handle, error) {
	for {
		s.attachment.mu.Lock()
		h, err := s.take(ctx)
		if h == nil {
			s.attachment.mu.Unlock()
			return nil, Handle{}, err
		}
		if w != nil {
			w.begin(ctx, h)
		}
		into := placeFor[D](h)
		s.attachment.mu.Unlock()

		d := Delivery{Handle: Handle{s, h}}
		if d.read() {
			fill(into, d)
			return into, d.Handle, nil
		}
	}
}

// take waits for a message, and releases the attachment's mutex meanwhile. It returns nil when there will be none.
func (s *Consumer) take(ctx context.Context) (*leaf.Holding, error) {
	for {
		switch {
		case s.closed != nil || s.core.AtLimit():
			return nil, nil
		case s.core.Failure() != nil:
			return nil, s.core.Failure()
		case ctx.Err() != nil:
			// This goroutine may have been the one that was woken for a message.
			s.arrived.Signal()
			return nil, ctx.Err()
		}
		if h := s.core.Take(); h != nil {
			return h, nil
		}
		s.core.Waiting(1)
		s.arrived.Wait()
		s.core.Waiting(-1)
	}
}

// placeFor is where the caller's value for a holding lives. The values of one slab share an allocation.
func placeFor[D any](h *leaf.Holding) *D {
	slab := h.Slab
	if len(slab.Holdings) == 1 {
		return new(D)
	}
	if slab.Tag == nil {
		slab.Tag = make([]D, len(slab.Holdings))
	}
	return &slab.Tag.([]D)[h.Index]
}
