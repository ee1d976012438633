// Package proxy is an inner hop of a queue's tree: it sums demand upward and splits deliveries downward.
// Proxies run it, and so do nodes for the queues whose primary is elsewhere.
//
// A relay lasts as long as its channel to its parent. When that breaks it closes its children's channels
// and forgets everything; they open new ones and report afresh. So it never has state to reconcile.
//
// Its rules are in testdata/transcripts, as inputs and the frames that follow. In the code, start with [Relay].
// upward.go has the reports, downward.go the deliveries, and reach.go the ranking of a proxy's parents.
//
// It is a part of the broker and no API for other programs.
package proxy

import (
	"errors"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/stream"
)

// anyDomain allows all that the protocol does. A relay checks puts against it, and leaves the rules of the real domain to the primary.
var anyDomain = model.Domain{MaxMessageSize: wire.MaxBodyBytes}

// Relay is one queue at an inner hop.
type Relay struct {
	routing.Slot
	queue  model.Queue
	router *routing.Router

	uplink uplink
	// opened is the parent's answer, and nil until the path is live.
	opened *wire.Opened
	ended  bool
	// owesStop is set from the parent's StopPuts until it is answered.
	owesStop bool

	puts   *link.PutGate[routing.Ticket]
	demand upwardDemand
	down   downwardStream
	memory throttle

	// readers takes the place of demand and down for a stream or a state queue, once the path is live.
	readers *stream.Relay
	caches  *stream.Caches
}

// NewRelay makes a relay, which looks for a parent at its first flush.
func NewRelay(queue model.Queue, slot routing.Slot, uplinks Uplinks, log Log, caches *stream.Caches, memory *budget.Budget) *Relay {
	r := &Relay{Slot: slot, queue: queue, uplink: uplink{choices: uplinks}, down: downwardStream{log: log}, caches: caches}
	r.memory = throttle{budget: memory, batchCache: memory.Account(budget.BatchCaches), sending: memory.Account(budget.Sending)}
	r.demand.mostBytes = memory.Limit() / creditParts
	r.router = routing.NewRelay(r)
	return r
}

// Router has the relay's children.
func (r *Relay) Router() *routing.Router { return r.router }

// Parent is the link that the relay's channel is on, or nil.
func (r *Relay) Parent() routing.Peer { return r.uplink.parent }

// Live reports whether the whole path to the primary is open.
func (r *Relay) Live() bool { return r.opened != nil }

// Attached answers a child at once if the path is live.
func (r *Relay) Attached(c *routing.Child) {
	if r.opened != nil {
		opened := *r.opened
		opened.Channel, opened.Hops = c.Channel(), opened.Hops+1
		c.Send(&opened)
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
		if r.readers != nil {
			return r.toReaders(now, frame)
		}
		return r.receive(now, frame)
	}
	return nil
}

func (r *Relay) toReaders(now time.Time, frame wire.ChannelFrame) error {
	err := r.readers.FromParent(now, frame)
	if refusal, ok := errors.AsType[*model.Error](err); ok {
		r.Close(refusal)
		return nil
	}
	return err
}

// Stream is the hop that serves the readers of a stream or a state queue, or nil.
func (r *Relay) Stream() *stream.Hop {
	if r.readers == nil {
		return nil
	}
	return r.readers.Hop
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
			r.puts = link.NewPutGate[routing.Ticket](r.uplink.parent, r.uplink.channel)
		}
		if r.readers == nil && f.Queue.Domain.Mode.Followed() {
			r.readers = stream.NewRelay(r.Slot, r.router, r.caches, r.down.log, r.uplink.parent, f)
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
	r.uplink.turnedAway(now)
	r.Wake()
}

// Flush reports upward what the children have said since the last call.
func (r *Relay) Flush(now time.Time) time.Time {
	var due time.Time
	if r.readers != nil {
		due = r.readers.Flush(now)
	} else if r.opened != nil {
		due = r.resume(now)
		if r.ended {
			return time.Time{}
		}
		due = routing.Sooner(due, r.throttle(now))
		r.demand.report(r.router, &r.uplink)
		r.answerStop()
	}
	switch {
	case len(r.router.Children()) == 0 && (r.readers == nil || !r.readers.Following()):
		r.Close(nil)
		return time.Time{}
	case r.opened == nil:
		return r.uplink.seek(now, r)
	}
	return routing.Sooner(due, r.router.Tidy(now))
}

func (r *Relay) answerStop() {
	if r.owesStop && r.router.PutsStopped() {
		r.owesStop = false
		r.uplink.parent.Send(&wire.PutsStopped{Channel: r.uplink.channel})
	}
}

// Close ends the relay, with its channel to its parent and those of its children.
func (r *Relay) Close(reason *model.Error) {
	if r.ended {
		return
	}
	r.ended = true
	r.uplink.close()
	r.router.Close(reason)
	r.memory.close()
	if r.readers != nil {
		r.readers.Close()
	}
	if r.puts != nil {
		for ticket := range r.puts.Unanswered {
			ticket.Cancel()
		}
	}
	r.Leave()
}
