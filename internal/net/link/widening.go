package link

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

// A data lane is starved when, on a path of at least longPath, its writes have kept it waiting for starvedRoundTrips,
// it has lost starvedLosses packets meanwhile, and yet no queue has built up on the way, as one would in real congestion.
const (
	longPath          = 5 * time.Millisecond
	starvedRoundTrips = 6
	starvedLosses     = 2
	// A round trip that is more than 1/queueParts above the shortest shows a queue.
	queueParts = 4
)

// widening finds out that a link is starved by lost packets, and gets it sides. That happens once in a link's life.
type widening struct {
	// dial is nil at the parent. At the child it makes a side with a ticket.
	dial func(ctx context.Context, ticket string) (*Link, error)
	// done is set once the parent has given the ticket, or the child has used it.
	done atomic.Bool

	// The rest belongs to the data lane's goroutine. The lane has waited since the connection had lost so many packets.
	waited    time.Duration
	lost      uint64
	lastWrite time.Time
}

// judgeWrite follows each write that may have blocked on the link's own data lane.
func (s *stripes) judgeWrite(began time.Time) {
	w := &s.widening
	conn, ok := s.link.conn.(transport.Measurer)
	if !ok || w.done.Load() || !w.starved(conn.Path(), began, time.Now()) {
		return
	}
	// If the parent has no ticket to spare, a lane that stays starved asks again.
	w.waited = 0
	if w.dial == nil {
		s.giveTicket()
	} else {
		s.link.Send(&wire.Widen{})
	}
}

func (w *widening) starved(path transport.Path, began, ended time.Time) bool {
	// A starved lane may also pause for the far end's answers, but for less time than it waits in writes.
	w.waited -= began.Sub(w.lastWrite)
	if w.waited < 0 || path.RoundTrip > path.ShortestRoundTrip+path.ShortestRoundTrip/queueParts {
		w.waited, w.lost = 0, path.PacketsLost
	}
	w.lastWrite = ended
	w.waited += ended.Sub(began)
	// The count falls when a packet that was given up is acknowledged after all.
	return path.ShortestRoundTrip >= longPath && w.waited >= starvedRoundTrips*path.RoundTrip && path.PacketsLost >= w.lost+starvedLosses
}

// widen takes the far end's Widen frame.
func (s *stripes) widen(f *wire.Widen) error {
	switch {
	case !s.link.agreed().stripes:
		return wire.ErrMalformed
	case s.widening.dial == nil:
		s.giveTicket()
	case !s.widening.done.Swap(true):
		for range maxSides {
			s.link.running.Go(func() { s.dialSide(f.Ticket) })
		}
	}
	return nil
}

func (s *stripes) giveTicket() {
	if ticket, ok := s.link.pool.tickets.issue(s.link); ok {
		s.widening.done.Store(true)
		s.link.Send(&wire.Widen{Ticket: ticket})
	}
}

// dialSide returns when the side has ended. The link does without one that cannot be made, as when a load balancer chooses another server.
func (s *stripes) dialSide(ticket string) {
	ctx, cancel := context.WithTimeout(context.Background(), dialTimeout+greetingTimeout)
	defer cancel()
	s.link.running.Go(func() {
		select {
		case <-s.link.failed:
			cancel()
		case <-ctx.Done():
		}
	})
	l, err := s.widening.dial(ctx, ticket)
	cancel()
	if err != nil {
		return
	}
	if s.adopt(l) {
		l.Send(&wire.Stripe{})
		s.use(l)
	} else {
		l.Close()
	}
	s.link.Fail(l.Wait())
}

// onlyStripes is the handler of a side.
func onlyStripes(*Link, wire.Frame) error { return wire.ErrMalformed }
