package link

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// maxSides is how many connections may join one link.
	maxSides = 12
	// stripeBytes is what one of them takes at a time. All later stripes wait for it, so it is little more than a starved connection sends in a round trip.
	stripeBytes = 8 << 10
)

// stripes spreads a link's data lane over sides, which are more connections to the same far end.
//
// QUIC takes each lost packet for congestion, so one connection carries little on a long path that loses packets for other reasons.
// Each side has a congestion window of its own. It is a link too, with heartbeats, and its end is the end of the main one.
// widening.go says when sides are made, and how.
type stripes struct {
	link *Link
	// main is set, before the greeting ends, if it is itself a side of that link.
	main     atomic.Pointer[Link]
	widening widening
	// joined is set once there is a side, and usable once both ends know one.
	joined, usable atomic.Bool

	// mu guards the rest. changed is nil until it is needed.
	mu      sync.Mutex
	changed *sync.Cond
	sides   []*side
	ended   bool
}

type side struct {
	link *Link
	// usable is set once both ends know the side. busy is set while it writes a stripe.
	usable, busy bool
}

func (s *stripes) isSide() bool { return s.main.Load() != nil }

// carry reports whether a lane's bytes go in stripes.
func (s *stripes) carry(lane transport.Lane) bool { return lane == transport.Data && s.usable.Load() }

// change applies an edit under the mutex, and wakes those who await one.
func (s *stripes) change(edit func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	edit()
	if s.changed != nil {
		s.changed.Broadcast()
	}
}

// await blocks until done, which it calls under the mutex. It fails if the link ends first.
func (s *stripes) await(done func() bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changed == nil {
		s.changed = sync.NewCond(&s.mu)
	}
	for !s.ended && !done() {
		s.changed.Wait()
	}
	if s.ended {
		return errClosed
	}
	return nil
}

// adopt makes a link a side, unless this one has ended or has all its sides.
func (s *stripes) adopt(l *Link) (adopted bool) {
	s.change(func() {
		adopted = !s.ended && len(s.sides) < maxSides
		if adopted {
			s.sides = append(s.sides, &side{link: l})
			s.joined.Store(true)
		}
	})
	return adopted
}

// use lets a side carry stripes.
func (s *stripes) use(l *Link) {
	s.change(func() {
		if side := s.find(l); side != nil {
			side.usable = true
			s.usable.Store(true)
		}
	})
}

func (s *stripes) find(l *Link) *side {
	if i := slices.IndexFunc(s.sides, func(side *side) bool { return side.link == l }); i >= 0 {
		return s.sides[i]
	}
	return nil
}

// write blocks until sides have taken all of p. It prefers the earliest, so that light traffic stays on one, where a loss is noticed sooner.
func (s *stripes) write(offset uint64, p []byte) error {
	for data := range slices.Chunk(p, stripeBytes) {
		var chosen *side
		err := s.await(func() bool {
			i := slices.IndexFunc(s.sides, func(side *side) bool { return side.usable && !side.busy })
			if i >= 0 {
				chosen = s.sides[i]
				chosen.busy = true
			}
			return i >= 0
		})
		if err != nil {
			return err
		}
		chosen.link.Hold(&wire.Stripe{Offset: offset, Data: bytes.Clone(data)})
		offset += uint64(len(data))
		chosen.link.WhenDrained(func() { s.change(func() { chosen.busy = false }) })
	}
	return nil
}

// take is given each Stripe frame of a side. It waits for its turn, and those behind it stay in QUIC's window meanwhile.
func (s *stripes) take(f *wire.Stripe) error {
	main := s.main.Load()
	switch {
	case main == nil:
		return wire.ErrMalformed
	case len(f.Data) == 0:
		main.stripes.use(s.link)
		return nil
	}
	received := &main.watch.lanes[transport.Data].received
	if err := main.stripes.await(func() bool { return received.Load() >= f.Offset }); err != nil {
		return err
	}
	if received.Load() != f.Offset {
		return wire.ErrMalformed
	}
	err := main.readers[transport.Data].take(f.Data)
	if err != nil {
		main.Fail(err)
	}
	return err
}

// moved follows each step of the incoming data lane, after which it may be the turn of a stripe that waits.
func (s *stripes) moved() {
	if s.joined.Load() {
		s.change(func() {})
	}
}

// end follows the link's. It ends the link's sides, or the link whose stripes may have been lost with this side.
func (s *stripes) end() {
	var sides []*side
	s.change(func() { s.ended, sides = true, s.sides })
	s.link.pool.tickets.withdraw(s.link)
	// Each Fail waits for one that is under way, so only one direction may call it directly.
	for _, side := range sides {
		side.link.Fail(s.link.err)
	}
	if main := s.main.Load(); main != nil {
		s.link.running.Go(func() { main.stripes.lose(s.link) })
	}
}

func (s *stripes) lose(l *Link) {
	var used bool
	s.change(func() { used = s.find(l) != nil && s.find(l).usable })
	if used {
		s.link.Fail(l.err)
	}
}
