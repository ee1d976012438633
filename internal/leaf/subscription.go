package leaf

import "github.com/ramify-mq/ramify/internal/wire"

// Gap marks a place in a broadcast at which messages may be missing.
type Gap struct {
	Reason string
	// Live says whether the path to the primary is up from here on.
	Live bool
	// Loss is false in the gap that only says that the path is live, for the first time or again.
	Loss bool
}

// Subscriber hears what happens to a Subscription. Its messages come through [Host.Broadcast].
type Subscriber interface {
	Gap(Gap)
	// Ended says that the primary has refused the subscription, or that the attachment has ended.
	Ended(reason error)
}

// Subscription is the group of some subscribers, its members, that want the same messages of a broadcast.
// It ends when the primary has confirmed that its last member has left, and messages may come until then.
type Subscription struct {
	// ID names the group in frames. It is never 0, and the attachment never uses it again.
	ID wire.GroupID
	// EveryLoss asks for a gap whenever a path is lost. Otherwise there is none if the subscription had not become live on that path.
	EveryLoss bool

	reporter   *reporter
	interest   wire.Interest
	subscriber Subscriber
	members    int
	// introducedSeq is the report that introduces the group to the present channel, and leftSeq the one in which a member last left.
	introducedSeq, leftSeq uint64
	live                   bool
	err                    error
}

// Subscribe makes a subscription, which its first member must Join at once. The caller has asked CheckRoom.
func (a *Attachment) Subscribe(interest wire.Interest, subscriber Subscriber) *Subscription {
	s := &Subscription{reporter: &a.reporter, interest: interest, subscriber: subscriber}
	s.ID = a.reporter.add(s)
	return s
}

// Subscriber is that of the subscription with an ID, or nil.
func (a *Attachment) Subscriber(id wire.GroupID) Subscriber {
	if s, ok := a.reporter.groups[id].(*Subscription); ok {
		return s.subscriber
	}
	return nil
}

func (a *Attachment) subscriptions(yield func(*Subscription) bool) {
	for _, id := range sortedIDs(nil, a.reporter.groups) {
		if s, ok := a.reporter.groups[id].(*Subscription); ok && !yield(s) {
			return
		}
	}
}

// Members counts those that have joined and not left.
func (s *Subscription) Members() int { return s.members }

// Live reports whether the primary has confirmed the subscription on the present path.
func (s *Subscription) Live() bool { return s.live }

// Err is why the subscription has failed, or nil.
func (s *Subscription) Err() error { return s.err }

// Touch has the subscription reported again, and returns that report's number for [Attachment.Expect].
// The confirmation comes behind all that the primary broadcast before it had the report.
func (s *Subscription) Touch() (seq uint64) { return s.reporter.touch(s.ID) }

// Join adds a member, and returns the report that counts it.
func (s *Subscription) Join() (seq uint64) {
	s.members++
	return s.Touch()
}

// Leave takes a member off, and returns the report that no longer counts it.
func (s *Subscription) Leave() (seq uint64) {
	s.members--
	s.leftSeq = s.Touch()
	return s.leftSeq
}

// Close ends the subscription at once, without waiting for the primary.
func (s *Subscription) Close() {
	s.members = 0
	s.Touch()
	s.reporter.abandon(s.ID)
}

func (s *Subscription) report(into *wire.Report, fresh bool) {
	switch {
	case s.members > 0:
		if fresh {
			s.introducedSeq = into.Seq
			into.Added = append(into.Added, wire.NewGroup{Group: s.ID, Interest: s.interest})
		}
		into.Demands = append(into.Demands, wire.Demand{Group: s.ID, Consumers: s.members})
	case !fresh:
		into.Removed = append(into.Removed, s.ID)
	}
}

func (s *Subscription) confirmed(seq uint64) {
	switch {
	case s.members == 0 && seq >= s.leftSeq:
		s.reporter.remove(s.ID)
	case !s.live && seq >= s.introducedSeq:
		s.live = true
		s.subscriber.Gap(Gap{Reason: "the path to the primary is live again", Live: true})
	}
}

func (s *Subscription) pathLost(reason string) {
	if s.live || s.EveryLoss {
		s.live = false
		s.subscriber.Gap(Gap{Reason: reason, Loss: true})
	}
}

func (s *Subscription) refused(refusal wire.Refusal) { s.fail(FromModel(refusal.Error)) }

func (s *Subscription) fail(reason error) {
	s.err = reason
	s.live = false
	s.subscriber.Ended(reason)
}
