package client

import (
	"cmp"
	"context"
	"sync"

	"github.com/ramify-mq/ramify/internal/model"
)

// Run calls handler for each delivery, from as many goroutines as there are workers, and blocks as Messages does.
// A nil error acks the message and any other releases it, with the error's text as the reason, unless the handler has settled it.
//
// A handler's context ends with ctx, and with the cause ErrNotHeld when its message is taken away: by the ack timeout,
// a purge, a seek or expiry, or because the client has been cut off for so long that others may have it.
// A handler that fails after ctx has ended costs no attempt. Run returns when every handler has: with nil after Close
// or at the Limit, and otherwise with the error of ctx or a refusal. It leaves the consumer open, and recovers no panic.
func (s *Consumer) Run(ctx context.Context, workers int, handler func(context.Context, *Delivery) error) error {
	if workers < 1 {
		return refusal(model.CodeInvalid, "Run needs at least one worker, not %d", workers)
	}
	errs := make([]error, workers)
	var running sync.WaitGroup
	for i := range workers {
		running.Go(func() { errs[i] = s.work(ctx, handler) })
	}
	running.Wait()
	return cmp.Or(errs...)
}

func (s *Consumer) work(ctx context.Context, handler func(context.Context, *Delivery) error) error {
	var w worker
	defer w.interrupt(nil)
	for d, err := range s.messages(ctx, &w) {
		if err != nil {
			return err
		}
		switch err := handler(w.handling, d); {
		case err == nil:
			d.Ack()
		case ctx.Err() != nil:
			d.Return()
		default:
			d.ReleaseBecause(err.Error())
		}
	}
	return nil
}

// worker is one goroutine of Run. One context serves all its messages until one is taken away from it.
type worker struct {
	handling context.Context
	cancel   context.CancelCauseFunc
}

func (w *worker) ready(ctx context.Context) *worker {
	if w != nil && (w.handling == nil || w.handling.Err() != nil) {
		w.handling, w.cancel = context.WithCancelCause(ctx)
	}
	return w
}

func (w *worker) interrupt(cause error) {
	if w != nil && w.cancel != nil {
		w.cancel(cause)
	}
}
