package ws

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/gobwas/ws"
	"github.com/ramify-mq/ramify/server/door"
)

// conn is one WebSocket. Its reader, which is the goroutine in serve, acts on its frames in their order, and in the end releases all that it has.
type conn struct {
	door   *Door
	format format
	socket socket
	in     reader
	out    outbox
	// life ends when the connection does. tasks counts the goroutines that work for it beside its reader.
	life      context.Context
	cancel    context.CancelFunc
	tasks     sync.WaitGroup
	heartbeat heartbeat
	// turn is its place in the crowd.
	turn uint8

	// These belong to the reader. leaveStrangers is nil once the client has been welcomed.
	leaveStrangers func()
	user           user
	rate           frameRate

	mu sync.Mutex
	// ending is 0 until the connection ends.
	ending        ending
	subscriptions map[uint64]subscription
	producers     map[producerKey]*producer
	calls         int
}

// ending is how a connection has ended.
type ending uint8

const (
	// dismissed is an end that either side has chosen. Messages go back at no cost.
	dismissed ending = iota + 1
	// evicted is the same for a client that does not read, and so cannot be told why.
	evicted
	// vanished is a client that has crashed, frozen or been cut off. Its messages cost an attempt.
	vanished
)

// welcome takes over a connection that has been upgraded, or reports false. early is what has been read of it already.
func (d *Door) welcome(stream net.Conn, format format, early []byte) bool {
	c := &conn{door: d, format: format}
	if !c.socket.open(stream) {
		return false
	}
	c.life, c.cancel = context.WithCancel(context.Background())
	c.in = reader{conn: c, unread: early, limit: helloBytes, helloBy: time.Now().Add(d.Patience)}
	c.user.allowance = &endUserAllowance
	c.heartbeat.timeout = defaultTimeout
	c.out.open(c)
	var room bool
	c.leaveStrangers, room = d.strangers.Enter(func() { c.end(evicted, nil) })
	if !room {
		return false
	}
	if !d.crowd.add(c) {
		c.leaveStrangers()
		return false
	}
	go c.serve()
	return true
}

// serve reads frames until the connection ends. After a frame that needed a deep stack it hands over to a new goroutine,
// since a stack is most of what an idle connection costs, and shrinks only slowly.
func (c *conn) serve() {
	for {
		err := c.in.await()
		shed := false
		if err == nil {
			shed, err = c.serveFrame()
		}
		if err != nil {
			c.fail(err)
			c.finish()
			return
		}
		if shed {
			go c.serve()
			return
		}
	}
}

// fail ends the connection for what its reader has found.
func (c *conn) fail(err error) {
	problem, explained := errors.AsType[*door.Problem](err)
	switch {
	case errors.Is(err, errClosedByClient):
		c.end(dismissed, nil)
	case !explained:
		c.end(vanished, nil)
	case problem.Code == door.CodeTooSlow:
		c.end(vanished, problem)
	default:
		c.end(dismissed, problem)
	}
}

// end stops all that is sent, tells the client why, and interrupts the reader. It does not block, and only its first call counts.
func (c *conn) end(how ending, why *door.Problem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ending != 0 {
		return
	}
	c.ending = how
	status := ws.StatusNormalClosure
	var last []byte
	if why != nil {
		status = c.door.noteEnd(why)
		last = c.encode(errorFrameOf(0, why))
	}
	c.out.end(append(last, ws.MustCompileFrame(ws.NewCloseFrame(ws.NewCloseFrameBody(status, "")))...))
	c.cancel()
	c.socket.interruptRead()
}

// noteEnd counts a connection that ends with an error, and returns the status for its close.
func (d *Door) noteEnd(why *door.Problem) ws.StatusCode {
	switch {
	case why.Code == door.CodeUnavailable:
		return ws.StatusGoingAway
	case why.Code == door.CodeTooSlow:
		d.closedAsSlow.Add(1)
	case why.Code == door.CodeTooLarge:
		d.closedAsInvalid.Add(1)
		return ws.StatusMessageTooBig
	case why.Code == door.CodeInvalid, why == errTooFrequent:
		d.closedAsInvalid.Add(1)
	}
	return ws.StatusPolicyViolation
}

// finish releases all that an ended connection has.
func (c *conn) finish() {
	c.mu.Lock()
	how := c.ending
	for _, p := range c.producers {
		p.finish()
	}
	c.mu.Unlock()
	for _, s := range c.allSubscriptions() {
		if c.remove(s) {
			s.close(how, nil)
		}
	}
	if how != evicted {
		c.socket.awaitClose(linger)
	}
	c.socket.close()
	c.out.close()
	c.tasks.Wait()
	if c.leaveStrangers != nil {
		c.leaveStrangers()
	}
	c.user.release()
	c.door.crowd.remove(c)
}

// send queues a frame that has no messages.
func (c *conn) send(frame any) { c.out.addWhole(c.encode(frame)) }

func (c *conn) encode(frame any) []byte {
	return ws.MustCompileFrame(ws.NewFrame(c.format.opCode(), true, c.format.marshal(frame)))
}

// refuse ends one call or subscription.
func (c *conn) refuse(id uint64, err error) { c.send(errorFrameOf(id, err)) }

// awaitWithoutReading is a wait of the reader's, for which the client is not blamed. wait must return when the connection ends.
func (c *conn) awaitWithoutReading(wait func()) {
	c.heartbeat.excused.Store(true)
	defer c.heartbeat.excused.Store(false)
	waited := make(chan struct{})
	defer close(waited)
	// The client's pings are not read meanwhile, and it must not take the server for dead. Only a write can show that it has gone.
	c.tasks.Go(func() {
		for {
			select {
			case <-waited:
				return
			case <-time.After(c.heartbeat.timeout / 3):
				if c.socket.hasFailed() {
					c.end(vanished, nil)
				}
				c.pong()
			}
		}
	})
	wait()
}
