package link

import (
	"context"
	"crypto/rand"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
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
	// maxWidened bounds the links of one server that have sides.
	maxWidened = 128
)

var errNoSuchLink = model.Errorf(model.CodeNotFound, "no link here has that ticket, or has room for another connection")

// widening finds out that a link is starved by lost packets, and gets it sides. That happens once in a link's life.
type widening struct {
	// dial is nil at the parent. At the child it makes a side with a ticket.
	dial func(ctx context.Context, ticket string) (*Link, error)
	// done is set once the parent has given the ticket, or the child has used it.
	done atomic.Bool

	// The rest belongs to the data lane's goroutine. The lane has waited since the connection had lost so many packets.
	asked     bool
	waited    time.Duration
	lost      uint64
	lastWrite time.Time
}

// judgeWrite follows each write that may have blocked on the link's own data lane.
func (s *stripes) judgeWrite(began time.Time) {
	w := &s.widening
	conn, ok := s.link.conn.(transport.Measurer)
	if !ok || w.asked || s.main != nil || !w.starved(conn.Path(), began, time.Now()) {
		return
	}
	w.asked = true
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
	case !s.link.agreed().stripes || s.main != nil:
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
	if s.widening.done.Swap(true) {
		return
	}
	if ticket, ok := s.link.pool.tickets.issue(s.link); ok {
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

// tickets has the links that sides may join. A ticket is a secret of the link's two ends, and stands in for its token.
type tickets struct {
	mu       sync.Mutex
	links    map[string]*Link
	ticketOf map[*Link]string
}

func (ts *tickets) issue(l *Link) (ticket string, ok bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if len(ts.links) >= maxWidened || l.hasEnded() {
		return "", false
	}
	if ts.links == nil {
		ts.links, ts.ticketOf = map[string]*Link{}, map[*Link]string{}
	}
	ticket = rand.Text()
	ts.links[ticket], ts.ticketOf[l] = l, ticket
	return ticket, true
}

func (ts *tickets) withdraw(l *Link) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	delete(ts.links, ts.ticketOf[l])
	delete(ts.ticketOf, l)
}

// join makes an accepted link a side of the one that has the ticket.
func (ts *tickets) join(l *Link, ticket string) error {
	ts.mu.Lock()
	main := ts.links[ticket]
	ts.mu.Unlock()
	if main == nil || !main.stripes.adopt(l) {
		return errNoSuchLink
	}
	l.stripes.change(func() { l.stripes.main = main })
	return nil
}

// onlyStripes is the handler of a side.
func onlyStripes(*Link, wire.Frame) error { return wire.ErrMalformed }
