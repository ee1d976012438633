package ws

import (
	"context"
	"math"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/server/door"
)

// openConsumer finds the consumer that a frame names. Its forwarder is nil if there is none, or none yet.
func (c *conn) openConsumer(r *request) (*consumer, *driver.Forwarder) {
	r.need("consumer")
	s, ok := c.subscription(uint64(r.integer("consumer", 1, maxID))).(*consumer)
	if !ok {
		return nil, nil
	}
	return s, s.forwarder.Load()
}

func (c *conn) settle(r *request) error {
	_, forwarder := c.openConsumer(r)
	verdicts := driver.Verdicts{Ack: r.tags("ack"), Release: r.tags("release"), Reject: r.tags("reject"), Return: r.tags("return"), Extend: r.tags("extend"),
		Delay: -1, Reason: r.text("reason")}
	if r.has("delay") {
		verdicts.Delay = time.Duration(min(r.integer("delay", 0, math.MaxInt64), maxDelay.Milliseconds())) * time.Millisecond
	}
	if err := r.check(); err != nil {
		return err
	}
	// The consumer may have ended just now, which its client cannot have known.
	if forwarder == nil {
		if r.id != 0 {
			notHeld := slices.Concat(verdicts.Ack, verdicts.Release, verdicts.Reject, verdicts.Return, verdicts.Extend)
			c.send(&okFrame{Op: "ok", ID: r.id, NotHeld: new(append([]uint64{}, notHeld...))})
		}
		return nil
	}
	settled := forwarder.Settle(&verdicts)
	if settled.Progress {
		c.refund()
	}
	if r.id == 0 {
		return nil
	}
	err := c.call(r.id, func(ctx context.Context, answer *okFrame) error {
		err := forwarder.Commit(ctx, settled)
		answer.NotHeld = new(append([]uint64{}, settled.NotHeld...))
		return err
	})
	if err != nil {
		return leaf.Unknown(nil, "the verdicts count, but their commit is not awaited: %v", err)
	}
	return nil
}

func (c *conn) change(r *request) error {
	r.need("id")
	s, forwarder := c.openConsumer(r)
	edit := r.changeOfOptions(c.user.allowance)
	pauses, paused := r.has("paused"), r.flag("paused")
	if err := r.check(); err != nil {
		return err
	}
	if forwarder == nil {
		return door.Refuse(door.CodeNotFound, "there is no such consumer: it has ended, or its ok has yet to come")
	}
	earlier, done := s.lastChange, make(chan struct{})
	err := c.call(r.id, func(ctx context.Context, _ *okFrame) error {
		defer close(done)
		if earlier != nil {
			<-earlier
		}
		err := forwarder.Change(ctx, edit)
		if err == nil && pauses {
			err = forwarder.SetPaused(ctx, paused)
		}
		forwarder.AwaitPassed()
		return err
	})
	if err == nil {
		s.lastChange = done
	}
	return err
}
