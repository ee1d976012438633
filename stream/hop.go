// Package stream serves the subscribers of a stream or a state queue at one place in its tree. The primary and every relay
// run the same code. It does no I/O and reads no clock; one loop owns all of it.
//
// A reader is a position and a filter. One that stands at the head is following, and gets each new span as it arrives (head.go).
// Any other is behind, and is given pages from the hop's cache until it meets the head (catch_up.go, cache.go). What the cache
// lacks comes from the hop's [Source]: the log on a node (log.go), or the parent (relay.go).
//
// A hop takes all of the queue from its parent, and filters only for its own clients. So its cache can serve any filter,
// and no hop above does any work for a reader. leases.go and waits.go let a writer wait for the coherent readers.
//
// Start with [Hop.Flush]. The rules are in testdata/transcripts, as inputs and the frames that follow.
//
// It is a part of the broker and no API for other programs.
package stream

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
)

// maxArrivedBytes bounds the new spans that wait for the hop's filters. Beyond it, or if the process
// has no memory left for a second one, the head moves on without them.
const maxArrivedBytes = 16 << 20

// Source is where a hop's messages come from. It answers through the hop's methods, and never within the call.
type Source interface {
	// Confirm has the primary show that it still leads, and is answered by [Hop.Confirmed]. With lease, it also asks for the
	// right to grant leases. Only one call is unanswered at a time.
	Confirm(lease bool)
	// Load fetches the start of a range below the head, and is answered by [Hop.Loaded]. again says that the last answer was of no use.
	Load(wanted wire.Range, again bool)
}

// Hop has the readers of one queue at one place in its tree. All that it gives them is as of its head: in a state queue,
// a message is left out exactly if a later one below the head has replaced it.
type Hop struct {
	slot   routing.Slot
	router *routing.Router
	source Source
	queue  model.Queue
	cache  *cache
	now    time.Time
	closed bool

	// arrived has what the source has said and the hop has yet to act on, in order. arrivedBytes is the size of the new spans there.
	arrived      []arrival
	arrivedBytes int
	// behindGoesFirst says that those took the whole of the last turn. The readers that are behind get the next, so that they do not starve.
	behindGoesFirst bool

	channels channels
	classes  classes
	head     headScan
	behind   catchUp
	pace     pace
	confirms confirmations
	leases   leases
	waits    waits
	// traffic has the counters of the queue's domain, once a child has brought them.
	traffic *tally.Traffic
}

// arrival is one thing that the source has said.
type arrival struct {
	kind arrivalKind
	// span is new or loaded.
	span *wire.Span
	// head and floor are where the source stood. For a loaded span, head is what it is as of.
	head, floor uint64
	// first is where a load began, and leased goes with a confirmation.
	first  uint64
	leased bool
}

type arrivalKind uint8

const (
	newSpan arrivalKind = iota
	headMoved
	spanLoaded
	confirmed
)

// NewHop makes a hop for a queue's router. It starts with what the loop's caches have of the queue.
func NewHop(slot routing.Slot, router *routing.Router, source Source, caches *Caches, opened *wire.Opened) *Hop {
	h := &Hop{slot: slot, router: router, source: source, queue: opened.Queue, cache: caches.open(opened), traffic: new(tally.Traffic)}
	h.channels.byChild = map[*routing.Child]*channel{}
	h.classes.byKey = map[classKey]*class{}
	h.behind.init()
	return h
}

// Append takes the span that follows the head. If it begins beyond the head, the offsets between are a hole that readers must pull.
func (h *Hop) Append(span *wire.Span) {
	size := chunkBytes(span)
	noRoom := h.arrivedBytes > 0 && (h.arrivedBytes+size > maxArrivedBytes || h.cache.all.memory.Spent())
	if h.Idle() || noRoom {
		h.Advance(span.Covers.End, span.Floor)
		return
	}
	h.arrivedBytes += size
	h.cache.all.account.Add(size)
	h.arrive(arrival{kind: newSpan, span: span})
}

// Advance says where the source's head and floor are, without the messages.
func (h *Hop) Advance(head, floor uint64) {
	if last := len(h.arrived) - 1; last >= 0 && h.arrived[last].kind == headMoved {
		h.arrived = h.arrived[:last]
	}
	h.arrive(arrival{kind: headMoved, head: head, floor: floor})
}

// Loaded answers the Load that began at first. The span is nil if it could not be read. asOf is the head of the log that it was read from.
func (h *Hop) Loaded(first uint64, span *wire.Span, asOf uint64) {
	h.arrive(arrival{kind: spanLoaded, first: first, span: span, head: asOf})
}

// Confirmed answers Confirm. The hop must have been told of all that was stored before that call.
func (h *Hop) Confirmed(leased bool) { h.arrive(arrival{kind: confirmed, leased: leased}) }

func (h *Hop) arrive(a arrival) {
	if !h.closed {
		h.arrived = append(h.arrived, a)
		h.slot.Wake()
	}
}

// Flush serves the readers as far as the budget goes, those at the head first. It returns when to call it again, or the zero time.
func (h *Hop) Flush(now time.Time) time.Time {
	h.now = now
	if h.behindGoesFirst {
		h.catchUp()
	}
	unfinished := h.takeArrived()
	h.behindGoesFirst = !h.behindGoesFirst && h.slot.Budget().Spent()
	if h.catchUp() || unfinished {
		h.slot.Resume()
	}
	h.countCrowd()
	due := routing.Sooner(h.retryLoads(), h.loadsDue())
	due = routing.Sooner(due, h.tellProgress())
	h.sendNotices()
	h.cache.all.trim()
	return routing.Sooner(due, h.askSource())
}

// takeArrived acts on what the source has said, and reports whether the budget has left some of it.
func (h *Hop) takeArrived() (unfinished bool) {
	for first := true; len(h.arrived) > 0; first = false {
		if !first && h.slot.Budget().Spent() {
			return true
		}
		switch a := h.arrived[0]; a.kind {
		case newSpan:
			if done := h.deliverNew(a.span); !done {
				return true
			}
			h.arrivedBytes -= chunkBytes(a.span)
			h.cache.all.account.Release(chunkBytes(a.span))
		case headMoved:
			h.moveHead(a.head, a.floor)
		case spanLoaded:
			h.takeLoaded(a.first, a.span, a.head)
		case confirmed:
			if done := h.answerAsks(a.leased); !done {
				return true
			}
		}
		h.arrived[0] = arrival{}
		h.arrived = h.arrived[1:]
	}
	return false
}

// Idle reports whether the hop has no reader, and awaits no answer from its source.
func (h *Hop) Idle() bool {
	return h.classes.readers == 0 && len(h.behind.loads) == 0 && len(h.confirms.asked) == 0
}

// Close ends the hop. Its cache stays for the next.
func (h *Hop) Close() {
	h.closed = true
	h.countCrowd()
	h.cache.all.account.Release(h.arrivedBytes)
	h.arrived, h.arrivedBytes = nil, 0
	h.cache.close()
}

// Of returns the Hop that a root or a relay has. It is nil for a queue of another mode, and until the queue is open.
func Of(hop routing.Hop) *Hop {
	if host, ok := hop.(interface{ Stream() *Hop }); ok {
		return host.Stream()
	}
	return nil
}
