package driver

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Multiplexer follows many filters of a broadcast in one order, for a door that passes messages on to subscribers of its own.
type Multiplexer struct {
	attachment *attachment
	receiver   Receiver

	// The attachment's mutex guards the rest.
	byFilter map[string]*sharedSubscription
	// matches is those of the frame that is being read.
	matches []Match
	closed  bool
}

// Receiver is called by the reader of the connection, one call at a time. It must not block, nor call the connection.
type Receiver interface {
	// Receive gives messages in their order, and which of them each filter matches. It may keep only the events.
	Receive(events []Event, matches []Match)
	// Lost says that the filter's subscribers may miss messages from here on.
	Lost(filter string, reason error)
}

// Match is the events that one filter matches, as ascending indexes.
type Match struct {
	Filter  string
	Indexes []int
}

// SubscriptionID names those subscribers of a Multiplexer that have one filter. It is never 0, and is not used again once they have all left.
type SubscriptionID uint64

// Multiplexer opens a broadcast queue, and makes it if it is new. It blocks until the queue's primary answers or ctx ends.
func (c *Conn) Multiplexer(ctx context.Context, queue string, receiver Receiver) (*Multiplexer, error) {
	return attach(ctx, c, queue, "", toGet, func(a *attachment) (*Multiplexer, error) {
		if a.core.Queue().Domain.Mode != model.Broadcast {
			return nil, leaf.NewError(a.name+" is not a broadcast queue", leaf.ErrRefused, leaf.ErrWrongMode)
		}
		a.multiplexers++
		return &Multiplexer{attachment: a, receiver: receiver, byFilter: map[string]*sharedSubscription{}}, nil
	})
}

// Join adds a subscriber for each filter, and blocks until the primary counts them or ctx ends. After an error none has been added.
func (r *Multiplexer) Join(ctx context.Context, filters []string) (ids []SubscriptionID, err error) {
	a := r.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := r.failure(); err != nil {
		return nil, err
	}
	var joined []*sharedSubscription
	var seq uint64
	for _, filter := range filters {
		var s *sharedSubscription
		s, err = r.subscription(filter)
		if err != nil {
			break
		}
		seq = s.core.Join()
		joined = append(joined, s)
		ids = append(ids, SubscriptionID(s.core.ID))
	}
	if err == nil && !a.await(ctx, seq) {
		err = a.notReached(ctx)
	}
	if at := slices.IndexFunc(joined, func(s *sharedSubscription) bool { return s.core.Err() != nil }); at >= 0 {
		err = joined[at].core.Err()
	}
	if err != nil {
		r.leave(joined)
		return nil, err
	}
	return ids, nil
}

// subscription returns that of a filter, and makes it if there is none.
func (r *Multiplexer) subscription(filter string) (*sharedSubscription, error) {
	if s := r.byFilter[filter]; s != nil {
		return s, nil
	}
	interest := wire.Interest{Filter: filter}
	if err := r.attachment.core.CheckRoom(interest); err != nil {
		return nil, err
	}
	s := &sharedSubscription{multiplexer: r, filter: filter}
	s.core = r.attachment.core.Subscribe(interest, s)
	s.core.EveryLoss = true
	r.byFilter[filter] = s
	return s, nil
}

// CatchUp blocks until the receiver has all that was broadcast for some filters before the call, or ctx ends.
// A receipt can overtake its message. So without this, a subscriber that joins others of its filter may get a message
// from before it came, and one that leaves may miss a message that it was counted for.
func (r *Multiplexer) CatchUp(ctx context.Context, filters []string) {
	a := r.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	var seq uint64
	for _, filter := range filters {
		if s := r.byFilter[filter]; s != nil && ctx.Err() == nil {
			seq = s.core.Touch()
		}
	}
	a.await(ctx, seq)
}

// Leave takes a subscriber off each subscription, and blocks until the primary no longer counts them or ctx ends.
func (r *Multiplexer) Leave(ctx context.Context, ids []SubscriptionID) {
	a := r.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	var left []*sharedSubscription
	for _, id := range ids {
		if s, ok := a.core.Subscriber(wire.GroupID(id)).(*sharedSubscription); ok {
			left = append(left, s)
		}
	}
	seq := r.leave(left)
	if ctx.Err() == nil {
		a.await(ctx, seq)
	}
}

// leave takes a subscriber off each subscription that has not ended, and returns the report that says so.
func (r *Multiplexer) leave(subscriptions []*sharedSubscription) (seq uint64) {
	for _, s := range subscriptions {
		if s.core.Err() != nil || s.core.Members() == 0 {
			continue
		}
		seq = s.core.Leave()
		if s.core.Members() == 0 {
			delete(r.byFilter, s.filter)
		}
	}
	r.attachment.core.Expect(seq)
	return seq
}

// Census makes one of the calls about the queue's subscribers in the whole tree. The query need not name the queue.
// The token is that of whoever asks, if the connection acts for others. Census blocks until ctx ends, or until the primary
// answers and expects no more subscribers back from a failure.
func (r *Multiplexer) Census(ctx context.Context, method, token string, query wire.CensusQuery) (wire.Census, error) {
	for {
		census, err := r.askPrimary(ctx, method, token, query)
		if err != nil || census.Wait == 0 {
			return census, err
		}
		select {
		case <-time.After(census.Wait):
		case <-ctx.Done():
			return wire.Census{}, leaf.Unreachable(ctx.Err(), "the subscribers of %s are still reconnecting", r.attachment.name)
		}
	}
}

func (r *Multiplexer) askPrimary(ctx context.Context, method, token string, query wire.CensusQuery) (census wire.Census, err error) {
	a := r.attachment
	a.mu.Lock()
	query.Queue = a.name
	query.ID = a.core.Queue().ID
	query.Partition = a.core.Queue().Partition
	err = r.failure()
	a.mu.Unlock()
	if err != nil {
		return census, err
	}
	answer, err := a.conn.Exchange(ctx, wire.Call{Method: method, Token: token, Body: wire.RecordAsBody(&query)})
	if leaf.CodeOf(err) == model.CodeVersion {
		return census, leaf.Refusal(model.CodeConflict, "subscribers cannot be counted until every node is upgraded: %v", err)
	}
	if err != nil {
		return census, err
	}
	decoder := wire.NewDecoder(answer)
	wire.DecodeRecord(decoder, &census)
	if decoder.Err() != nil {
		return wire.Census{}, Unreadable(method, decoder.Err())
	}
	return census, nil
}

// Err is why the multiplexer has ended, or nil.
func (r *Multiplexer) Err() error {
	r.attachment.mu.Lock()
	defer r.attachment.mu.Unlock()
	return r.failure()
}

func (r *Multiplexer) failure() error {
	if r.closed {
		return leaf.ErrClosed
	}
	return r.attachment.core.Err()
}

// Close takes every subscriber off. It does not block, and the receiver is not called after it.
func (r *Multiplexer) Close() error {
	a := r.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.closed {
		return nil
	}
	r.closed = true
	var seq uint64
	for _, s := range r.byFilter {
		for s.core.Members() > 0 {
			seq = s.core.Leave()
		}
	}
	clear(r.byFilter)
	a.core.Expect(seq)
	a.multiplexers--
	a.leave()
	return nil
}

// sharedSubscription is a multiplexer's subscription to one filter, and its leaf.Subscriber.
type sharedSubscription struct {
	multiplexer *Multiplexer
	filter      string
	core        *leaf.Subscription
}

// heard reports whether what comes for the subscription goes to the receiver. Messages may come after the last subscriber
// has left, and those would be heard twice if the filter has a new subscription by then.
func (s *sharedSubscription) heard() bool {
	present := s.multiplexer.byFilter[s.filter]
	return !s.multiplexer.closed && (present == nil || present == s)
}

func (s *sharedSubscription) lose(reason error) {
	if s.heard() {
		s.multiplexer.receiver.Lost(s.filter, reason)
	}
}

func (s *sharedSubscription) Gap(gap leaf.Gap) {
	if gap.Loss {
		s.lose(errors.New(gap.Reason))
	}
}

func (s *sharedSubscription) Ended(reason error) {
	if s.core.Members() > 0 {
		s.lose(reason)
		delete(s.multiplexer.byFilter, s.filter)
	}
}

// multiplex gives each of the attachment's multiplexers its share of a frame.
func (a *attachment) multiplex(d *wire.Deliver) {
	frame := decodeFrame(d, a.conn, copyEvent)
	var multiplexers []*Multiplexer
	for _, target := range d.Targets {
		s, ok := a.core.Subscriber(target.Group).(*sharedSubscription)
		if !ok || !s.heard() {
			continue
		}
		indexes := make([]int, 0, target.Offsets.Len())
		for _, r := range target.Offsets {
			first := frame.indexOf(r)
			for at := first; at < first+r.Len(); at++ {
				if gap := frame.events[at].Gap; gap != nil {
					s.lose(errors.New(gap.Reason))
				} else {
					indexes = append(indexes, at)
				}
			}
		}
		if s.multiplexer.matches == nil {
			multiplexers = append(multiplexers, s.multiplexer)
		}
		s.multiplexer.matches = append(s.multiplexer.matches, Match{Filter: s.filter, Indexes: indexes})
	}
	for _, r := range multiplexers {
		r.receiver.Receive(frame.events, r.matches)
		r.matches = nil
	}
}
