package primary

import (
	"cmp"
	"hash/maphash"
	"slices"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// lookAhead is the number of an app's unsettled messages with a key beyond which no further batch is looked at.
const lookAhead = 100_000

// none is no offset.
const none = ^uint64(0)

// Keys are told apart by a hash. Two that collide are ordered as one, which breaks no promise of order.
var keySeed = maphash.MakeSeed()

// keyOrder lets only the first unsettled message of each key go. It is rebuilt from the log in each term.
type keyOrder struct {
	// unread has the messages whose keys are not known yet. They are blocked too, like all that are behind another.
	unread, blocked offsets.Set
	// redriven has those that become unread when all before them are read, so that each term finds the same order. It ascends.
	redriven []*redrive
	// linked has the offsets of links.
	linked offsets.Set
	links  map[uint64]keyLink
	// last has the newest message of each key.
	last   map[uint64]uint64
	reader reader
}

// keyLink is a message's place among the unsettled ones of its key.
type keyLink struct{ key, before, after uint64 }

// redrive is messages whose place is just before an offset.
type redrive struct {
	behind   uint64
	messages offsets.Set
}

func newKeyOrder(state *replica.App) *keyOrder {
	o := &keyOrder{links: map[uint64]keyLink{}, last: map[uint64]uint64{}}
	o.unread.CopyFrom(state.Unsettled())
	o.blocked.CopyFrom(state.Unsettled())
	return o
}

func (o *keyOrder) add(messages wire.Ranges) {
	messages = messages.Subtract(o.linked.Among(messages))
	o.unread.Add(messages)
	o.blocked.Add(messages)
}

// setAside moves those of some unread messages that have been redriven to their place.
func (o *keyOrder) setAside(state *replica.App, messages wire.Ranges) {
	for run := range state.Retries(messages) {
		behind := run.Value.Behind
		if behind == 0 {
			continue
		}
		at, found := slices.BinarySearchFunc(o.redriven, behind, func(r *redrive, behind uint64) int { return cmp.Compare(r.behind, behind) })
		if !found {
			o.redriven = slices.Insert(o.redriven, at, &redrive{behind: behind})
		}
		o.redriven[at].messages.Add(o.unread.Take(wire.Ranges{run.Range}))
	}
}

// anyUnread first takes in the redriven messages whose turn it is.
func (o *keyOrder) anyUnread() bool {
	for len(o.redriven) > 0 && (o.unread.Empty() || o.unread.Min() >= o.redriven[0].behind) {
		o.unread.AddAll(&o.redriven[0].messages)
		o.redriven = slices.Delete(o.redriven, 0, 1)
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
	o.links[offset], o.last[key] = keyLink{key, before, none}, offset
	return !found
}

// remove takes messages out from anywhere in their keys' order, and returns those that it has unblocked.
func (o *keyOrder) remove(gone wire.Ranges) wire.Ranges {
	o.unread.Remove(gone)
	o.blocked.Remove(gone)
	for _, r := range o.redriven {
		r.messages.Remove(gone)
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

// readKeys looks further ahead by a bounded step, if anybody is there to take what it finds.
func (a *app) readKeys() {
	o, q := a.order, a.queue
	if o == nil || len(a.lanes) == 0 {
		return
	}
	o.reader.resume(q.partition)
	for batches := 0; o.anyUnread() && len(o.links) < lookAhead; batches++ {
		if batches > 0 && q.Budget().Spent() {
			q.revisit()
			return
		}
		batch := q.state.BatchAt(o.unread.Min())
		opened := q.partition.open(batch, q.Budget())
		if opened == nil {
			q.load(&o.reader, batch.Offset, q.batchesOf(&o.unread))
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
		a.sortLate(a.waiting.Among(free))
		q.Budget().Spend(work.Microsecond + work.Items(3*unread.Len()))
	}
}

// inOrder ends a batch where redriven messages come between its own, as they can in a pack.
func (o *keyOrder) inOrder(batch wire.Range) wire.Range {
	if len(o.redriven) > 0 {
		batch.End = min(batch.End, o.redriven[0].behind)
	}
	return batch
}
