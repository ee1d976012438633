package driver

import "github.com/ramify-mq/ramify/internal/wire"

// This file moves a subscriber of a stream between feeds: to the shared one at the head, and off it when it is too slow.

// share moves a subscriber that has read all of its own feed to the shared one. If there is none, its own becomes that.
func (s *streamSubscriber[E]) share(f *streamFeed[E], at *streamPlace[E]) {
	a := f.owner.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if at != f.end || s.at.Load() != at {
		return
	}
	f.mayShare.Store(false)
	switch shared := f.owner.shared[f.kind]; {
	case !f.core.Following() || shared == f:
	case shared == nil || !shared.core.Following():
		f.owner.shared[f.kind] = f
	case len(f.subscribers) == 1 && shared.core.Cursor() == f.core.Cursor():
		shared.add(s)
		f.remove(s)
		s.lapses = shared.lapses.Load()
		// It is the fastest there now, and the others may have stalled with no credit left.
		shared.core.Applied(*shared.end.mark)
	}
}

// park takes a subscriber that is too far behind off its feed, and frees what waits for it. It keeps the first of those entries,
// so that it gets on however large they are. The attachment's mutex is held.
func (s *streamSubscriber[E]) park() {
	if s.closed.Load() || s.parked.Swap(true) {
		return
	}
	s.cutList(true)
	f := s.feed.Load()
	f.remove(s)
	f.wakeAll()
}

// cutList ends the subscriber's list at its place, or one entry later, and gives the memory of the rest back.
func (s *streamSubscriber[E]) cutList(keepFirst bool) {
	for {
		at := s.at.Load()
		cut, rest := &streamPlace[E]{mark: at.mark, parked: true}, at.next.Load()
		if rest != nil && keepFirst {
			first := *rest
			first.after = &streamPlace[E]{mark: rest.after.mark, parked: true}
			cut.next.Store(&first)
			rest = rest.after.next.Load()
		}
		if !s.at.CompareAndSwap(at, cut) {
			continue
		}
		for ; rest != nil && s.options.Account != nil; rest = rest.after.next.Load() {
			s.options.Account.Drop(rest.memory())
		}
		return
	}
}

// unpark gives the subscriber a feed of its own, from its place on.
func (s *streamSubscriber[E]) unpark(at *streamPlace[E]) error {
	a := s.attachment()
	a.mu.Lock()
	defer a.mu.Unlock()
	if s.closed.Load() {
		return nil
	}
	if _, err := s.openFeed(s.feed.Load().owner, wire.StartAt, at.mark.Cursor); err != nil {
		return err
	}
	s.parked.Store(false)
	return nil
}
