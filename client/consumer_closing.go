package client

import (
	"cmp"
	"context"
	"slices"
)

// Close gives back, at no cost, all that is not settled, and waits until the consumer's verdicts are committed.
// If that takes more than 10 s it returns ErrOutcomeUnknown. It ends Messages and Run, and cancels handlers without
// waiting for them: to let them finish, Pause first, and close when they have.
func (s *Consumer) Close() error { return s.attachment.closeUser(s.beginClosing, closePatience) }

func (s *Consumer) closing() bool { return s.closed != nil }

func (s *Consumer) stop(closed awaitClose) {
	s.closed = closed
	s.dropHoldings()
	for _, g := range s.groups {
		g.touch()
	}
}

func (s *Consumer) beginClosing() awaitClose {
	if !s.closing() {
		seq := s.attachment.reporter.sentSeq + 1
		s.stop(awaitClose(func(ctx context.Context) error { return s.finishClosing(ctx, seq) }).shared())
		s.attachment.reportNow()
	}
	return s.closed
}

func (s *Consumer) finishClosing(ctx context.Context, seq uint64) (err error) {
	a := s.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	// Without a path, the broker gives the messages to others by itself, and only verdicts are worth a wait.
	if s.err == nil && (a.live || s.unconfirmed()) {
		a.await(ctx, seq)
	}
	if s.unconfirmed() {
		err = unknown(nil, "some acks to %s were not confirmed, and their messages may come again: %v", a.name, inPlainWords(cmp.Or(s.err, ctx.Err())))
	}
	s.abandonGroups()
	a.leave()
	return err
}

func (s *Consumer) unconfirmed() bool {
	return slices.ContainsFunc(s.groups, func(g *consumerGroup) bool { return g.verdicts.unconfirmed() })
}

func (s *Consumer) abandonGroups() {
	for _, g := range s.groups {
		s.attachment.abandon(g.id)
	}
}

func (s *Consumer) fail(reason error) {
	s.err = reason
	s.dropHoldings()
}

func (s *Consumer) dropHoldings() {
	for _, g := range s.groups {
		g.dropHoldings()
	}
	s.holdings.unread = nil
	s.stopWatchingAcks()
	s.arrived.Broadcast()
}

func (s *Consumer) ended() error {
	if s.closing() {
		return ErrClosed
	}
	return s.err
}
