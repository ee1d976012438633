package link

import (
	"sync"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

// reader takes one lane's bytes. It acts on the frames that concern the link itself, and gives the others to the link's handler.
type reader struct {
	link *Link
	lane transport.Lane

	// mu guards the rest, since stripes come from other connections' goroutines.
	mu     sync.Mutex
	blocks blockReader
	frames assembler
	closed bool
}

func (r *reader) open(l *Link, lane transport.Lane, fromBelow bool) {
	r.link, r.lane = l, lane
	r.frames = assembler{fromBelow: fromBelow, charge: frameCharge{link: l}}
}

// close gives back the charge for a frame that has not arrived whole. The handler is not called afterwards.
func (r *reader) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.frames.charge.end()
}

func (r *reader) take(p []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errClosed
	}
	l := r.link
	l.watch.heard(r.lane, len(p))
	defer l.watch.handled(r.lane)
	if r.lane == transport.Data {
		defer l.stripes.moved()
	}
	if l.inBlocks(r.lane) {
		return r.blocks.take(p, l.keepsBlocks(), r.takePlain)
	}
	return r.takePlain(p)
}

func (r *reader) takePlain(p []byte) error { return r.frames.take(p, r.frameLimit(), r.act) }

func (r *reader) frameLimit() int64 {
	switch {
	case !r.link.greeted.Load() || r.link.stripes.isSide():
		return wire.MaxHelloFrame
	case r.lane == transport.Data:
		return wire.MaxDataFrame
	}
	return wire.MaxControlFrame
}

func (r *reader) act(frame wire.Frame) error {
	l := r.link
	if r.lane == transport.Control && l.agreed().rest {
		l.watch.noteArrival(frame)
	}
	switch f := frame.(type) {
	case *wire.Heartbeat, *wire.Rest, *wire.Awake:
	case *wire.Progress:
		l.watch.lanes[r.lane.Other()].sent.Store(f.Sent)
	case *wire.Widen:
		return l.stripes.widen(f)
	case *wire.Stripe:
		return l.stripes.take(f)
	case *wire.Answer:
		if answered, ok := l.calls.LoadAndDelete(f.ID); ok {
			answered.(chan *wire.Answer) <- f
		}
	default:
		return l.handle(l, frame)
	}
	return nil
}
