package redis

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/server/door"
)

// Redis has no reply for an outage: its clients know only a connection that closes. Many programs do not catch an error
// from PUBLISH or SUBSCRIBE, but all clients reconnect. So the door closes, and where it can choose the moment,
// it takes one at which no command is unanswered.

const (
	// quietTime without input shows that a client has no command on its way.
	quietTime = 5 * time.Millisecond
	// quietPatience bounds the wait for such a moment.
	quietPatience = 250 * time.Millisecond
)

// errQuiet is what the reader gives at that moment.
var errQuiet = errors.New("no more input came")

// isOutage reports whether a command that has failed may succeed on a new connection.
func isOutage(err error) bool {
	code := door.ProblemOf(err).Code
	return code == door.CodeUnavailable || code == door.CodeUnknown || code == door.CodeNotFound || code == door.CodeKicked
}

// refuse returns the reply to a command that has failed. After an outage it ends the connection instead, and returns nil.
func (c *conn) refuse(err error) reply {
	if !isOutage(err) {
		return failureOf(err)
	}
	c.noteOutage(err)
	c.end(nil)
	return nil
}

func (c *conn) noteOutage(err error) {
	if c.life.Err() == nil {
		c.door.Logger.Warn("closing connections whose commands the broker has not answered", zap.Error(err))
	}
}

// lose closes a subscriber's connection, which is Redis's only way to tell of a gap. It gets no more messages meanwhile.
// The dispatcher's mutex is held.
func (c *conn) lose(reason error) {
	if c.hasGap() || c.out.hasEnded() {
		return
	}
	c.door.closedAtGap.Add(1)
	c.door.Logger.Info("closing subscribers at a gap", zap.Error(reason))
	// Only a SUBSCRIBE that is still unanswered can be told why.
	if !isOutage(reason) && c.out.isHolding() {
		c.end(failureOf(reason))
	}
	c.stopHearing()
	c.closeSoon()
}

func (c *conn) hasGap() bool { return isDone(c.hearing.Done()) }

// endAfterPatience is for a connection that should close, and whose client may never be quiet.
func (c *conn) endAfterPatience() {
	select {
	case <-time.After(quietPatience):
	case <-c.life.Done():
		return
	}
	// A drain leaves no command without its reply, but the news of a gap cannot wait for one.
	if !c.hasGap() {
		c.busy.Lock()
		defer c.busy.Unlock()
	}
	c.end(nil)
}

// whenClosing calls f in a goroutine of its own once the connection should close, unless the returned function is called first.
func (c *conn) whenClosing(f func()) (forget func() bool) { return context.AfterFunc(c.closing, f) }

// endIfAnswered is for a quiet moment. If replies are still to come, it waits for them instead, and more input may come meanwhile.
func (c *conn) endIfAnswered() {
	published := c.lastPublish == driver.Pending{} || isDone(c.lastPublish.Done())
	if published && len(c.questionSlots) == 0 {
		c.end(nil)
	} else {
		c.awaitEarlier()
	}
}
