// Package proxy is an inner hop of a queue's tree: it sums demand upward and splits deliveries downward.
// Proxies run it, and so do nodes for the queues whose primary is elsewhere.
//
// A relay lasts as long as its channel to its parent. When that breaks it closes its children's channels
// and forgets everything; they open new ones and report afresh. So it has no state to reconcile, ever.
//
// It is a part of the broker and no API for other programs.
package proxy

import (
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
)

const (
	// openPatience is how long one parent has to find the primary before the next is asked.
	openPatience = 2 * time.Second
	reopenPause  = 20 * time.Millisecond
)

// anyDomain takes all that the protocol allows. The rules of a queue's own domain are for its primary to apply.
var anyDomain = model.Domain{MaxMessageSize: wire.MaxBodyBytes}

// Uplinks is a loop's links to possible parents.
type Uplinks interface {
	// Open gives a new channel to the parent of that rank in order of preference, or false if there is none.
	// The channel's frames then go to r.
	Open(r *Relay, rank int) (routing.Peer, wire.Channel, bool)
	// Choices is the number of parents.
	Choices() int
	// Closed says that a channel has ended.
	Closed(wire.Channel)
}

// Relay is one queue at an inner hop.
type Relay struct {
	routing.Slot
	queue   model.Queue
	router  *routing.Router
	uplinks Uplinks

	// parent is nil between attempts.
	parent  routing.Peer
	channel wire.Channel
	rank    int
	// refused is set when the parent of that rank has turned the relay away once.
	refused bool
	// due is when to try again, or to give up the present attempt.
	due time.Time
	// opened is the parent's answer, and nil until the path is live.
	opened *wire.Opened
	ended  bool
	// owesStop is set from the parent's StopPuts until it is answered.
	owesStop bool

	puts   *link.PutGate[routing.Ticket]
	demand upwardDemand
	stream downwardStream
	memory throttle
}

// NewRelay makes a relay, which looks for a parent at its first flush.
func NewRelay(queue model.Queue, slot routing.Slot, uplinks Uplinks, log Log, memory *budget.Budget) *Relay {
	r := &Relay{Slot: slot, queue: queue, uplinks: uplinks, stream: downwardStream{log: log}, memory: newThrottle(memory)}
	r.demand.mostBytes = memory.Limit() / creditParts
	r.router = routing.NewRelay(r)
	return r
}

// Router has the relay's children.
func (r *Relay) Router() *routing.Router { return r.router }

// Parent is the link that the relay's channel is on, or nil.
func (r *Relay) Parent() routing.Peer { return r.parent }

// Live reports whether the whole path to the primary is open.
func (r *Relay) Live() bool { return r.opened != nil }

// Attached answers a child at once if the path is live.
func (r *Relay) Attached(c *routing.Child) {
	if r.opened != nil {
		c.Send(&wire.Opened{Channel: c.Channel(), Queue: r.opened.Queue, Hops: r.opened.Hops + 1})
	}
}

// Put passes a put up.
func (r *Relay) Put(_ time.Time, put *wire.Put, ticket routing.Ticket) error {
	// A malformed batch must cost its sender the link, and not this relay.
	if _, err := wire.CheckBatch(&anyDomain, put.Batch, put.Count); r.opened == nil || err != nil {
		ticket.Cancel()
		return wire.ErrMalformed
	}
	r.puts.Put(*put, ticket)
	return nil
}

// FromParent takes a frame of the relay's channel. An error is a breach of the protocol.
func (r *Relay) FromParent(now time.Time, frame wire.ChannelFrame) error {
	switch f := frame.(type) {
	case *wire.Opened:
		r.open(f)
		return nil
	case *wire.Closed:
		if f.Error.Code == model.CodeUnavailable {
			r.ParentLost(now, f.Error.Text)
		} else {
			r.Close(f.Error)
		}
		return nil
	}
	if r.opened == nil {
		return wire.ErrMalformed
	}
	switch f := frame.(type) {
	case *wire.Grant:
		r.puts.Grant()
	case *wire.StopPuts:
		r.owesStop = true
		r.router.StopPuts()
	case *wire.Receipt:
		if ticket, ok := r.puts.Receipt(f); ok {
			ticket.Answer(*f)
		}
	default:
		return r.receive(now, frame)
	}
	return nil
}

func (r *Relay) open(f *wire.Opened) {
	switch {
	case f.Queue.ID != r.queue.ID:
		r.Close(model.Errorf(model.CodeUnavailable, "queue %s was made anew", r.queue.Name))
	case f.Hops >= wire.MaxHops:
		r.Close(model.Errorf(model.CodeLimit, "the way to the primary of %s has more than %d hops: shorten the chain of proxies",
			r.queue.Name, wire.MaxHops))
	default:
		r.opened = f
		if r.puts == nil {
			r.puts = link.NewPutGate[routing.Ticket](r.parent, r.channel)
		}
		for _, c := range r.router.Children() {
			r.Attached(c)
		}
	}
}

// ParentLost ends a live relay. One whose children still wait looks for another parent.
func (r *Relay) ParentLost(now time.Time, reason string) {
	if r.opened != nil {
		r.Close(&model.Error{Code: model.CodeUnavailable, Text: reason})
		return
	}
	r.leaveParent()
	// A node that has just become the primary turns away all who waited on it, and is the best one to ask again.
	r.refused = !r.refused
	if !r.refused {
		r.rank++
	}
	r.due = now.Add(reopenPause)
	r.Wake()
}

// Flush reports upward what the children have said since the last call.
func (r *Relay) Flush(now time.Time) time.Time {
	var due time.Time
	if r.opened != nil {
		due = r.resume(now)
		if r.ended {
			return time.Time{}
		}
		due = routing.Sooner(due, r.throttle(now))
		r.report()
		r.answerStop()
	}
	switch {
	case len(r.router.Children()) == 0:
		r.Close(nil)
		return time.Time{}
	case r.opened == nil:
		return r.seekParent(now)
	}
	return routing.Sooner(due, r.router.Tidy(now))
}

func (r *Relay) answerStop() {
	if r.owesStop && r.router.PutsStopped() {
		r.owesStop = false
		r.parent.Send(&wire.PutsStopped{Channel: r.channel})
	}
}

func (r *Relay) seekParent(now time.Time) time.Time {
	if now.Before(r.due) {
		return r.due
	}
	if r.parent != nil && r.uplinks.Choices() < 2 {
		r.due = now.Add(openPatience)
		return r.due
	}
	if r.parent != nil {
		r.leaveParent()
		r.rank, r.refused = r.rank+1, false
	}
	parent, channel, ok := r.uplinks.Open(r, r.rank)
	if !ok {
		// When parents come back, the best is asked first.
		r.rank, r.refused = 0, false
		return now.Add(reopenPause)
	}
	r.parent, r.channel, r.due = parent, channel, now.Add(openPatience)
	parent.Send(&wire.Open{Channel: channel, Queue: r.queue.Name})
	return r.due
}

func (r *Relay) leaveParent() {
	if r.parent != nil {
		r.parent.Send(&wire.Close{Channel: r.channel})
		r.uplinks.Closed(r.channel)
		r.parent = nil
	}
}

// Close ends the relay.
func (r *Relay) Close(reason *model.Error) {
	if r.ended {
		return
	}
	r.ended = true
	r.leaveParent()
	r.router.Close(reason)
	r.memory.close()
	if r.puts != nil {
		for ticket := range r.puts.Unanswered {
			ticket.Cancel()
		}
	}
	r.Leave()
}
