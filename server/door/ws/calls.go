package ws

import (
	"cmp"
	"context"
	"crypto/rand"
	"math"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/door"
)

// call answers a frame when some wait for the cluster has ended, and lets the reader go on meanwhile.
func (c *conn) call(id uint64, wait func(context.Context, *okFrame) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if most := c.user.allowance.calls; c.calls >= most {
		return door.Refuse(door.CodeLimit, "this connection has %d calls without an answer, which is the limit", most)
	}
	c.calls++
	c.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(c.life, wire.PutDeadline)
		defer cancel()
		answer := &okFrame{Op: "ok", ID: id}
		err := wait(ctx, answer)
		c.mu.Lock()
		c.calls--
		c.mu.Unlock()
		if err != nil {
			c.refuse(id, err)
		} else {
			c.send(answer)
		}
	})
	return nil
}

func (c *conn) waitApplied(r *request) error {
	r.need("id", "queue", "offset")
	queue, offset := r.text("queue"), r.integer("offset", 0, math.MaxInt64-1)
	token := c.user.token
	if err := cmp.Or(r.check(), token.CheckPut(queue)); err != nil {
		return err
	}
	return c.call(r.id, func(ctx context.Context, _ *okFrame) error { return token.WaitApplied(ctx, queue, uint64(offset)) })
}

func (c *conn) reply(r *request) error {
	r.need("id", "to", "message")
	to, mark, value := driver.NewReplyTo(r.text("to")), cmp.Or(r.text("mark"), rand.Text()), r.take("message")
	if err := r.check(); err != nil {
		return err
	}
	if !to.IsRequest() {
		return door.Refuse(door.CodeInvalid, `"to" must be the "reply_to" of a request`)
	}
	reply, err := c.format.message(value)
	if err != nil {
		return door.Refuse(door.CodeInvalid, `"message": %v`, err)
	}
	token, charge := c.user.token, r.keepCharge()
	err = c.call(r.id, func(ctx context.Context, _ *okFrame) error {
		defer charge.Release()
		return token.Reply(ctx, to, mark, reply)
	})
	if err != nil {
		charge.Release()
	} else if !token.IsEndUser() {
		c.refund()
	}
	return err
}
