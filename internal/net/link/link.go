// Package link carries frames over a connection, for clients, proxies and nodes alike.
// A [Dialer] or a [Greeter] makes a [Link] by exchanging Hello and Welcome. The link then has a writer for each lane, an assembler
// that cuts each lane's bytes into frames, and a watchdog that sends heartbeats and ends it after a silence. Start reading at link.go.
//
// Over QUIC, the data lane's bytes pass through two more layers: blocks.go compresses batches, and stripes.go spreads a lane
// that is starved by lost packets over several connections.
package link

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

// The bounds of a link's timeout.
const (
	MinTimeout = 500 * time.Millisecond
	MaxTimeout = time.Minute
)

// errClosed is the end of a link that this side closed.
var errClosed = errors.New("the link was closed")

// Handler takes a link's frames. It is called in order for each lane, and for both lanes at once.
// It must not wait for the far end. An error closes the link.
type Handler func(*Link, wire.Frame) error

// Link is one connection. Its methods are safe to share, and none but Call and Wait blocks.
type Link struct {
	conn    transport.Conn
	pool    *Pool
	writers [2]writer
	readers [2]reader
	handle  Handler
	watch   watchdog
	pause   time.Duration
	memory  Memory
	// batchCacheBytes is the size of the batch cache that the dialler offered in its Hello.
	batchCacheBytes int
	// greeted is set when the greeting has succeeded. Until then, and always on a side, a frame may have only wire.MaxHelloFrame bytes.
	// features is set before it.
	greeted  atomic.Bool
	features features
	stripes  stripes
	// ticket is empty until the pool has issued one, with which sides may join this link.
	ticket string
	// calls has a chan *wire.Answer under the ID of each call that this side has made and that is not yet answered.
	calls    sync.Map
	lastCall atomic.Uint64

	failOnce sync.Once
	failed   chan struct{}
	// err and silence are set before failed is closed.
	err     error
	silence time.Duration
	// running counts the link's goroutines.
	running sync.WaitGroup
}

// newLink makes a link that reads nothing until start. Without a pool it has one of its own.
func newLink(conn transport.Conn, pool *Pool, fromBelow bool, memory Memory) *Link {
	if pool == nil {
		pool = new(Pool)
	}
	l := &Link{conn: conn, pool: pool, memory: memory, pause: pauseAfterWrite(conn.Kind()), failed: make(chan struct{})}
	l.watch = watchdog{link: l, lastTick: time.Now()}
	l.stripes.link = l
	l.writers = [2]writer{
		transport.Control: {link: l, lane: transport.Control, limit: maxControlBacklog},
		transport.Data:    {link: l, lane: transport.Data, limit: maxDataBacklog},
	}
	for lane := range l.readers {
		l.readers[lane].open(l, transport.Lane(lane), fromBelow)
	}
	return l
}

// start hands frames over until the link ends. ended, unless it is nil, is then called as if after Wait.
func (l *Link) start(handle Handler, ended func()) {
	l.handle = handle
	l.running.Add(1)
	go func() {
		l.Fail(l.conn.Receive(func(lane transport.Lane, p []byte) error { return l.readers[lane].take(p) }))
		for lane := range l.readers {
			l.readers[lane].close()
		}
		l.running.Done()
		if ended != nil {
			l.running.Wait()
			ended()
		}
	}()
}

// Send queues a frame. It is encoded at once, so only its payloads must stay as they are.
// On a link that has ended it does nothing.
func (l *Link) Send(f wire.Frame) {
	lane := transport.Control
	if wire.OnDataLane(f) {
		lane = transport.Data
	}
	l.watch.sent()
	l.writers[lane].queue(f, 0)
}

// SendSoon is Send for a small frame of the control lane that may wait 2 ms for others to share its write.
func (l *Link) SendSoon(f wire.Frame) {
	l.watch.sent()
	if w := &l.writers[transport.Control]; w.queue(f, worthAWriteBytes) {
		time.AfterFunc(soon, w.flush)
	}
}

// Hold queues a frame on the data lane without starting a write.
// It leaves at Release, or sooner if another frame is sent or enough are waiting to be worth a write.
func (l *Link) Hold(f wire.Frame) {
	l.watch.sent()
	l.writers[transport.Data].queue(f, worthAWriteBytes)
}

// Release starts the write of the frames that Hold queued. It returns how long the caller should pause
// on account of that write, so that such writes take only a modest share of this process's cores.
func (l *Link) Release() time.Duration {
	l.pool.flushers.add(&l.writers[transport.Data])
	return l.pause
}

// Backlog is the number of bytes that wait on the data lane.
func (l *Link) Backlog() int { return int(l.writers[transport.Data].backlog.Load()) }

// WhenDrained calls notify once, from any goroutine, when the data lane has written all that waits now.
// It is never called if the link ends first.
func (l *Link) WhenDrained(notify func()) { l.writers[transport.Data].whenDrained(notify) }

// Transport names the kind of connection.
func (l *Link) Transport() string { return l.conn.Kind() }

// RemoteAddr is the far end's address.
func (l *Link) RemoteAddr() string { return l.conn.RemoteAddr() }

// Fail ends the link for a reason. Frames that wait are dropped.
func (l *Link) Fail(reason error) {
	l.failOnce.Do(func() {
		l.err = cmp.Or(reason, errClosed)
		l.silence = l.watch.stop()
		close(l.failed)
		for lane := range l.writers {
			l.writers[lane].end()
		}
		l.conn.Close()
		l.stripes.end()
	})
}

// Dismiss is Fail with a reason that is meant for the far end's user. It reaches a far end in the same process.
func (l *Link) Dismiss(reason error) {
	transport.ExplainClose(l.conn, reason.Error())
	l.Fail(reason)
}

// Close ends the link.
func (l *Link) Close() { l.Fail(errClosed) }

func (l *Link) hasEnded() bool {
	select {
	case <-l.failed:
		return true
	default:
		return false
	}
}

// Wait blocks until the link has ended and its handler has returned for the last time, and says why it ended.
func (l *Link) Wait() error {
	l.running.Wait()
	return l.err
}

// Silence is for how long the two ends had been out of touch when the link ended. It is valid after Wait.
func (l *Link) Silence() time.Duration { return l.silence }

// Call sends a call under an ID of the link's own, and waits for its answer, the link's end or ctx.
func (l *Link) Call(ctx context.Context, call wire.Call) (json.RawMessage, error) {
	answered := make(chan *wire.Answer, 1)
	call.ID = l.lastCall.Add(1)
	l.calls.Store(call.ID, answered)
	defer l.calls.Delete(call.ID)
	l.Send(&call)
	select {
	case answer := <-answered:
		if answer.Error != nil {
			return nil, answer.Error
		}
		return answer.Body, nil
	case <-l.failed:
		return nil, endedError{l}
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// closedByPeer has the errors by which the transports say that the far end closed the connection.
var closedByPeer = []error{io.EOF, io.ErrUnexpectedEOF, io.ErrClosedPipe, syscall.ECONNRESET, syscall.EPIPE}

// Ending says why a link that this side dialled has ended, in words for a user. It is valid once the link has ended.
func (l *Link) Ending() string {
	if dismissal, ok := errors.AsType[transport.Dismissal](l.err); ok {
		return dismissal.Error()
	}
	// A door's callers know nothing of its connection in memory.
	server := "the server"
	if l.Transport() != transport.KindMemory {
		server += " at " + l.RemoteAddr()
	}
	if slices.ContainsFunc(closedByPeer, func(closed error) bool { return errors.Is(l.err, closed) }) {
		return server + " closed the connection"
	}
	return fmt.Sprintf("the connection to %s was lost: %v", server, l.err)
}

// endedError is the failure of a call whose link has ended.
type endedError struct{ link *Link }

func (e endedError) Error() string { return e.link.Ending() }
func (e endedError) Unwrap() error { return e.link.err }
