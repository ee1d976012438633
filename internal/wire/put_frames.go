package wire

import (
	"math"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
)

// ProducerID is chosen at random by a client. A producer takes its Successor after a refusal, and a new one after a long rest.
type ProducerID [2]uint64

// epochBits is how many of an ID's lowest bits count its predecessors.
const epochBits = 24

// Successor is the next ID of the same lineage. A partition remembers only the latest of each, so refusals cost it no memory.
func (id ProducerID) Successor() ProducerID { return ProducerID{id[0], id[1] + 1} }

// Lineage returns the ID from which this one descends by calls of Successor, and the number of those calls.
func (id ProducerID) Lineage() (first ProducerID, epoch uint64) {
	epoch = id[1] % (1 << epochBits)
	return ProducerID{id[0], id[1] - epoch}, epoch
}

// Put carries a batch towards the primary. Each Put gets one Receipt, unless its channel ends first.
type Put struct {
	Channel
	// Tag is the sender's own number for this Put, and returns in the Receipt.
	Tag      uint64
	Producer ProducerID
	// Seq numbers a producer's batches from 1.
	Seq uint64
	// Granted says that the Put uses the oldest Grant, and not the channel's FreePutBytes.
	Granted bool
	Count   int
	Batch   []byte
}

// Cost is the credit that the Put uses until its Receipt.
func (f *Put) Cost() int { return len(f.Batch) + putOverhead }

// Ask requests credit for one Put of that Cost.
type Ask struct {
	Channel
	Cost int
}

// Grant answers the channel's oldest Ask.
type Grant struct{ Channel }

// Outcome is what became of a Put.
type Outcome uint8

// The outcomes of a Put.
const (
	// Stored is a batch that a majority has synced, or a broadcast that was sent.
	Stored Outcome = iota
	// Refused is a batch of which only the first Count messages are stored.
	// The rest never will be, nor will the later batches of the same ProducerID.
	Refused
	// Resend is a batch that came after a hole. The producer sends all that is unconfirmed again.
	Resend
	// Unknown is a repeat of a batch whose outcome is no longer remembered.
	Unknown
)

// Receipt answers a Put.
type Receipt struct {
	Channel
	Tag     uint64
	Outcome Outcome
	// Offset is that of the batch's first message that is no duplicate. Time is in Unix nanoseconds.
	Offset uint64
	Time   int64
	// Count is for a refusal: the messages that came before the one that had no room.
	Count int
	// Duplicates ascend by position. They took no offset.
	Duplicates []Duplicate
	// Matched has, for each message of a broadcast, the number of subscribers that it was sent to.
	Matched []int
	Error   *model.Error
}

// Duplicate is a message of a batch whose ID the queue remembered, and the offset of the message that had it first.
type Duplicate struct {
	Position int
	Offset   uint64
}

// OffsetAt returns the offset of a message of the batch that was stored, and whether an earlier put had stored it.
func (f *Receipt) OffsetAt(position int) (offset uint64, duplicate bool) {
	before, duplicate := slices.BinarySearchFunc(f.Duplicates, position, func(d Duplicate, position int) int { return d.Position - position })
	if duplicate {
		return f.Duplicates[before].Offset, true
	}
	return f.Offset + uint64(position-before), false
}

// Duplicates writes a batch's duplicates.
func (e *Encoder) Duplicates(list []Duplicate) {
	EncodeList(e, list, func(d Duplicate) {
		e.Count(d.Position)
		e.Uint(d.Offset)
	})
}

// Duplicates reads a batch's duplicates.
func (d *Decoder) Duplicates() []Duplicate {
	return DecodeList(d, func() Duplicate { return Duplicate{d.UpTo(MaxBatchMessages), d.Uint()} })
}

// Producer writes a producer's ID.
func (e *Encoder) Producer(id ProducerID) {
	e.Uint(id[0])
	e.Uint(id[1])
}

// Producer reads a producer's ID.
func (d *Decoder) Producer() ProducerID { return ProducerID{d.Uint(), d.Uint()} }

func (*Put) kind() frameKind { return kindPut }

func (f *Put) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Uint(f.Tag)
	e.Producer(f.Producer)
	e.Uint(f.Seq)
	e.Bool(f.Granted)
	e.Count(f.Count)
	e.Sized(f.Batch)
	e.fromOneProducer(len(f.Batch))
}

func (f *Put) decode(d *Decoder) {
	f.Channel, f.Tag, f.Producer, f.Seq = Channel(d.Uint()), d.Uint(), d.Producer(), d.Uint()
	f.Granted, f.Count, f.Batch = d.Bool(), d.UpTo(MaxBatchMessages), d.Sized()
	d.Require(f.Seq > 0 && f.Count > 0 && len(f.Batch) <= MaxBatchBytes)
}

func (*Ask) kind() frameKind { return kindAsk }

func (f *Ask) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Count(f.Cost)
}

func (f *Ask) decode(d *Decoder) {
	f.Channel, f.Cost = Channel(d.Uint()), d.UpTo(MaxBatchBytes+putOverhead)
	d.Require(f.Cost > putOverhead)
}

func (*Grant) kind() frameKind     { return kindGrant }
func (f *Grant) encode(e *Encoder) { e.Uint(uint64(f.Channel)) }
func (f *Grant) decode(d *Decoder) { f.Channel = Channel(d.Uint()) }

func (*Receipt) kind() frameKind { return kindReceipt }

func (f *Receipt) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Uint(f.Tag)
	e.Uint(uint64(f.Outcome))
	e.Uint(f.Offset)
	e.Int(f.Time)
	EncodeList(e, f.Matched, func(n int) { e.Count(min(n, math.MaxInt32)) })
	e.Error(f.Error)
	e.Count(f.Count)
	e.Duplicates(f.Duplicates)
}

func (f *Receipt) decode(d *Decoder) {
	f.Channel, f.Tag, f.Outcome = Channel(d.Uint()), d.Uint(), Outcome(d.UpTo(int(Unknown)))
	f.Offset, f.Time = d.Uint(), d.Int()
	f.Matched = DecodeList(d, func() int { return d.UpTo(math.MaxInt32) })
	f.Error, f.Count, f.Duplicates = d.Error(), d.UpTo(MaxBatchMessages), d.Duplicates()
	d.Require(f.Outcome != Refused || f.Error != nil)
}
