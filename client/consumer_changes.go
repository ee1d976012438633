package client

import (
	"context"

	"github.com/ramify-mq/ramify/internal/wire"
)

// SetPriority changes the consumer's priority, and blocks until the primary knows. If ctx ends first the change goes on,
// and the error is ErrUnreachable. What the consumer has prefetched goes back at no cost, and what the application has taken
// stays its own to settle.
func (s *Consumer) SetPriority(ctx context.Context, priority int) error {
	return s.change(ctx, func(o *ConsumerOptions) { o.Priority = priority })
}

// SetFilter changes the consumer's topic pattern and filter. If they are refused it goes on with those it had.
// It blocks as SetPriority does.
func (s *Consumer) SetFilter(ctx context.Context, topic, filter string) error {
	return s.change(ctx, func(o *ConsumerOptions) { o.Topic, o.Filter = topic, filter })
}

// SetWindow changes the consumer's Window and WindowBytes, and does not block. A smaller one takes nothing back.
func (s *Consumer) SetWindow(messages, bytes int) error {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	return s.setOptions(func(o *ConsumerOptions) { o.Window, o.WindowBytes = messages, bytes })
}

// Pause makes the consumer count as absent, so that its messages go to others, or wait. Messages and Run yield nothing meanwhile.
// It blocks, and gives back what is prefetched, as SetPriority does.
func (s *Consumer) Pause(ctx context.Context) error { return s.setPaused(ctx, true) }

// Resume ends a pause. It blocks as SetPriority does.
func (s *Consumer) Resume(ctx context.Context) error { return s.setPaused(ctx, false) }

func (s *Consumer) setPaused(ctx context.Context, paused bool) error {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	if err := s.ended(); err != nil {
		return err
	}
	s.paused = paused
	if paused {
		s.returnPrefetched()
	}
	return s.awaitAdmission(ctx)
}

func (s *Consumer) change(ctx context.Context, edit func(*ConsumerOptions)) error {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	if err := s.setOptions(edit); err != nil {
		return err
	}
	return s.awaitAdmission(ctx)
}

func (s *Consumer) setOptions(edit func(*ConsumerOptions)) error {
	before := s.options
	err := s.ended()
	edit(&s.options)
	if err == nil {
		err = s.options.complete()
	}
	if err == nil {
		err = s.attachment.checkRoomFor(s.interest(0))
	}
	if err != nil {
		s.options = before
		return err
	}
	s.followInterest()
	s.current().touch()
	s.attachment.reportNow()
	return nil
}

func (s *Consumer) interest(generation uint64) wire.Interest {
	o := &s.options
	interest := wire.Interest{App: o.App, AppFilter: o.AppFilter, Topic: o.Topic, Filter: o.Filter, Priority: int32(o.Priority),
		Dead: o.Dead, Generation: generation}
	if s.attachment.queue.Domain.Exclusive && !o.Dead {
		interest.ConsumerID = s.consumerID
	}
	return interest
}

func (s *Consumer) current() *consumerGroup { return s.groups[len(s.groups)-1] }

// followInterest moves to a new group if the options, or the domain's settings, ask for that.
func (s *Consumer) followInterest() {
	if had := s.current().interest; s.ended() == nil && had != s.interest(had.Generation) {
		s.regroup(had.Generation)
	}
}

func (s *Consumer) regroup(generation uint64) {
	if len(s.groups) > 0 {
		s.returnPrefetched()
		s.current().touch()
	}
	g := &consumerGroup{consumer: s, interest: s.interest(generation)}
	g.id, g.addedSeq = s.attachment.reporter.add(g), s.attachment.reporter.sentSeq+1
	s.groups = append(s.groups, g)
}

// awaitAdmission waits until the primary has the consumer as it is now. It follows it through any groups that are refused
// for being of a past generation. It releases the mutex meanwhile.
func (s *Consumer) awaitAdmission(ctx context.Context) error {
	a := s.attachment
	for {
		g := s.current()
		switch confirmed := a.await(ctx, g.touch()); {
		case s.ended() != nil:
			return s.ended()
		case g.refusal != nil:
			return g.refusal
		case !confirmed:
			return a.notReached(ctx)
		case !g.void:
			return nil
		}
	}
}
