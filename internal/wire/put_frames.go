package wire

import "math"

// ProducerID is chosen at random by a client. A producer takes a new one after a refusal or a long rest.
type ProducerID [2]uint64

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
func (f *Put) Cost() int { return len(f.Batch) + PutOverhead }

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
	// Refused is a batch that is not stored and never will be, like all of its producer's behind it.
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
	// Offset is that of the batch's first message. Time is in Unix nanoseconds.
	Offset uint64
	Time   int64
	// Matched has, for each message of a broadcast, the number of subscribers that it was sent to.
	Matched []int
	Error   *Error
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
	f.Channel, f.Cost = Channel(d.Uint()), d.UpTo(MaxBatchBytes+PutOverhead)
	d.Require(f.Cost > PutOverhead)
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
}

func (f *Receipt) decode(d *Decoder) {
	f.Channel, f.Tag, f.Outcome = Channel(d.Uint()), d.Uint(), Outcome(d.UpTo(int(Unknown)))
	f.Offset, f.Time = d.Uint(), d.Int()
	f.Matched = DecodeList(d, func() int { return d.UpTo(math.MaxInt32) })
	f.Error = d.Error()
	d.Require(f.Outcome != Refused || f.Error != nil)
}
