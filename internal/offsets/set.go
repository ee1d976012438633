// Package offsets keeps large sets of a queue's offsets ([Set]), and values for them ([Map]). Offsets go in and come out as ranges,
// which is how they travel. A set is a compressed bitmap, so that one with many holes stays small and quick.
package offsets

import (
	"bytes"
	"math"
	"sort"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Everything is the range of all offsets.
var Everything = wire.Range{End: math.MaxUint64}

// Below is the offsets before end.
func Below(end uint64) wire.Ranges { return wire.Ranges{}.Append(wire.Range{End: end}) }

// From is the offsets from first on.
func From(first uint64) wire.Range { return wire.Range{First: first, End: math.MaxUint64} }

// shortRange is the length up to which it is cheaper to add or remove one offset at a time than a whole range.
const shortRange = 32

// longRun is the length at which collect stops walking a run, and searches for its end.
const longRun = 256

// containerOffsets is how many consecutive offsets a Roaring bitmap keeps in one container.
const containerOffsets = 1 << 16

// Set is a set of offsets. The zero value is empty. Only CopyFrom may copy it.
type Set struct {
	bits roaring64.Bitmap
	// shared says that another set may be reading the bitmap's memory.
	shared bool
}

// own gives the set a bitmap of its own, if it shares one. It must come before any change in place.
func (s *Set) own() {
	if s.shared {
		s.bits, s.shared = *s.bits.Clone(), false
		s.bits.RunOptimize()
	}
}

// Add puts offsets in.
func (s *Set) Add(offsets wire.Ranges) {
	if len(offsets) == 0 {
		return
	}
	s.own()
	for _, r := range offsets {
		if r.Len() > shortRange {
			s.bits.AddRange(r.First, r.End)
			continue
		}
		for offset := r.First; offset < r.End; offset++ {
			s.bits.Add(offset)
		}
	}
	// A container that was filled little by little takes 8 KiB until it is made a run.
	if last := offsets[len(offsets)-1]; last.First/containerOffsets != last.End/containerOffsets {
		s.bits.RunOptimize()
	}
}

// Remove takes offsets out, if they are in.
func (s *Set) Remove(offsets wire.Ranges) {
	if len(offsets) == 0 || s.Empty() {
		return
	}
	s.own()
	for _, r := range offsets {
		if r.Len() > shortRange {
			s.bits.RemoveRange(r.First, r.End)
			continue
		}
		for offset := r.First; offset < r.End; offset++ {
			s.bits.Remove(offset)
		}
	}
}

// Take removes those of the offsets that are in, and returns them.
func (s *Set) Take(offsets wire.Ranges) wire.Ranges {
	taken := s.Among(offsets)
	s.Remove(taken)
	return taken
}

// Clear empties the set.
func (s *Set) Clear() { *s = Set{} }

// CopyFrom makes the set equal to another. The two share their memory until one changes, and may then go to different goroutines.
func (s *Set) CopyFrom(other *Set) {
	other.shared = true
	*s = *other
}

// AddAll puts in every offset of another set.
// The union in place is not used, since it adds runs one offset at a time.
func (s *Set) AddAll(other *Set) { *s = Set{bits: *roaring64.Or(&s.bits, &other.bits)} }

// TakeAll removes every offset that another set has, and counts those.
func (s *Set) TakeAll(other *Set) int {
	before := s.Len()
	s.own()
	s.bits.AndNot(&other.bits)
	return before - s.Len()
}

// Empty reports whether there is no offset.
func (s *Set) Empty() bool { return s.bits.IsEmpty() }

// Len is the number of offsets.
func (s *Set) Len() int { return int(s.bits.GetCardinality()) }

// Has reports whether an offset is in.
func (s *Set) Has(offset uint64) bool { return s.bits.Contains(offset) }

// HasAll reports whether every offset of another set is in.
func (s *Set) HasAll(other *Set) bool { return int(s.bits.AndCardinality(&other.bits)) == other.Len() }

// FirstOutside returns the lowest offset that a subset lacks, if there is any.
func (s *Set) FirstOutside(subset *Set) (offset uint64, found bool) {
	if s.Len() == subset.Len() {
		return 0, false
	}
	first := s.Min()
	if !subset.Has(first) {
		return first, true
	}
	differBy := func(i int) bool { return s.bits.Rank(first+uint64(i)) > subset.bits.Rank(first+uint64(i)) }
	return first + uint64(sort.Search(int(s.Max()-first), differBy)), true
}

// Min is the lowest offset. The set must not be empty.
func (s *Set) Min() uint64 { return s.bits.Minimum() }

// Max is the highest offset. The set must not be empty.
func (s *Set) Max() uint64 { return s.bits.Maximum() }

// Among returns those of the offsets that are in.
func (s *Set) Among(offsets wire.Ranges) (found wire.Ranges) {
	if s.Empty() {
		return nil
	}
	if len(offsets) == 1 && offsets[0].Len() == 1 {
		if s.Has(offsets[0].First) {
			return found.Append(offsets[0])
		}
		return nil
	}
	it := s.bits.Iterator()
	for len(offsets) > 0 && it.HasNext() {
		// Either side may have far more runs than the other.
		if next := it.PeekNext(); next >= offsets[0].End {
			offsets = offsets[sort.Search(len(offsets), func(i int) bool { return offsets[i].End > next }):]
			continue
		}
		found = s.collect(found, it, math.MaxInt, offsets[0])
		offsets = offsets[1:]
	}
	return found
}

// Count is the number of offsets within a range that is not empty.
func (s *Set) Count(within wire.Range) int {
	count := s.bits.Rank(within.End - 1)
	if within.First > 0 {
		count -= s.bits.Rank(within.First - 1)
	}
	return int(count)
}

// First returns the lowest offsets that lie within a range, at most limit of them.
func (s *Set) First(limit int, within wire.Range) wire.Ranges {
	if s.Empty() {
		return nil
	}
	return s.collect(nil, s.bits.Iterator(), limit, within)
}

// Next returns the lowest offset at or after one, if there is any.
func (s *Set) Next(from uint64) (offset uint64, found bool) {
	if s.Empty() || s.Max() < from {
		return 0, false
	}
	if first := s.Min(); first >= from {
		return first, true
	}
	it := s.bits.Iterator()
	it.AdvanceIfNeeded(from)
	return it.PeekNext(), true
}

// NextOf is Next for the union of some sets.
func NextOf(from uint64, sets ...*Set) (offset uint64, found bool) {
	for _, s := range sets {
		if next, has := s.Next(from); has && (!found || next < offset) {
			offset, found = next, true
		}
	}
	return offset, found
}

// collect appends to found the iterator's offsets within a range, at most limit of them.
func (s *Set) collect(found wire.Ranges, it roaring64.IntPeekable64, limit int, within wire.Range) wire.Ranges {
	for it.AdvanceIfNeeded(within.First); limit > 0 && it.HasNext() && it.PeekNext() < within.End; {
		found = found.Add(it.Next())
		limit--
		if run := &found[len(found)-1]; run.Len() == longRun {
			further := s.runFrom(run.End, min(uint64(limit), within.End-run.End))
			run.End += further
			limit -= int(further)
			it.AdvanceIfNeeded(run.End)
		}
	}
	return found
}

// runFrom counts the consecutive offsets from first, which is not 0, up to a limit.
func (s *Set) runFrom(first, limit uint64) uint64 {
	before := s.bits.Rank(first - 1)
	limit = min(limit, s.bits.GetCardinality()-before)
	brokenBy := func(i int) bool { return s.bits.Rank(first+uint64(i))-before != uint64(i)+1 }
	if limit == 0 || !brokenBy(int(limit-1)) {
		return limit
	}
	return uint64(sort.Search(int(limit), brokenBy))
}

// EndOfRun returns the first offset at or after one that is not in.
func (s *Set) EndOfRun(from uint64) uint64 {
	if !s.Has(from) {
		return from
	}
	return from + 1 + s.runFrom(from+1, math.MaxUint64)
}

// All returns every offset.
func (s *Set) All() wire.Ranges { return s.First(math.MaxInt, Everything) }

// Encode writes the set in the portable format of Roaring bitmaps or, if it is empty, as no bytes.
func (s *Set) Encode(e *wire.Encoder) {
	if s.Empty() {
		e.Sized(nil)
		return
	}
	s.own()
	s.bits.RunOptimize()
	encoded, err := s.bits.ToPortableBytes()
	if err != nil {
		panic(err) // It writes to memory.
	}
	e.Sized(encoded)
}

// Decode reads what Encode wrote.
func (s *Set) Decode(d *wire.Decoder) {
	s.Clear()
	if encoded := d.Sized(); len(encoded) > 0 {
		_, err := s.bits.ReadPortableFrom(bytes.NewReader(encoded))
		d.Require(err == nil && s.bits.Validate() == nil)
	}
}
