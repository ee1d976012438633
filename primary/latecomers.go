package primary

import (
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// latecomers has messages that have joined a pool long after they were stored, by coming due, being redriven or dying, and that
// some selector has forgotten or never seen. To take that selector back would make it read everything since, and hold up newer messages.
// So each is tested by itself, and only then waits in its pool.
type latecomers struct {
	untested offsets.Set
	reader   reader
}

// admit makes messages that have become members of the pool wait in it, now or after their test.
func (l *latecomers) admit(p *pool, messages wire.Ranges) {
	unknown := p.routes.unknownAmong(messages)
	recent := messages.Subtract(unknown)
	p.withdraw(unknown)
	l.untested.Add(unknown)
	p.waiting.Add(recent)
	p.routes.assignLate(recent)
}

// testMore tests the messages as far as the budget goes, and their batches are in memory.
func (l *latecomers) testMore(p *pool) {
	q := p.queue
	l.reader.resume(&q.partition.batches)
	for tests := 0; !l.untested.Empty(); tests++ {
		if tests > 0 && q.Budget().Spent() {
			q.revisit()
			return
		}
		offset := l.untested.Min()
		opened := q.partition.batches.open(q.state.BatchAt(offset), q.Budget())
		if opened == nil {
			q.reads.request(&l.reader, offset, q.batchesOf(&l.untested))
			return
		}
		message := l.untested.Take(wire.RangesOf(offset))
		for _, encoded := range opened.Parcel.Messages(message) {
			p.routes.testLate(offset, encoded)
		}
		p.waiting.Add(message)
		p.routes.assignLate(message)
	}
}

// unknownAmong returns those of some new members that cannot be assigned, because a selector may not know them. It may have forgotten them.
// Or it has been taken back, perhaps for another pool, and has yet to reach them again, although this table has passed them.
func (t *routeTable) unknownAmong(messages wire.Ranges) wire.Ranges {
	known := wire.Range{End: t.assigned}
	for _, r := range t.list {
		if r.selector == nil {
			continue
		}
		known.First = max(known.First, r.selector.first)
		if r.serving() {
			known.End = min(known.End, r.selector.cursor())
		}
	}
	// assignMore waits for the selectors, so it is right about all that it has yet to pass.
	ahead := offsets.From(max(known.First, t.assigned))
	return messages.Subtract(wire.Ranges{}.Append(known).Append(ahead))
}

// testLate tells the routes' selectors of one message that they have forgotten, or never seen.
func (t *routeTable) testLate(offset uint64, encoded []byte) {
	var m wire.Message
	m.Decode(encoded)
	for _, r := range t.list {
		if s := r.selector; s != nil && (offset < s.first || offset >= s.cursor()) {
			t.queue.Budget().Spend(work.Microsecond + work.Units(len(encoded)-len(m.Body)))
			if s.filter.Match(&m) {
				s.matches.Add(wire.RangesOf(offset))
			}
		}
	}
}
