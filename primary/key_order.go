package primary

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/ramify-mq/ramify/internal/heap"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// lookAhead bounds the memory of key order. When so many of an app's unsettled messages have a known key, no further batch is read.
const lookAhead = 100_000

// none stands where there is no offset.
const none = ^uint64(0)

// Keys are told apart by a hash. Two that collide are ordered as one, which breaks no promise of order.
var keySeed = maphash.MakeSeed()

// keyOrder lets only the first unsettled message of each key go. It links the messages of each key into a list.
// None of this is in the replicated state: each primary reads the keys from the log again.
type keyOrder struct {
	state *replica.App
	// unread has the messages whose keys are not known yet.
	unread offsets.Set
	// blocked has the messages that may not go: those behind another of their key, and those whose keys are not known yet.
	blocked offsets.Set
	// aside has the messages that have been redriven or have come due, and places has them by their place. They join unread
	// only when all before that place have been read, so that every primary finds the same order.
	// places may still name messages that have left aside.
	aside  offsets.Set
	places heap.Heap[place]
	// linked has the same offsets as links.
	linked offsets.Set
	links  map[uint64]keyLink
	// last has the newest message of each key.
	last   map[uint64]uint64
	reader reader
}

// keyLink is a message's place among the unsettled ones of its key.
type keyLink struct{ key, before, after uint64 }

// place is where some messages come among their keys: just before the offset behind. Those with the same are in the order
// of the operations that brought them, and then of their due times.
type place struct {
	behind, operation uint64
	due               int64
	messages          wire.Range
}

func (p place) Before(other place) bool {
	return cmp.Or(cmp.Compare(p.behind, other.behind), cmp.Compare(p.operation, other.operation), cmp.Compare(p.due, other.due),
		cmp.Compare(p.messages.First, other.messages.First)) < 0
}

func (place) SetPlace(int) {}

func newKeyOrder(state *replica.App) *keyOrder {
	o := &keyOrder{state: state, links: map[uint64]keyLink{}, last: map[uint64]uint64{}}
	o.unread.CopyFrom(state.Unsettled())
	o.blocked.CopyFrom(state.Unsettled())
	return o
}

func (o *keyOrder) add(messages wire.Ranges) {
	messages = messages.Subtract(o.linked.Among(messages))
	o.unread.Add(messages)
	o.blocked.Add(messages)
}

// setAside moves those of some unread messages that have a place of their own to it.
func (o *keyOrder) setAside(messages wire.Ranges) {
	for run := range o.state.Retries(messages) {
		if run.Value.Behind == 0 {
			continue
		}
		unread := o.unread.Take(wire.Ranges{run.Range})
		o.aside.Add(unread)
		for part := range o.state.Restarted().Runs(unread) {
			o.places.Push(place{run.Value.Behind, run.Value.Return, part.Value, part.Range})
		}
	}
}

// anyUnread reports whether there is a key to read. It first moves to unread the messages whose place has been reached.
func (o *keyOrder) anyUnread() bool {
	for len(o.places) > 0 && (o.unread.Empty() || o.unread.Min() >= o.places[0].behind) {
		reached := o.places.Remove(0)
		for run := range o.state.Retries(wire.Ranges{reached.messages}) {
			// One that has died and been redriven since has a later place.
			if run.Value.Behind == reached.behind && run.Value.Return == reached.operation {
				o.unread.Add(o.aside.Take(wire.Ranges{run.Range}))
			}
		}
	}
	return !o.unread.Empty()
}

// link puts a message behind the others of its key, and reports whether there are none.
func (o *keyOrder) link(offset, key uint64) (first bool) {
	before, found := o.last[key]
	if found {
		link := o.links[before]
		link.after = offset
		o.links[before] = link
	} else {
		before = none
	}
	o.links[offset] = keyLink{key, before, none}
	o.last[key] = offset
	return !found
}

// firstOfKey returns the oldest unsettled message that has the same key as this one.
func (o *keyOrder) firstOfKey(offset uint64) uint64 {
	for link, linked := o.links[offset]; linked && link.before != none; link, linked = o.links[offset] {
		offset = link.before
	}
	return offset
}

// remove takes messages out from anywhere in their keys' order, and returns those that it has unblocked.
func (o *keyOrder) remove(gone wire.Ranges) wire.Ranges {
	o.unread.Remove(gone)
	o.blocked.Remove(gone)
	o.aside.Remove(gone)
	if o.aside.Empty() {
		o.places = nil
	}
	var firsts []uint64
	for offset := range o.linked.Take(gone).Offsets {
		link := o.links[offset]
		delete(o.links, offset)
		if before, ok := o.links[link.before]; ok {
			before.after = link.after
			o.links[link.before] = before
		}
		after, ok := o.links[link.after]
		switch {
		case ok:
			after.before = link.before
			o.links[link.after] = after
			if link.before == none {
				firsts = append(firsts, link.after)
			}
		case link.before == none:
			delete(o.last, link.key)
		default:
			o.last[link.key] = link.before
		}
	}
	slices.Sort(firsts)
	return o.blocked.Take(wire.RangesOf(firsts...))
}

// readMore reads keys as far as the budget goes, and assigns the messages that turn out not to be blocked.
// It does nothing for an app without consumers.
func (o *keyOrder) readMore(p *pool) {
	if len(p.routes.list) == 0 {
		return
	}
	q := p.queue
	o.reader.resume(&q.partition.batches)
	for batches := 0; o.anyUnread() && len(o.links) < lookAhead; batches++ {
		if batches > 0 && q.Budget().Spent() {
			q.revisit()
			return
		}
		batch := q.state.BatchAt(o.unread.Min())
		opened := q.partition.batches.open(batch, q.Budget())
		if opened == nil {
			q.reads.request(&o.reader, batch.Offset, q.batchesOf(&o.unread, &o.aside))
			return
		}
		unread := o.unread.Take(wire.Ranges{o.inOrder(batch.Offsets())})
		var m wire.Message
		var free, linked wire.Ranges
		for offset, encoded := range opened.Parcel.Messages(unread) {
			m.Decode(encoded)
			if len(m.Key) > 0 {
				linked = linked.Add(offset)
			}
			if len(m.Key) == 0 || o.link(offset, maphash.Bytes(keySeed, m.Key)) {
				free = free.Add(offset)
			}
		}
		o.linked.Add(linked)
		o.blocked.Remove(free)
		p.routes.assignLate(p.waiting.Among(free))
		q.Budget().Spend(work.Microsecond + work.Items(3*unread.Len()))
	}
}

// inOrder cuts a batch short at the place of the next messages that are aside. That place can be in the middle of a pack.
func (o *keyOrder) inOrder(batch wire.Range) wire.Range {
	if len(o.places) > 0 {
		batch.End = min(batch.End, o.places[0].behind)
	}
	return batch
}
