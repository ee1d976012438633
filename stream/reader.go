package stream

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/routing/filter"
)

// reader is a position and a filter, on one channel.
type reader struct {
	channel *channel
	id      wire.GroupID
	// serial tells it from every other reader of the hop, and orders those that stand at one place.
	serial uint64
	// class is nil for a pull, which is a reader that ends after one page, at pullEnd or before.
	class   *class
	pullEnd uint64
	relay   bool

	stage stage
	start wire.Start
	// place does not move while the reader is following.
	place wire.Place
	// position is its index in class.following.
	position int

	subscribers int
	// credit and sent are totals of wire.Span.Cost.
	credit, sent int64
	coherence
}

// stage says what a reader waits for, and so in which of the hop's lists it is.
type stage uint8

const (
	// starting waits for the primary's confirmation.
	starting stage = iota
	following
	// The next five are behind. ready waits only for its turn, missing for a load, and scanning for its page to be filtered.
	ready
	missing
	scanning
	withoutCredit
	withoutLink
	gone
)

func (r *reader) before(other *reader) bool {
	return r.place.Next < other.place.Next || r.place.Next == other.place.Next && r.serial < other.serial
}

func (r *reader) hasCredit() bool { return r.relay || r.class == nil || r.sent < r.credit }

// class is the readers of a hop that have one filter.
type class struct {
	key     classKey
	filter  *filter.Filter
	readers int
	// following has those of them that are at the head.
	following []*reader
}

type classKey struct{ topic, expression string }

// classes has all the classes of a hop.
type classes struct {
	byKey map[classKey]*class
	// filtered has all but the one that matches every message, whose key is zero.
	filtered filter.Index[*class]

	readers, subscribers int
	lastSerial           uint64
}

// join returns the class of a new reader, or why the reader is refused.
func (cs *classes) join(queue *model.Queue, key classKey, budget *work.Budget) (*class, *model.Error) {
	c := cs.byKey[key]
	if c == nil {
		budget.Spend(5*work.Microsecond + work.Items(2*(len(key.topic)+len(key.expression))))
		compiled, err := CompileFilter(queue, key.topic, key.expression)
		if err != nil {
			return nil, model.AsError(err)
		}
		if compiled.MatchesAll() && key != (classKey{}) {
			return cs.join(queue, classKey{}, budget)
		}
		c = &class{key: key, filter: compiled}
		cs.byKey[key] = c
		if !compiled.MatchesAll() {
			cs.filtered.Add(c, compiled)
		}
	}
	c.readers++
	cs.readers++
	return c, nil
}

// CompileFilter compiles what a user has written for a subscriber of a stream or a state queue.
func CompileFilter(queue *model.Queue, topic, expression string) (*filter.Filter, error) {
	compiled, err := filter.Compile(topic, expression)
	if err != nil || queue.Domain.Mode != model.State {
		return compiled, err
	}
	switch name, found := compiled.BeyondTopicAndKey(); {
	case name == "key" || name == "topic":
		return nil, model.Errorf(model.CodeBadFilter, "%s is a state queue, so a filter may use only $topic and $key, and %s is a property: write $%[2]s", queue.Name, name)
	case found:
		return nil, model.Errorf(model.CodeBadFilter, "%s is a state queue, so a filter may use only $topic and $key, and not %.100s: "+
			"an entry could otherwise change so that it no longer matches, and the subscriber would keep its old value", queue.Name, name)
	}
	return compiled, nil
}

func (cs *classes) leave(c *class, budget *work.Budget) {
	cs.readers--
	c.readers--
	if c.readers == 0 {
		budget.Spend(5 * work.Microsecond)
		delete(cs.byKey, c.key)
		cs.filtered.Remove(c)
	}
}

// moveTo takes a reader out of the list of its stage, and puts it in that of another. Its place may change only between stages that have no order.
func (h *Hop) moveTo(r *reader, next stage) {
	switch r.stage {
	case following:
		list := r.class.following
		last := list[len(list)-1]
		list[r.position] = last
		last.position = r.position
		r.class.following = slices.Delete(list, len(list)-1, len(list))
		r.channel.followers--
	case ready:
		h.behind.ready.Delete(r)
	case missing:
		h.behind.missing.Delete(r)
	case withoutLink:
		r.channel.withoutLink.Delete(r)
	}
	r.stage = next
	switch next {
	case following:
		r.position = len(r.class.following)
		r.class.following = append(r.class.following, r)
		r.channel.followers++
	case ready:
		h.behind.ready.Set(r)
	case missing:
		h.behind.missing.Set(r)
	case withoutLink:
		h.awaitLink(r)
	}
}

// begin gives a reader its first place, once the hop's head is known to be the queue's.
func (h *Hop) begin(r *reader) {
	switch head := h.cache.head; {
	case r.relay || r.start == wire.StartNow:
		r.place = wire.Place{Next: head}
	case r.start == wire.StartOldest:
		r.place = h.cache.oldest()
	case max(r.place.Next, r.place.Since) > head:
		h.refuse(r, model.Errorf(model.CodeInvalid, "queue %s has no offset %d yet: its next message will have %d",
			h.queue.Name, max(r.place.Next, r.place.Since), head))
		return
	}
	h.tell(r, wire.ReaderStarted)
	h.schedule(r)
}

// schedule decides what a reader that is not following waits for next.
func (h *Hop) schedule(r *reader) {
	h.moveTo(r, scanning)
	if r.class != nil && h.cache.hasDiscarded(r.place) {
		r.place = h.cache.oldest()
		h.abandonLease(r)
		h.tell(r, wire.ReaderGap)
		h.traffic.Gaps++
	}
	switch {
	case r.place.Next == h.cache.head:
		h.moveTo(r, following)
		r.wholeAt = r.sentEnd
		h.trackLease(r)
		h.tell(r, wire.ReaderFollowing)
	case !r.hasCredit():
		h.moveTo(r, withoutCredit)
	case r.channel.child.BackedUp():
		h.moveTo(r, withoutLink)
	default:
		h.moveTo(r, ready)
	}
}

// leaveBehind keeps a following reader at the head's present place. The caller must schedule it once the head has moved.
func (h *Hop) leaveBehind(r *reader) {
	h.moveTo(r, scanning)
	r.place = wire.Place{Next: h.cache.head}
	h.trackLease(r)
	h.tell(r, wire.ReaderBehind)
	h.traffic.LeftBehind++
}

// refuse ends a reader against its will. It may not hear that, so writers still wait for its lease.
func (h *Hop) refuse(r *reader, reason *model.Error) {
	h.addEvent(r.channel, wire.ReaderEvent{Reader: r.id, Kind: wire.ReaderRefused, Error: reason})
	h.abandonLease(r)
	h.remove(r)
}

// remove ends a reader, and any lease that it still has.
func (h *Hop) remove(r *reader) {
	h.moveTo(r, gone)
	if r.class == nil {
		r.channel.pulls = slices.DeleteFunc(r.channel.pulls, func(other *reader) bool { return other == r })
		return
	}
	h.leases.end(r)
	delete(r.channel.readers, r.id)
	h.classes.subscribers -= r.subscribers
	h.classes.leave(r.class, h.slot.Budget())
}
