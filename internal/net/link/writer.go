package link

import (
	"bufio"
	"cmp"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// gatherBytes is the size of the buffer in which small frames are joined for one write. A blocked writer keeps one.
	gatherBytes = 64 << 10
	// maxWriteBytes bounds a write straight from a payload, so that the backlog is seen to fall.
	maxWriteBytes = 256 << 10
	// worthAWriteBytes is how much may be held before it is written unasked. Beside copying so much, a write costs little.
	worthAWriteBytes = gatherBytes
	// soon is how long SendSoon waits.
	soon = 2 * time.Millisecond
	// Senders hold back long before these limits. They end a peer that asks for more and more and reads nothing.
	maxControlBacklog = 64 << 20
	maxDataBacklog    = 1 << 30
)

var errNotReading = errors.New("the far end does not read what it asks for")

var gatherBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, gatherBytes) }}

// writer sends one lane's frames: at once when it is idle, and all together if they came during its last write.
type writer struct {
	link    *Link
	lane    transport.Lane
	limit   int64
	wake    chan struct{}
	backlog atomic.Int64
	// sent counts the bytes that were given to the connection.
	sent atomic.Uint64
	// progressDue is set by each tick of the watchdog. reported is the count in the last Progress frame, and belongs to run.
	progressDue atomic.Bool
	reported    uint64

	mu      sync.Mutex
	waiting wire.Encoder
	charge  unsentCharge
	drained []func()
	ended   bool
}

// pauseAfterWrite is the pause that Release asks for: a few times the processor time of a small write, divided by the cores.
func pauseAfterWrite(transportKind string) time.Duration {
	pause := 80 * time.Microsecond
	if transportKind == transport.KindQUIC {
		pause = 240 * time.Microsecond
	}
	return pause / time.Duration(runtime.GOMAXPROCS(0))
}

// queue encodes a frame, and starts a write if more than holdBytes are then waiting. It reports whether nothing waited before.
func (w *writer) queue(f wire.Frame, holdBytes int) (first bool) {
	w.mu.Lock()
	if w.ended {
		w.mu.Unlock()
		return false
	}
	before, borrowed := w.waiting.Len(), w.waiting.Borrowed()
	w.waiting.Frame(f)
	w.charge.add(w.link.memory.Unsent, f, w.waiting.Len()-before, w.waiting.Borrowed()-borrowed)
	backlog := w.backlog.Add(int64(w.waiting.Len() - before))
	due := w.waiting.Len() > holdBytes
	w.mu.Unlock()
	if backlog > w.limit {
		w.link.Fail(errNotReading)
	} else if due {
		w.signal()
	}
	return before == 0
}

func (w *writer) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// run is the lane's goroutine. It swaps the waiting frames for an empty encoder and writes them, until the link ends.
func (w *writer) run() {
	var writing wire.Encoder
	var charge unsentCharge
	for {
		select {
		case <-w.wake:
		case <-w.link.failed:
			w.mu.Lock()
			w.ended, w.waiting, w.drained = true, wire.Encoder{}, nil
			w.charge.release(w.link.memory.Unsent)
			w.mu.Unlock()
			return
		}
		w.mu.Lock()
		writing, w.waiting = w.waiting, writing
		charge, w.charge = w.charge, charge
		drained := w.drained
		w.drained = nil
		w.mu.Unlock()

		w.addProgress(&writing)
		err := w.drain(&writing)
		charge.release(w.link.memory.Unsent)
		if err != nil {
			w.link.Fail(err)
			continue
		}
		for _, notify := range drained {
			notify()
		}
	}
}

// addProgress tells the far end how much the other lane has sent, at most once in a tick. It rides on a write that is
// made anyway, if only a heartbeat's. While this lane writes nothing, a stall of the other is plain silence.
func (w *writer) addProgress(frames *wire.Encoder) {
	if frames.Len() == 0 || !w.progressDue.Load() {
		return
	}
	sent := w.link.writers[w.lane.Other()].sent.Load()
	if sent == w.reported {
		return
	}
	w.reported = sent
	w.progressDue.Store(false)
	before := frames.Len()
	frames.Frame(&wire.Progress{Sent: sent})
	w.backlog.Add(int64(frames.Len() - before))
}

// drain writes frames, and empties them. Small pieces are gathered, and a large payload is written from where it is.
func (w *writer) drain(frames *wire.Encoder) error {
	if frames.Len() == 0 {
		return nil
	}
	buffer := gatherBuffers.Get().(*bufio.Writer)
	defer gatherBuffers.Put(buffer)
	buffer.Reset(w)
	defer buffer.Reset(nil)
	return cmp.Or(frames.Drain(buffer), buffer.Flush())
}

// Write gives p to the connection, and counts each portion as it goes.
func (w *writer) Write(p []byte) (written int, err error) {
	unsent := w.link.memory.Unsent
	for written < len(p) {
		n := unsent.Portion(min(len(p)-written, maxWriteBytes))
		w.sent.Add(uint64(n))
		err := w.link.conn.Write(w.lane, p[written:written+n])
		w.backlog.Add(-int64(n))
		w.link.watch.wrote.Store(true)
		if err != nil {
			return written, err
		}
		// Heartbeats may pass while the data lane is stuck.
		if w.lane == transport.Data || w.link.Backlog() == 0 {
			unsent.Moved()
		}
		written += n
	}
	return written, nil
}
