package wire

import "sort"

// Range is the offsets from First up to, and without, End.
type Range struct{ First, End uint64 }

// Len is the number of offsets in r.
func (r Range) Len() int { return int(r.End - r.First) }

// Ranges is a set of offsets as ranges that ascend and do not touch.
// Only Append, Add and From change their receiver's memory, so other results may be shared.
type Ranges []Range

// MaxRangesLen bounds the offsets that one list in a frame names, and so the work that it can ask for.
const MaxRangesLen = 1 << 24

const maxOffset = 1 << 62

// Append adds r, which may not start before the last range does.
func (rs Ranges) Append(r Range) Ranges {
	if r.First >= r.End {
		return rs
	}
	if last := len(rs) - 1; last >= 0 && r.First <= rs[last].End {
		rs[last].End = max(rs[last].End, r.End)
		return rs
	}
	return append(rs, r)
}

// Add adds one offset, which may not lie before the last range.
func (rs Ranges) Add(offset uint64) Ranges { return rs.Append(Range{offset, offset + 1}) }

// RangesOf makes ranges of ascending offsets.
func RangesOf(ascending ...uint64) (rs Ranges) {
	for _, offset := range ascending {
		rs = rs.Add(offset)
	}
	return rs
}

// Len is the number of offsets.
func (rs Ranges) Len() (n int) {
	for _, r := range rs {
		n += r.Len()
	}
	return n
}

// Offsets yields each offset in order.
func (rs Ranges) Offsets(yield func(uint64) bool) {
	for _, r := range rs {
		for offset := r.First; offset < r.End; offset++ {
			if !yield(offset) {
				return
			}
		}
	}
}

// Cut returns the first n offsets and the others.
func (rs Ranges) Cut(n int) (head, tail Ranges) {
	for i, r := range rs {
		switch {
		case n == 0:
			return rs[:i:i], rs[i:]
		case n < r.Len():
			at := r.First + uint64(n)
			return append(rs[:i:i], Range{r.First, at}), append(Ranges{{at, r.End}}, rs[i+1:]...)
		}
		n -= r.Len()
	}
	return rs, nil
}

// From returns the offsets from one on. Unlike Subtract, it copies nothing.
func (rs Ranges) From(first uint64) Ranges {
	for len(rs) > 0 && rs[0].End <= first {
		rs = rs[1:]
	}
	if len(rs) > 0 {
		rs[0].First = max(rs[0].First, first)
	}
	return rs
}

// Union returns the offsets that are in either.
func (rs Ranges) Union(other Ranges) Ranges {
	if len(rs) == 0 {
		return other
	}
	all := make(Ranges, 0, max(len(rs), len(other)))
	for len(rs) > 0 || len(other) > 0 {
		if len(rs) == 0 || len(other) > 0 && other[0].First < rs[0].First {
			rs, other = other, rs
		}
		all = all.Append(rs[0])
		rs = rs[1:]
	}
	return all
}

// Subtract returns the offsets that are not in other.
func (rs Ranges) Subtract(other Ranges) (left Ranges) {
	if len(other) == 0 {
		return rs
	}
	for _, r := range rs {
		for ; len(other) > 0 && other[0].First < r.End; other = other[1:] {
			left = left.Append(Range{r.First, other[0].First})
			r.First = max(r.First, other[0].End)
			if other[0].End > r.End {
				break
			}
		}
		left = left.Append(r)
	}
	return left
}

// Ranges writes each range as its distance from the one before, and its length.
func (e *Encoder) Ranges(rs Ranges) {
	e.Count(len(rs))
	var at uint64
	for _, r := range rs {
		e.Uint(r.First - at)
		e.Count(r.Len())
		at = r.End
	}
}

// Ranges reads ranges that name no more than limit offsets.
func (d *Decoder) Ranges(limit int) (rs Ranges) {
	var at uint64
	for count := d.Count(); count > 0 && !d.failed; count-- {
		skip, length := d.Uint(), d.UpTo(limit)
		d.Require(skip < maxOffset && at+skip+uint64(length) < maxOffset && length > 0)
		rs = rs.Append(Range{at + skip, at + skip + uint64(length)})
		at += skip + uint64(length)
		limit -= length
	}
	if d.failed {
		return nil
	}
	return rs
}

// Has reports whether an offset is in one of the ranges.
func (rs Ranges) Has(offset uint64) bool {
	i := sort.Search(len(rs), func(i int) bool { return rs[i].End > offset })
	return i < len(rs) && rs[i].First <= offset
}
