package ws

import (
	"time"

	"github.com/ramify-mq/ramify/server/door"
)

// serveFrame reads one frame and acts on it. An error ends the connection. shed says that the reader should make way for a fresh one.
func (c *conn) serveFrame() (shed bool, err error) {
	r, err := c.nextRequest()
	if r == nil {
		return false, err
	}
	defer r.charge.Release()
	if c.leaveStrangers != nil {
		return true, c.hello(r)
	}
	err = c.dispatch(r)
	switch {
	case err == nil:
	case r.id == 0:
		return false, door.ProblemOf(err)
	case namesSubscription(r.op):
		c.endSubscription(c.subscription(r.id), r.id, err)
	default:
		c.refuse(r.id, err)
	}
	return r.op == "listen" || r.op == "token", nil
}

// namesSubscription reports whether the id of an op is that of an earlier frame.
func namesSubscription(op string) bool { return op == "applied" || op == "lease" || op == "stop" }

// dispatch returns the answer to a frame that is refused at once. It does not block, but for room in a producer.
func (c *conn) dispatch(r *request) error {
	switch r.op {
	case "listen":
		return c.listen(r)
	case "applied":
		return c.applied(r)
	case "lease":
		return c.lease(r)
	case "stop":
		return c.stop(r)
	case "put":
		return c.put(r)
	case "wait_applied":
		return c.waitApplied(r)
	case "consume":
		return c.consume(r)
	case "settle":
		return c.settle(r)
	case "change":
		return c.change(r)
	case "reply":
		return c.reply(r)
	case "token":
		return c.renew(r)
	case "ping":
		return c.ping(r)
	case "hello":
		return door.Refuse(door.CodeInvalid, `only the first frame may be "hello": send a new token with "token"`)
	}
	return door.Refuse(door.CodeInvalid, "there is no op %.40q, only listen, applied, lease, stop, put, wait_applied, consume, settle, change, reply, token and ping", r.op)
}

var errTooFrequent = door.Refuse(door.CodeLimit, "the client sends frames too often")

// frameRate bounds the frames that a client sends unasked.
type frameRate struct {
	// paidUntil moves on with each frame, and may run a burst ahead of the present.
	paidUntil time.Time
}

// spend counts some frames, or returns errTooFrequent.
func (c *conn) spend(frames int) error {
	now, allowed, r := time.Now(), c.user.allowance, &c.rate
	if r.paidUntil.Before(now) {
		r.paidUntil = now
	}
	r.paidUntil = r.paidUntil.Add(time.Duration(frames) * allowed.frameEvery)
	if r.paidUntil.Sub(now) > time.Duration(allowed.frameBurst)*allowed.frameEvery {
		return errTooFrequent
	}
	return nil
}

// refund takes back the count of a frame that some other limit paces, such as an ack of a message that was delivered.
func (c *conn) refund() { c.rate.paidUntil = c.rate.paidUntil.Add(-c.user.allowance.frameEvery) }
