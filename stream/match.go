package stream

import (
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/routing/filter"
)

// matching is the progress of testing one span against many filters, which may take several turns. Each message is read once.
type matching struct {
	// next is the first offset that is not finished.
	next uint64
	// found has each class's matches, and reached those classes in the order of their first.
	found   map[*class]wire.Ranges
	reached []*class
}

// advance goes on as far as the budget allows, and reports whether it has finished.
func (m *matching) advance(span *wire.Span, index *filter.Index[*class], budget *work.Budget) (done bool) {
	if index.Len() == 0 {
		return true
	}
	return index.MatchEach(span.Parcel.Messages(from(span.Carried, m.next)), budget, func(offset uint64, matches []*class) {
		for _, c := range matches {
			m.add(c, offset)
		}
		m.next = offset + 1
	})
}

func (m *matching) add(c *class, offset uint64) {
	if m.found == nil {
		m.found = map[*class]wire.Ranges{}
	}
	if m.found[c] == nil {
		m.reached = append(m.reached, c)
	}
	m.found[c] = m.found[c].Add(offset)
}

// of returns the messages of the span that a class wants.
func (m *matching) of(c *class, span *wire.Span) wire.Ranges {
	if c.filter.MatchesAll() {
		return span.Carried
	}
	return m.found[c]
}

// from returns the offsets that are at or after first.
func from(offsets wire.Ranges, first uint64) wire.Ranges {
	if len(offsets) == 0 || offsets[0].First >= first {
		return offsets
	}
	return offsets.Subtract(wire.Ranges{{End: first}})
}

// within returns the offsets that are in a range.
func within(offsets wire.Ranges, r wire.Range) wire.Ranges {
	offsets = from(offsets, r.First)
	if len(offsets) == 0 || offsets[len(offsets)-1].End <= r.End {
		return offsets
	}
	return offsets.Subtract(wire.Ranges{{First: r.End, End: offsets[len(offsets)-1].End}})
}
