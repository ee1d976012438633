package redis

import (
	"bufio"
	"context"
	"io"
	"sync"
	"sync/atomic"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/server/door"
)

const (
	gatherBytes = 64 << 10
	// pieceCost is charged for each piece beside its bytes.
	pieceCost = 64
	// safeBytes may wait for a connection however tight memory is, as replies do while their receipts are on the way.
	safeBytes = 1 << 20
	// keptPieces is the longest list that a connection keeps for reuse.
	keptPieces = 256
)

// gatherers are held only while writing, so an idle connection has none.
var gatherers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, gatherBytes) }}

// outbox is what waits to be written to one connection, in order. Adding to it never blocks.
type outbox struct {
	limit   int
	account *budget.Account
	// all counts the bytes of all the door's outboxes.
	all *atomic.Int64
	// overflow cuts the connection off, without blocking.
	overflow func()
	wake     chan struct{}

	mu     sync.Mutex
	pieces []piece
	// While holding, pieces go to held: the reply to a SUBSCRIBE, and all after it, wait for the primary.
	held    []piece
	holding bool
	// writing is what the writer has taken, and has yet to say that it has written. Only the writer changes its elements.
	writing []piece
	// size is the cost of the three lists.
	size  int
	ended bool
}

func (o *outbox) send(r reply) { o.add(piece{bytes: r}) }

// add appends pieces, with no other between them.
func (o *outbox) add(pieces ...piece) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.fits(0) {
		return
	}
	for _, p := range pieces {
		o.charge(p)
	}
	if o.holding {
		o.held = append(o.held, pieces...)
		return
	}
	if len(o.pieces) == 0 {
		signal(o.wake)
	}
	o.pieces = append(o.pieces, pieces...)
}

// admits reports whether anything may follow so many more bytes. If not, the connection is cut off.
func (o *outbox) admits(size int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.fits(size)
}

func (o *outbox) fits(size int) bool {
	if !o.ended && (o.size+size > o.limit || o.size > safeBytes && o.account.Behind(nil)) {
		o.dropLocked()
		o.overflow()
	}
	return !o.ended
}

// drop forgets all that waits, and takes nothing more. The connection must be closed. It reports whether anything waited.
func (o *outbox) drop() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	waited := o.size > 0
	o.dropLocked()
	return waited
}

func (o *outbox) dropLocked() {
	o.forget(o.writing)
	o.forget(o.pieces)
	o.forget(o.held)
	o.ended = true
	o.writing, o.pieces, o.held = nil, nil, nil
}

// charge counts a piece in the outbox's size, against the budget, and in the door's total.
// In the last two, shared bytes count once, for as long as any outbox has them.
func (o *outbox) charge(p piece) {
	o.size += p.cost()
	size := p.ownCost()
	o.account.Add(size)
	if o.account.Hold(p.shared) {
		size += p.shared.Size()
	}
	o.all.Add(int64(size))
}

// forget undoes charge.
func (o *outbox) forget(pieces []piece) {
	own, shared := 0, 0
	for _, p := range pieces {
		o.size -= p.cost()
		own += p.ownCost()
		if o.account.Drop(p.shared) {
			shared += p.shared.Size()
		}
	}
	o.account.Release(own)
	o.all.Add(-int64(own + shared))
}

func (o *outbox) waiting() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.size
}

func (o *outbox) hold() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.holding = true
}

func (o *outbox) isHolding() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.holding
}

func (o *outbox) release() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pieces = append(o.pieces, o.held...)
	o.held = nil
	o.holding = false
	signal(o.wake)
}

// end drops what is held, adds the last words, if any, and takes nothing more. It reports whether it was the first.
func (o *outbox) end(last reply) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.ended {
		return false
	}
	o.forget(o.held)
	o.held = nil
	o.ended = true
	if last != nil {
		p := piece{bytes: last}
		o.charge(p)
		o.pieces = append(o.pieces, p)
	}
	signal(o.wake)
	return true
}

func (o *outbox) hasEnded() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.ended
}

// writeTo writes until the outbox has ended and is empty, a write fails, or ctx ends.
// It also stops at a command that an outage has left without a reply, and then drops the rest and returns that error.
func (o *outbox) writeTo(ctx context.Context, socket io.Writer) (outage error) {
	socket = progress{socket, o.account}
	o.account.Excuse(true)
	var taken []piece
	for ended := false; !ended; {
		select {
		case <-o.wake:
		case <-ctx.Done():
			return nil
		}
		o.mu.Lock()
		taken, o.pieces = o.pieces, taken[:0]
		ended = o.ended
		o.writing = taken
		o.mu.Unlock()
		outage, err := o.write(ctx, socket, taken)
		if outage != nil {
			o.drop()
			return outage
		}
		if err != nil {
			return nil
		}
		if cap(taken) > keptPieces {
			taken = nil
		}
	}
	return nil
}

// write gathers pieces into few writes. A gatherer keeps its first error, for Flush to return.
func (o *outbox) write(ctx context.Context, socket io.Writer, pieces []piece) (outage, err error) {
	w := gatherers.Get().(*bufio.Writer)
	w.Reset(socket)
	defer gatherers.Put(w)
	defer w.Reset(nil)
	first, gathered := 0, 0
	for i, p := range pieces {
		answer, outage := p.await(ctx, w)
		if outage != nil {
			return outage, w.Flush()
		}
		_, _ = w.Write(answer)
		gathered += p.cost()
		if gathered >= gatherBytes || i == len(pieces)-1 {
			o.written(pieces[first : i+1])
			first = i + 1
			gathered = 0
		}
	}
	return nil, w.Flush()
}

// progress tells an account when the client is taking bytes. Between writes the client is not blamed for what is unsent,
// since that then waits for a receipt or for the primary.
type progress struct {
	socket  io.Writer
	account *budget.Account
}

func (p progress) Write(bytes []byte) (int, error) {
	p.account.Excuse(false)
	defer p.account.Excuse(true)
	return door.Write(p.socket.Write, p.account, bytes, budget.Small)
}

// written takes the first pieces of writing off it, unless they have been dropped.
func (o *outbox) written(pieces []piece) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.writing) > 0 {
		o.forget(pieces)
		o.writing = o.writing[len(pieces):]
	}
	clear(pieces)
	if len(o.writing) == 0 {
		o.writing = nil
	}
}
