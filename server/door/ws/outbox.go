package ws

import (
	"context"
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/gobwas/ws"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/server/door"
)

const (
	// portionBytes is the most that is written at once, and so about the most that a full socket leaves to be kept.
	portionBytes = 32 << 10
	// portionsInTurn is how many a shared writer gives one connection before it serves the others.
	portionsInTurn = 8
	// fullOutbox is how much may wait before the door holds back what can wait.
	fullOutbox = 1 << 20
)

var errNotReading = door.Refuse(door.CodeTooSlow, "the client does not read what it is sent quickly enough")

// outbox is what waits to be written to one connection, in order. Adding to it never blocks.
// The door's shared writers empty it. Only while its socket is full does it have a goroutine of its own.
type outbox struct {
	conn *conn
	// account is charged for all that waits for the client. The budget watches it while the socket is full.
	account *budget.Account
	// size is the bytes that have yet to be written. stalled is set while the outbox has its own goroutine.
	size    atomic.Int64
	stalled atomic.Bool
	// current is what is being written. It belongs to whoever writes.
	current payloadReader

	mu sync.Mutex
	// next is nil while nothing more waits.
	next *payload
	// busy is set from when the outbox is given to the writers until it is empty.
	busy, ended bool
	// header is scratch space.
	header [ws.MaxHeaderSize]byte
}

func (o *outbox) open(c *conn) {
	o.conn = c
	o.account = c.door.Memory.Reader(budget.DoorsOut, c.evict)
	o.account.Watch(false)
}

// evict ends a connection for the memory that waits for it.
func (c *conn) evict() { c.end(evicted, errNotReading) }

func (o *outbox) waiting() int { return int(o.size.Load()) }

// isBehind reports whether memory is short, and this client is one of the causes.
func (o *outbox) isBehind() bool {
	if !o.stalled.Load() {
		return false
	}
	// The budget needs some reviews to find out who is slow, and a crowd can be sent much meanwhile.
	memory := o.conn.door.Memory
	return o.account.Behind(nil) || o.waiting() > 2*portionBytes && memory.Spent() && memory.Used(budget.DoorsOut) > memory.Limit()/2
}

// add queues one frame.
func (o *outbox) add(op ws.OpCode, p *payload) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ended {
		return
	}
	next, size := o.nextLocked(), p.size()
	before := len(next.own)
	_ = ws.WriteHeaderBuffer(next, ws.Header{Fin: true, OpCode: op, Length: int64(size)}, o.header[:])
	headerBytes := len(next.own) - before
	o.account.Add(headerBytes)
	p.charge(o.account, next.lastBlock())
	next.append(p)
	o.size.Add(int64(headerBytes + size))
}

// addWhole queues a frame that has its header.
func (o *outbox) addWhole(frame []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.addWholeLocked(frame)
}

func (o *outbox) addWholeLocked(frame []byte) {
	if !o.ended {
		_, _ = o.nextLocked().Write(frame)
		o.account.Add(len(frame))
		o.size.Add(int64(len(frame)))
	}
}

// nextLocked returns the payload to add to, and sees that it will be written.
func (o *outbox) nextLocked() *payload {
	if o.next == nil {
		o.next = newPayload()
	}
	if !o.busy {
		o.busy = true
		o.conn.door.writers.add(o)
	}
	return o.next
}

// whenWritten calls do, in a goroutine of its own, once the socket has taken all that waits now. If the connection ends first, it may not.
func (o *outbox) whenWritten(do func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.ended {
		next := o.nextLocked()
		next.written = append(next.written, do)
	}
}

// awaitRoom blocks while much waits, or until ctx ends.
func (o *outbox) awaitRoom(ctx context.Context) {
	if o.waiting() > fullOutbox {
		written := make(chan struct{})
		o.whenWritten(func() { close(written) })
		select {
		case <-written:
		case <-ctx.Done():
		}
	}
}

// end queues the last frames, and takes no more.
func (o *outbox) end(last []byte) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.addWholeLocked(last)
	o.ended = true
}

// close follows that of the socket. Whoever writes then fails, and gives back all that waits.
func (o *outbox) close() { o.account.Close() }

// writeSome is a shared writer's turn at the outbox. It never blocks.
func (o *outbox) writeSome(buffer []byte) {
	for range portionsInTurn {
		if !o.writePortion(buffer) {
			return
		}
		if o.conn.socket.isFull() {
			o.conn.door.background.Go(o.writeSlowly)
			return
		}
	}
	o.conn.door.writers.add(o)
}

// writeSlowly waits until the client has taken what the socket could not, and gives the outbox back to the shared writers.
func (o *outbox) writeSlowly() {
	c := o.conn
	if !o.stalled.Swap(true) {
		o.account.Watch(true)
	}
	err := c.socket.flush(c.door.Patience, o.account)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.end(vanished, errNotReading)
		c.socket.close()
	}
	// A ping may wait behind all this, so to take it is a sign of life.
	c.heartbeat.heard()
	c.door.writers.add(o)
}

// writePortion reports false once the outbox is empty, and no longer busy.
func (o *outbox) writePortion(buffer []byte) bool {
	if o.current.payload == nil && !o.takeNext() {
		return false
	}
	portion := o.current.portion(buffer)
	err := o.conn.socket.send(portion)
	o.size.Add(-int64(len(portion)))
	o.account.Moved()
	if err != nil {
		o.discard()
	} else if len(o.current.next()) == 0 {
		for _, do := range o.current.written {
			o.conn.door.background.Go(do)
		}
		o.current.release(o.account)
		o.current = payloadReader{}
	}
	return true
}

func (o *outbox) takeNext() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.current, o.next = payloadReader{payload: o.next}, nil
	if o.current.payload != nil {
		return true
	}
	o.busy = false
	if o.stalled.Load() {
		o.stalled.Store(false)
		o.account.Watch(false)
	}
	if o.ended {
		o.conn.socket.closeWrite()
	}
	return false
}

// discard drops all that waits for a socket that has failed. The reader finds out for itself how the client has gone,
// in awaitWithoutReading if it does not read.
func (o *outbox) discard() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.current.release(o.account)
	o.next.release(o.account)
	o.current, o.next, o.ended = payloadReader{}, nil, true
	o.size.Store(0)
}
