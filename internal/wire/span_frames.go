package wire

import (
	"sort"

	"github.com/ramify-mq/ramify/internal/budget"
)

const (
	// MaxPulls is the number of Pull frames that one channel may have unanswered.
	MaxPulls = 4
	// spanMessageCost is charged for each message beside its bytes, so that credit also bounds what tiny messages take once decoded.
	spanMessageCost = 192
)

// Span gives a child a stretch of a stream or of state: the bytes of its messages once, and which reader gets which.
type Span struct {
	Channel
	Kind SpanKind
	// Covers is the offsets that have been looked at. Those that a reader is not given do not match its filter or,
	// in a state queue, have been replaced.
	Covers Range
	// Floor is the offset below which something has been discarded: the messages of a stream, or the deletes of a state queue.
	Floor uint64
	// Carried is the messages whose bytes are in this frame. Parcel and Times cover them.
	Carried Ranges
	Parcel  Parcel
	Times   []StoredAt
	Targets []SpanTarget
	// Memory is not sent. It stands for the Parcel in the sender's budget, where all frames of one stretch share it.
	Memory *budget.Block
}

// SpanKind says whom a Span moves on.
type SpanKind uint8

// The kinds of span.
const (
	// SpanHead has new messages. It moves every reader that is following to the end of Covers, whether it is a target or not.
	SpanHead SpanKind = iota
	// SpanCatchUp moves only its targets there. A target may have no messages.
	SpanCatchUp
	// SpanPulled answers the Pull that began where it begins, and has no targets.
	SpanPulled
)

// StoredAt gives the date, in Unix nanoseconds, of the messages that are below End and are not covered by an earlier StoredAt.
type StoredAt struct {
	End  uint64
	Date int64
}

// SpanTarget is the messages of a span that are for one reader.
type SpanTarget struct {
	Reader  GroupID
	Offsets Ranges
}

// DateOf is when a message of the span was stored.
func (f *Span) DateOf(offset uint64) int64 {
	return f.Times[sort.Search(len(f.Times)-1, func(i int) bool { return f.Times[i].End > offset })].Date
}

// Cost is the credit that some of the span's messages use.
func (f *Span) Cost(offsets Ranges) int64 {
	return int64(f.Parcel.Size(offsets) + spanMessageCost*offsets.Len())
}

// Pull asks for the start of a range that lies below the head. Only a hop may send it.
type Pull struct {
	Channel
	Range
}

func (*Span) kind() frameKind { return kindSpan }

func (f *Span) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Uint(uint64(f.Kind))
	e.Uint(f.Covers.First)
	e.Uint(f.Covers.End - f.Covers.First)
	e.Uint(f.Floor)
	e.parcel(f.Parcel, f.Carried, false)
	before := StoredAt{End: f.Covers.First}
	EncodeList(e, f.carriedTimes(), func(at StoredAt) {
		e.Uint(at.End - before.End)
		e.Int(at.Date - before.Date)
		before = at
	})
	EncodeList(e, f.Targets, func(t SpanTarget) {
		e.Uint(uint64(t.Reader))
		e.Ranges(t.Offsets)
	})
}

// carriedTimes leaves out the times of the messages that a filter has left out.
func (f *Span) carriedTimes() (times []StoredAt) {
	if len(f.Times) == 1 && len(f.Carried) > 0 {
		return f.Times
	}
	rest := f.Times
	for _, r := range f.Carried {
		for at := r.First; at < r.End; at = times[len(times)-1].End {
			if len(times) == 0 || times[len(times)-1].End <= at {
				rest = rest[sort.Search(len(rest), func(i int) bool { return rest[i].End > at }):]
				times = append(times, rest[0])
			}
		}
	}
	return times
}

func (f *Span) decode(d *Decoder) {
	f.Channel, f.Kind, f.Covers.First = Channel(d.Uint()), SpanKind(d.UpTo(int(SpanPulled))), d.Uint()
	f.Covers.End = f.Covers.First + d.Uint()
	f.Floor = d.Uint()
	f.Parcel, f.Carried = d.parcel()
	at := StoredAt{End: f.Covers.First}
	f.Times = DecodeList(d, func() StoredAt {
		before := at.End
		at = StoredAt{at.End + d.Uint(), at.Date + d.Int()}
		d.Require(at.End > before)
		return at
	})
	f.Targets = DecodeList(d, func() SpanTarget {
		t := SpanTarget{GroupID(d.Uint()), d.Ranges(MaxBatchMessages)}
		d.Require(f.Parcel.covers(t.Offsets))
		return t
	})
	d.Require(f.Covers.First < f.Covers.End && f.Covers.End < maxOffset)
	if last := len(f.Carried) - 1; last >= 0 {
		d.Require(f.Covers.First <= f.Carried[0].First && f.Carried[last].End <= min(f.Covers.End, at.End))
	}
}

func (*Pull) kind() frameKind { return kindPull }

func (f *Pull) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Uint(f.First)
	e.Uint(f.End)
}

func (f *Pull) decode(d *Decoder) {
	f.Channel, f.First, f.End = Channel(d.Uint()), d.Uint(), d.Uint()
	d.Require(f.First < f.End)
}

// PayloadOf returns the messages that a Deliver or a Span carries, and their block in the sender's budget. Any other frame has none.
func PayloadOf(f Frame) (parcel Parcel, carried Ranges, memory *budget.Block) {
	switch f := f.(type) {
	case *Deliver:
		return f.Parcel, f.Carried, f.Memory
	case *Span:
		return f.Parcel, f.Carried, f.Memory
	}
	return Parcel{}, nil, nil
}
