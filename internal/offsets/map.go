package offsets

import (
	"iter"
	"slices"
	"sort"

	"github.com/ramify-mq/ramify/internal/wire"
)

// pageOffsets is how many offsets one page of a Map covers, which bounds what one change moves or copies.
const pageOffsets = 1 << 10

// Map gives each offset a value, which for most is the zero value. Neighbours with equal values cost one entry.
// The zero Map is ready. Only Freeze may copy it.
type Map[V comparable] struct {
	// pages ascend, and none is empty.
	pages []*page[V]
	// freezes counts the calls of Freeze. A page from before the last is copied before it is changed.
	freezes int
}

// Run is consecutive offsets that have one value.
type Run[V comparable] struct {
	wire.Range
	Value V
}

type page[V comparable] struct {
	first uint64
	// runs ascend, do not overlap, and have no zero value. Two that touch have different values.
	runs []Run[V]
	// freezes is the map's count when the page was made.
	freezes int
}

// Freeze returns a copy that is only for reading, which another goroutine may do while the map changes.
func (m *Map[V]) Freeze() Map[V] {
	m.freezes++
	return Map[V]{pages: slices.Clone(m.pages)}
}

// Empty reports whether every offset has the zero value.
func (m *Map[V]) Empty() bool { return len(m.pages) == 0 }

func (m *Map[V]) pageFrom(offset uint64) int {
	return sort.Search(len(m.pages), func(i int) bool { return m.pages[i].first+pageOffsets > offset })
}

func (p *page[V]) runFrom(offset uint64) int {
	return sort.Search(len(p.runs), func(i int) bool { return p.runs[i].End > offset })
}

// At returns the value of an offset.
func (m *Map[V]) At(offset uint64) V {
	for run := range m.Runs(wire.Ranges{{First: offset, End: offset + 1}}) {
		return run.Value
	}
	panic("runs cover their offsets")
}

// Runs cuts the offsets into runs, including those of the zero value. The map must not change meanwhile.
func (m *Map[V]) Runs(offsets wire.Ranges) iter.Seq[Run[V]] {
	return func(yield func(Run[V]) bool) {
		for _, r := range offsets {
			for i := m.pageFrom(r.First); i < len(m.pages) && m.pages[i].first < r.End; i++ {
				p := m.pages[i]
				for _, run := range p.runs[p.runFrom(r.First):] {
					run.First, run.End = max(run.First, r.First), min(run.End, r.End)
					if run.First >= run.End {
						break
					}
					if r.First < run.First && !yield(Run[V]{Range: wire.Range{First: r.First, End: run.First}}) || !yield(run) {
						return
					}
					r.First = run.End
				}
			}
			if r.First < r.End && !yield(Run[V]{Range: r}) {
				return
			}
		}
	}
}

// Set gives some offsets a value.
func (m *Map[V]) Set(r wire.Range, value V) {
	var zero V
	for i := m.pageFrom(r.First); r.First < r.End; {
		if value == zero {
			if i == len(m.pages) || m.pages[i].first >= r.End {
				return
			}
			r.First = max(r.First, m.pages[i].first)
		} else if i == len(m.pages) || m.pages[i].first > r.First {
			m.pages = slices.Insert(m.pages, i, &page[V]{first: r.First - r.First%pageOffsets, freezes: m.freezes})
		}
		p := m.pages[i]
		if p.freezes != m.freezes {
			p = &page[V]{first: p.first, runs: slices.Clone(p.runs), freezes: m.freezes}
			m.pages[i] = p
		}
		part := wire.Range{First: r.First, End: min(r.End, p.first+pageOffsets)}
		p.set(Run[V]{part, value})
		if len(p.runs) == 0 {
			m.pages = slices.Delete(m.pages, i, i+1)
		} else {
			i++
		}
		r.First = part.End
	}
}

func (p *page[V]) set(set Run[V]) {
	var zero V
	// The runs from first up to end overlap the new one, or touch it.
	first := p.runFrom(max(set.First, 1) - 1)
	end := first
	for end < len(p.runs) && p.runs[end].First <= set.End {
		end++
	}
	replacing := make([]Run[V], 0, 3)
	add := func(run Run[V]) {
		switch last := len(replacing) - 1; {
		case run.First >= run.End || run.Value == zero:
		case last >= 0 && replacing[last].End == run.First && replacing[last].Value == run.Value:
			replacing[last].End = run.End
		default:
			replacing = append(replacing, run)
		}
	}
	if first < end {
		add(Run[V]{wire.Range{First: p.runs[first].First, End: set.First}, p.runs[first].Value})
	}
	add(set)
	if first < end {
		add(Run[V]{wire.Range{First: set.End, End: p.runs[end-1].End}, p.runs[end-1].Value})
	}
	p.runs = slices.Replace(p.runs, first, end, replacing...)
}

// Encode writes the map. The function value is also given the previous value of the page, so that it can write a difference.
//
//	map:  | count | { size | page } |
//	page: | first offset | count | { distance from the run before | length | value } |
func (m *Map[V]) Encode(e *wire.Encoder, value func(e *wire.Encoder, before, v V)) {
	wire.EncodeList(e, m.pages, func(p *page[V]) {
		var own wire.Encoder
		own.Uint(p.first)
		before := Run[V]{Range: wire.Range{End: p.first}}
		wire.EncodeList(&own, p.runs, func(run Run[V]) {
			own.Uint(run.First - before.End)
			own.Count(run.Len())
			value(&own, before.Value, run.Value)
			before = run
		})
		e.Sized(own.Bytes())
	})
}

// Decode reads what Encode wrote.
func (m *Map[V]) Decode(d *wire.Decoder, value func(d *wire.Decoder, before V) V) {
	var zero V
	var end uint64
	m.pages = wire.DecodeList(d, func() *page[V] {
		own := wire.NewDecoder(d.Sized())
		p := &page[V]{first: own.Uint(), freezes: m.freezes}
		run := Run[V]{Range: wire.Range{End: p.first}}
		p.runs = wire.DecodeList(own, func() Run[V] {
			run.First = run.End + uint64(own.UpTo(pageOffsets))
			run.End = run.First + uint64(own.UpTo(pageOffsets))
			run.Value = value(own, run.Value)
			own.Require(run.First < run.End && run.Value != zero)
			return run
		})
		d.Require(own.Err() == nil && len(p.runs) > 0 && p.first%pageOffsets == 0 && run.End <= p.first+pageOffsets)
		d.Require(end <= p.first && p.first < p.first+pageOffsets)
		end = p.first + pageOffsets
		return p
	})
}
