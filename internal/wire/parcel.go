package wire

import (
	"iter"
	"slices"
	"sort"
)

// Parcel holds some or all of one batch's messages, still encoded, and finds them by offset.
// Its bytes never change. Methods that take offsets need the parcel to cover them.
type Parcel struct {
	// runs ascend and do not overlap.
	runs []run
}

// run is consecutive messages: message i has offset first+i and is data[bounds[i]:bounds[i+1]].
type run struct {
	first  uint64
	data   []byte
	bounds []uint32
}

func (r *run) end() uint64 { return r.first + uint64(len(r.bounds)-1) }

// NewParcel finds the messages in a batch, and gives them the offsets in order.
func NewParcel(offsets Ranges, batch []byte) (Parcel, error) {
	count := offsets.Len()
	if count > MaxBatchMessages {
		return Parcel{}, ErrMalformed
	}
	bounds := make([]uint32, count+1)
	rest := batch
	for i := range count {
		var ok bool
		if _, rest, ok = cutSized(rest); !ok {
			return Parcel{}, ErrMalformed
		}
		bounds[i+1] = uint32(len(batch) - len(rest))
	}
	if len(rest) > 0 {
		return Parcel{}, ErrMalformed
	}
	runs := make([]run, len(offsets))
	for i, r := range offsets {
		runs[i] = run{r.First, batch, bounds[:r.Len()+1]}
		bounds = bounds[r.Len():]
	}
	return Parcel{runs}, nil
}

// merge returns a parcel with the messages of both, which must have none in common.
func (p Parcel) merge(other Parcel) Parcel {
	runs := slices.Concat(p.runs, other.runs)
	sort.Slice(runs, func(i, j int) bool { return runs[i].first < runs[j].first })
	return Parcel{runs}
}

// parts yields, for each run that has some of r, the run and those messages' bounds. It stops at the first hole.
func (p Parcel) parts(r Range) iter.Seq2[*run, []uint32] {
	return func(yield func(*run, []uint32) bool) {
		at := r.First
		i := sort.Search(len(p.runs), func(i int) bool { return p.runs[i].end() > at })
		for ; at < r.End && i < len(p.runs) && p.runs[i].first <= at; i++ {
			part := &p.runs[i]
			end := min(r.End, part.end())
			if !yield(part, part.bounds[at-part.first:end-part.first+1]) {
				return
			}
			at = end
		}
	}
}

// covers reports whether p has every one of the offsets.
func (p Parcel) covers(offsets Ranges) bool {
	missing := offsets.Len()
	for _, r := range offsets {
		for _, bounds := range p.parts(r) {
			missing -= len(bounds) - 1
		}
	}
	return missing == 0
}

// Size is the encoded size of the messages. Windows and credit count these bytes.
func (p Parcel) Size(offsets Ranges) (size int) {
	for _, r := range offsets {
		for _, bounds := range p.parts(r) {
			size += int(bounds[len(bounds)-1] - bounds[0])
		}
	}
	return size
}

// Memory is the size of the buffers that the parcel's messages are in. Any one message keeps all of its buffer alive.
func (p Parcel) Memory() (size int) {
	var last []byte
	for _, r := range p.runs {
		if len(last) == 0 || &r.data[0] != &last[0] {
			size += len(r.data)
			last = r.data
		}
	}
	return size
}

// Fit counts the messages that begin within a budget of bytes, so the last of them may exceed it.
func (p Parcel) Fit(offsets Ranges, budget int64) (count int) {
	for _, r := range offsets {
		for _, bounds := range p.parts(r) {
			messages := len(bounds) - 1
			size := int64(bounds[messages] - bounds[0])
			if size >= budget {
				return count + sort.Search(messages, func(i int) bool { return int64(bounds[i]-bounds[0]) >= budget })
			}
			count += messages
			budget -= size
		}
	}
	return count
}

// Messages yields each offset with its encoded message.
func (p Parcel) Messages(offsets Ranges) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		for _, r := range offsets {
			offset := r.First
			for part, bounds := range p.parts(r) {
				for i := range len(bounds) - 1 {
					if !yield(offset, part.data[bounds[i]:bounds[i+1]]) {
						return
					}
					offset++
				}
			}
		}
	}
}

// parcel writes messages. oneBatch says that they were all put together.
func (e *Encoder) parcel(p Parcel, offsets Ranges, oneBatch bool) {
	size := p.Size(offsets)
	e.Ranges(offsets)
	e.Count(size)
	if !oneBatch && size >= MinCompressed*offsets.Len() {
		for _, message := range p.Messages(offsets) {
			e.Raw(message)
			e.fromOneProducer(len(message))
		}
		return
	}
	for _, r := range offsets {
		for part, bounds := range p.parts(r) {
			e.Raw(part.data[bounds[0]:bounds[len(bounds)-1]])
		}
	}
	if oneBatch {
		e.fromOneProducer(size)
	}
}

func (d *Decoder) parcel() (Parcel, Ranges) {
	offsets := d.Ranges(MaxBatchMessages)
	p, err := NewParcel(offsets, d.Sized())
	d.Require(err == nil)
	return p, offsets
}
