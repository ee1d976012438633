package link

import "github.com/ramify-mq/ramify/internal/wire"

// Sender is the sending side of a link.
type Sender interface{ Send(wire.Frame) }

// PutGate sends a channel's puts in order, each when there is credit for it, and matches receipts to them.
// T is what the caller needs to know again when a receipt comes. A gate lasts as long as its channel,
// and is not safe to share.
type PutGate[T any] struct {
	parent  Sender
	channel wire.Channel
	lastTag uint64
	// waiting is unsent puts. The first is Granted and has no grant yet.
	waiting    []*wire.Put
	unanswered map[uint64]gated[T]
	// free is the part of wire.FreePutBytes that no put uses.
	free int
}

type gated[T any] struct {
	owner    T
	freeCost int
}

// NewPutGate makes the gate of an open channel.
func NewPutGate[T any](parent Sender, channel wire.Channel) *PutGate[T] {
	return &PutGate[T]{parent: parent, channel: channel, free: wire.FreePutBytes}
}

// Put takes a put, and fills in its channel, tag and kind of credit.
func (g *PutGate[T]) Put(put wire.Put, owner T) {
	g.lastTag++
	put.Channel, put.Tag = g.channel, g.lastTag
	put.Granted = put.Cost() > g.free
	entry := gated[T]{owner: owner}
	if put.Granted {
		g.parent.Send(&wire.Ask{Channel: g.channel, Cost: put.Cost()})
	} else {
		entry.freeCost = put.Cost()
		g.free -= entry.freeCost
	}
	if g.unanswered == nil {
		g.unanswered = map[uint64]gated[T]{}
	}
	g.unanswered[put.Tag] = entry
	if put.Granted || len(g.waiting) > 0 {
		g.waiting = append(g.waiting, &put)
	} else {
		g.parent.Send(&put)
	}
}

// Grant sends the put that asked first, and those behind it that need no grant.
func (g *PutGate[T]) Grant() {
	for first := true; len(g.waiting) > 0 && (first || !g.waiting[0].Granted); first = false {
		g.parent.Send(g.waiting[0])
		g.waiting[0], g.waiting = nil, g.waiting[1:]
	}
}

// Receipt returns the owner of the put that a receipt answers.
func (g *PutGate[T]) Receipt(r *wire.Receipt) (owner T, ok bool) {
	entry, ok := g.unanswered[r.Tag]
	delete(g.unanswered, r.Tag)
	g.free += entry.freeCost
	return entry.owner, ok
}

// Unanswered yields the owners of the puts that have no receipt, in no order.
func (g *PutGate[T]) Unanswered(yield func(T) bool) {
	for _, entry := range g.unanswered {
		if !yield(entry.owner) {
			return
		}
	}
}

// Idle reports whether every put has had its receipt.
func (g *PutGate[T]) Idle() bool { return len(g.unanswered) == 0 }
