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

var (
	gatherBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, gatherBytes) }}
	quickBuffers  = sync.Pool{New: func() any { return new([transport.QuickBytes]byte) }}
)

// writer sends one lane's frames: at once when it is idle, and all together if they came during its last write.
// It starts a goroutine for what the connection cannot take without blocking, and keeps that only while the lane is busy.
type writer struct {
	link    *Link
	lane    transport.Lane
	limit   int64
	backlog atomic.Int64
	// sent counts the bytes that were given to the connection, and reported is that count in the other lane's last Progress frame.
	sent, reported atomic.Uint64
	// progressDue is set by each tick of the watchdog.
	progressDue   atomic.Bool
	awaitsFlusher atomic.Bool
	// blocks belongs to the goroutine.
	blocks blockWriter

	mu      sync.Mutex
	waiting wire.Encoder
	charge  unsentCharge
	drained []func()
	// wake is nil while there is no goroutine. writing is set while that has frames, and used from then until the next tick.
	wake          chan struct{}
	writing, used bool
	ended         bool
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
	if w.lane == transport.Control {
		w.link.watch.noteDeparture(f)
	}
	before, borrowed := w.waiting.Len(), w.waiting.Borrowed()
	w.waiting.Frame(f)
	w.charge.add(w.link.memory.Unsent, f, w.waiting.Len()-before, w.waiting.Borrowed()-borrowed)
	backlog := w.backlog.Add(int64(w.waiting.Len() - before))
	// The caller may be a loop with more frames to come. It makes no system call, but quic-go only takes a note.
	if w.waiting.Len() > holdBytes && (w.link.conn.Kind() != transport.KindQUIC || !w.tryWrite()) {
		w.signal()
	}
	w.mu.Unlock()
	if backlog > w.limit {
		w.link.Fail(errNotReading)
	}
	return before == 0
}

// flush starts a write of all that waits, and finishes it too if that needs no waiting.
func (w *writer) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.waiting.Len() > 0 && !w.tryWrite() {
		w.signal()
	}
}

func (w *writer) whenDrained(notify func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.ended {
		w.drained = append(w.drained, notify)
		w.signal()
	}
}

// tryWrite reports whether the connection has taken all that waits. The mutex is held.
func (w *writer) tryWrite() bool {
	// A Progress frame and a block's header may be added.
	const room = transport.QuickBytes - 32
	l := w.link
	conn, ok := l.conn.(transport.QuickWriter)
	inBlocks := l.inBlocks(w.lane)
	if !ok || w.writing || w.waiting.Len() > room || inBlocks && len(w.waiting.Compressible()) > 0 || l.stripes.carry(w.lane) {
		return false
	}
	w.addProgress(&w.waiting)
	buffer := quickBuffers.Get().(*[transport.QuickBytes]byte)
	defer quickBuffers.Put(buffer)
	bytes := buffer[:0]
	if inBlocks {
		bytes = appendBlockHeader(bytes, plainBlock, w.waiting.Len())
	}
	for piece := range w.waiting.Pieces {
		bytes = append(bytes, piece...)
	}
	if !conn.TryWrite(w.lane, bytes) {
		return false
	}
	w.sent.Add(uint64(len(bytes)))
	w.backlog.Add(-int64(w.waiting.Len()))
	w.waiting.Reset()
	w.charge.release(l.memory.Unsent)
	l.watch.wrote.Store(true)
	w.noteMovement()
	return true
}

// signal has the goroutine write. The mutex is held.
func (w *writer) signal() {
	if w.wake == nil {
		wake := make(chan struct{}, 1)
		w.wake = wake
		w.link.running.Go(func() { w.run(wake) })
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// tick ends a goroutine that has had no work since the last tick.
func (w *writer) tick() {
	w.progressDue.Store(true)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.wake != nil && !w.used && !w.writing && w.waiting.Len() == 0 && len(w.drained) == 0 {
		close(w.wake)
		w.wake, w.waiting, w.charge = nil, wire.Encoder{}, unsentCharge{}
	}
	w.used = false
}

// end drops what waits, and takes no more.
func (w *writer) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.wake != nil {
		close(w.wake)
	}
	w.ended, w.wake, w.waiting, w.drained = true, nil, wire.Encoder{}, nil
	w.charge.release(w.link.memory.Unsent)
}

// run is the lane's goroutine. It swaps the waiting frames for an empty encoder and writes them, until it is dismissed.
func (w *writer) run(wake chan struct{}) {
	var writing wire.Encoder
	var charge unsentCharge
	for range wake {
		w.mu.Lock()
		if w.wake != wake {
			w.mu.Unlock()
			return
		}
		writing, w.waiting = w.waiting, writing
		charge, w.charge = w.charge, charge
		drained := w.drained
		w.drained, w.writing, w.used = nil, true, true
		w.mu.Unlock()

		w.addProgress(&writing)
		err := w.drain(&writing)
		charge.release(w.link.memory.Unsent)
		if err != nil {
			w.link.Fail(err)
			return
		}
		w.mu.Lock()
		w.writing = false
		w.mu.Unlock()
		for _, notify := range drained {
			notify()
		}
	}
}

// addProgress tells the far end how much the other lane has sent, at most once in a tick. It rides on a write that is
// made anyway, if only a heartbeat's. While this lane writes nothing, a stall of the other is plain silence.
func (w *writer) addProgress(frames *wire.Encoder) {
	other := &w.link.writers[w.lane.Other()]
	if frames.Len() == 0 || !w.progressDue.Load() || !other.unreported() {
		return
	}
	sent := other.sent.Load()
	other.reported.Store(sent)
	w.progressDue.Store(false)
	before := frames.Len()
	frames.Frame(&wire.Progress{Sent: sent})
	w.backlog.Add(int64(frames.Len() - before))
}

// unreported says that the lane has sent bytes of which no Progress frame has told.
func (w *writer) unreported() bool { return w.sent.Load() != w.reported.Load() }

// drain writes frames, and empties them. Small pieces are gathered, and a large payload is written from where it is.
func (w *writer) drain(frames *wire.Encoder) error {
	if frames.Len() == 0 {
		return nil
	}
	buffer := gatherBuffers.Get().(*bufio.Writer)
	defer gatherBuffers.Put(buffer)
	buffer.Reset(w)
	defer buffer.Reset(nil)
	if w.link.inBlocks(w.lane) {
		w.blocks.drain(frames, buffer, &w.backlog)
		return buffer.Flush()
	}
	return cmp.Or(frames.Drain(buffer), buffer.Flush())
}

// Write gives p to the connection, and counts each portion as it goes.
func (w *writer) Write(p []byte) (written int, err error) {
	unsent := w.link.memory.Unsent
	for written < len(p) {
		n := unsent.Portion(min(len(p)-written, maxWriteBytes))
		err := w.writePortion(p[written : written+n])
		w.backlog.Add(-int64(n))
		if err != nil {
			return written, err
		}
		w.noteMovement()
		written += n
	}
	return written, nil
}

func (w *writer) writePortion(p []byte) error {
	l := w.link
	offset := w.sent.Add(uint64(len(p))) - uint64(len(p))
	if l.stripes.carry(w.lane) {
		// The link's own connection goes on with heartbeats.
		return l.stripes.write(offset, p)
	}
	defer l.watch.wrote.Store(true)
	if w.lane == transport.Data && l.agreed().stripes {
		defer l.stripes.judgeWrite(time.Now())
	}
	return l.conn.Write(w.lane, p)
}

// noteMovement tells the budget that the far end reads. Heartbeats may pass while the data lane is stuck, and then do not count.
func (w *writer) noteMovement() {
	if w.lane == transport.Data || w.link.Backlog() == 0 {
		w.link.memory.Unsent.Moved()
	}
}
