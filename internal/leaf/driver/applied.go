package driver

import (
	"context"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
)

// WaitApplied is Flush, and then waits until every coherent subscriber has applied all that the producer has put, or is no longer live.
func (p *Producer) WaitApplied(ctx context.Context) error {
	a := p.attachment
	if err := a.checkFollowed(p.Mode()); err != nil {
		return err
	}
	if err := p.Flush(ctx); err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.awaitApplied(ctx, p.core.AwaitApplied)
}

// WaitApplied is the same wait for the messages up to an offset, whoever has put them.
func (c *Conn) WaitApplied(ctx context.Context, queue string, offset uint64) error {
	_, err := attach(ctx, c, queue, "", toPut, func(a *attachment) (*struct{}, error) {
		if err := a.checkFollowed(a.core.Queue().Domain.Mode); err != nil {
			return nil, err
		}
		// The offset is only its caller's word, and a wait beyond the head would never end.
		end := a.core.StoredEnd()
		if offset >= end {
			head, err := newFollower(a, nil).findHead(ctx)
			if err != nil {
				return nil, err
			}
			end = head.Next
		}
		err := a.awaitApplied(ctx, func(done func(error)) *leaf.AppliedWait { return a.core.AwaitApplied(min(offset+1, end), done) })
		if err == nil {
			a.leave()
		}
		return nil, err
	})
	return err
}

func (a *attachment) checkFollowed(mode model.Mode) error {
	if mode.Followed() {
		return nil
	}
	return leaf.NewError(a.name+" is a "+string(mode)+" queue, and only a stream or a state queue has coherent subscribers to wait for", leaf.ErrRefused, leaf.ErrWrongMode)
}

// awaitApplied begins a wait, and releases the mutex until that ends.
func (a *attachment) awaitApplied(ctx context.Context, begin func(done func(error)) *leaf.AppliedWait) error {
	var ended error
	done := make(chan struct{})
	wait := begin(func(err error) {
		ended = err
		close(done)
	})
	if !a.awaitUnlocked(ctx, done) {
		wait.Cancel()
		ended = ctx.Err()
	}
	if ended != nil {
		return leaf.Unknown(ctx.Err(), "the messages are stored in %s, but some subscriber may not have applied them: %v", a.name, leaf.InPlainWords(ended))
	}
	return nil
}
