package wire

import (
	"math"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
)

// Deliver gives a child messages of one batch: their bytes once, and who gets which.
type Deliver struct {
	Channel
	// Index and Term name the batch's entry in the log. A broadcast has neither, and counts its offsets from 0.
	Index, Term uint64
	// Time is when the primary took the batch, in Unix nanoseconds.
	Time int64
	// Batch is the offsets of the whole batch.
	Batch Range
	// FromLog leaves all bytes out, because the child has a copy of the log.
	FromLog bool
	// EntryBytes, unless 0, is the size of that entry, for a child that must find room before it reads a large one.
	EntryBytes int
	// Keep tells the child to add the carried messages to its BatchCache, after it has dropped the batches in Forget.
	Keep   bool
	Forget []uint64
	// Carried is the messages whose bytes are in this frame, and Parcel covers them.
	Carried Ranges
	Parcel  Parcel
	Targets []Target
	// Memory is not sent. It stands for the Parcel in the sender's budget, where all frames of one batch share it.
	Memory *budget.Block
}

// Target is the messages of a delivery that are for one group.
type Target struct {
	Group   GroupID
	Offsets Ranges
	Stamp
}

// Stamp is the delivery state that the primary attaches to some messages. Every hop passes it on unchanged.
type Stamp struct {
	// Failures counts the attempts that they have already cost.
	Failures uint32
	// Charges also counts those that a redrive has forgiven, and so tells this attempt from every earlier one.
	Charges uint32
	// Suspect messages may be what crashed their consumers. An application is given one only when it has no other,
	// and after the primary has confirmed a Try.
	Suspect bool
	// Epoch rises each time that an exclusive domain's app gets another active consumer.
	Epoch uint64
	// Reason is why dead letters are dead.
	Reason string
}

// Recall takes messages away from a group. A client answers with a Return of those that it still held.
type Recall struct {
	Channel
	Group   GroupID
	Offsets Ranges
}

// Confirm says that the primary has applied every Report up to Seq, and has committed their settlements.
// It may also refuse groups, which then get nothing.
type Confirm struct {
	Channel
	Seq      uint64
	Refusals []Refusal
}

// Refusal is why a group was not admitted.
type Refusal struct {
	Group GroupID
	Error *model.Error
	// Generation goes with CodeMoved.
	Generation uint64
}

// Gap says that broadcasts were dropped at this place in the stream, because a link was too slow.
type Gap struct {
	Channel
	Reason string
}

func (*Deliver) kind() frameKind { return kindDeliver }

func (f *Deliver) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Uint(f.Index)
	e.Uint(f.Term)
	e.Int(f.Time)
	e.Bool(f.FromLog)
	e.Uint(f.Batch.First)
	e.Count(f.Batch.Len())
	e.Bool(f.Keep)
	EncodeList(e, f.Forget, e.Uint)
	EncodeList(e, f.Targets, func(t Target) {
		e.Uint(uint64(t.Group))
		e.Ranges(t.Offsets)
		e.Uint(uint64(t.Failures))
		e.Uint(uint64(t.Charges))
		e.Bool(t.Suspect)
		e.Uint(t.Epoch)
		e.Text(t.Reason)
	})
	// A stored batch without a term is a piece of a pack, which may join those of several producers.
	e.parcel(f.Parcel, f.Carried, f.Index == 0 || f.Term != 0)
	if f.EntryBytes > 0 {
		e.Count(f.EntryBytes)
	}
}

func (f *Deliver) decode(d *Decoder) {
	f.Channel, f.Index, f.Term, f.Time = Channel(d.Uint()), d.Uint(), d.Uint(), d.Int()
	f.FromLog, f.Batch.First = d.Bool(), d.Uint()
	f.Batch.End = f.Batch.First + uint64(d.UpTo(MaxBatchMessages))
	f.Keep, f.Forget = d.Bool(), DecodeList(d, d.Uint)
	f.Targets = DecodeList(d, func() Target {
		return Target{GroupID(d.Uint()), d.Ranges(MaxBatchMessages),
			Stamp{uint32(d.UpTo(math.MaxInt32)), uint32(d.Uint()), d.Bool(), d.Uint(), d.Text()}}
	})
	f.Parcel, f.Carried = d.parcel()
	if len(d.rest) > 0 {
		f.EntryBytes = d.UpTo(MaxDataFrame)
	}
	for _, t := range f.Targets {
		d.Require(len(t.Offsets) > 0 && f.Batch.First <= t.Offsets[0].First && t.Offsets[len(t.Offsets)-1].End <= f.Batch.End)
	}
}

func (*Recall) kind() frameKind { return kindRecall }

func (f *Recall) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Uint(uint64(f.Group))
	e.Ranges(f.Offsets)
}

func (f *Recall) decode(d *Decoder) {
	f.Channel, f.Group, f.Offsets = Channel(d.Uint()), GroupID(d.Uint()), d.Ranges(MaxRangesLen)
}

func (*Confirm) kind() frameKind { return kindConfirm }

func (f *Confirm) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Uint(f.Seq)
	EncodeList(e, f.Refusals, func(r Refusal) {
		e.Uint(uint64(r.Group))
		e.Error(r.Error)
		e.Uint(r.Generation)
	})
}

func (f *Confirm) decode(d *Decoder) {
	f.Channel, f.Seq = Channel(d.Uint()), d.Uint()
	f.Refusals = DecodeList(d, func() Refusal {
		r := Refusal{GroupID(d.Uint()), d.Error(), d.Uint()}
		d.Require(r.Error != nil)
		return r
	})
}

func (*Gap) kind() frameKind { return kindGap }

func (f *Gap) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Text(f.Reason)
}

func (f *Gap) decode(d *Decoder) { f.Channel, f.Reason = Channel(d.Uint()), d.Text() }
