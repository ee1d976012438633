package wire

import (
	"math"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// FeatureStreams, in a Hello, says that the dialler knows the modes stream and state, and the frames of their readers.
const FeatureStreams = "streams"

const (
	// LeaseLength is how long a coherent reader may count itself live, from the moment at which it asked for its lease.
	LeaseLength = 1800 * time.Millisecond
	// LeaseHold is how long each hop above makes writers wait for it, from the later moment at which that hop granted the lease.
	// The difference allows for clocks whose rates differ by 5%.
	LeaseHold = 1900 * time.Millisecond
)

// Place is where a reader of a stream or of state stands.
type Place struct {
	// Next is the first offset that it has yet to pass.
	Next uint64
	// Since is the head at which its snapshot of state began, or 0. It needs no delete from before then.
	Since uint64
}

// Start says where a new reader begins.
type Start uint8

// The starts.
const (
	// StartAt is the reader's Place.
	StartAt Start = iota
	// StartNow is the next message to be stored.
	StartNow
	// StartOldest is the oldest message that a stream keeps, or a snapshot of state.
	StartOldest
)

// Follow is all that a child has to say about its readers. The parent applies the lists in the order of the fields.
type Follow struct {
	Channel
	// Seq, unless 0, asks for a Notice with that number, once the primary has shown that it still leads. New readers start then,
	// and leases are granted then, so a frame that has either must ask. A channel asks again only when it has its answer.
	Seq     uint64
	Added   []NewReader
	States  []ReaderState
	Removed []GroupID
}

// NewReader declares a reader. The child chooses its number, and uses that once on a channel.
type NewReader struct {
	Reader        GroupID
	Topic, Filter string
	Start         Start
	Place         Place
	// Relay marks the one reader by which a hop follows its parent. It starts now, has no filter and needs no credit.
	// It is never behind: if its link is too slow, the head moves on without it, and it pulls what it needs of the hole.
	Relay bool
}

// ReaderState is the present state of a reader.
type ReaderState struct {
	Reader GroupID
	// Subscribers is the number that the reader stands for.
	Subscribers int
	// Credit is the total Span.Cost, since the reader was added, up to which the parent may begin to send.
	Credit int64
	// Applied is the offset below which a coherent reader has applied all that it was sent.
	Applied uint64
	// Renew asks for a lease.
	Renew bool
}

// Notice tells a child what has become of its readers, and where the head is.
type Notice struct {
	Channel
	// Seq, unless 0, is that of the Follow which this answers.
	Seq    uint64
	Events []ReaderEvent
	// Head applies after the events: each reader that is following then stands there. Floor is as in a Span.
	// Both are 0 in a notice that only refuses readers.
	Head, Floor uint64
}

// ReaderEvent is a change of one reader.
type ReaderEvent struct {
	Reader GroupID
	Kind   ReaderEventKind
	// Place goes with ReaderStarted, ReaderBehind and ReaderGap, and Error with ReaderRefused.
	Place Place
	Error *model.Error
}

// ReaderEventKind says what has happened to a reader.
type ReaderEventKind uint8

// The kinds of event.
const (
	// ReaderStarted is the first event of a reader that is admitted. It is behind until ReaderFollowing.
	ReaderStarted ReaderEventKind = iota
	// ReaderFollowing says that it has reached the head, and moves with that from now on.
	ReaderFollowing
	// ReaderBehind says that it has stayed at a place while the head moves on.
	ReaderBehind
	// ReaderGap says that its place has been discarded, and that it goes on from another. It ends its lease.
	ReaderGap
	// ReaderLeased grants the lease that the answered Follow asked for. The lease counts once all that came before it is applied.
	ReaderLeased
	// ReaderRefused ends it.
	ReaderRefused
	readerEventKinds
)

// AwaitApplied asks to be told when every coherent reader in the whole tree has applied the offsets below Through, or has lost its lease.
type AwaitApplied struct {
	Channel
	Through uint64
}

// Applied answers the AwaitApplied frames whose Through is at most its own.
type Applied AwaitApplied

func (*Follow) kind() frameKind { return kindFollow }

func (f *Follow) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Uint(f.Seq)
	EncodeList(e, f.Added, func(r NewReader) {
		e.Uint(uint64(r.Reader))
		e.Text(r.Topic)
		e.Text(r.Filter)
		e.Uint(uint64(r.Start))
		e.place(r.Place)
		e.Bool(r.Relay)
	})
	EncodeList(e, f.States, func(s ReaderState) {
		e.Uint(uint64(s.Reader))
		e.Count(s.Subscribers)
		e.Int(s.Credit)
		e.Uint(s.Applied)
		e.Bool(s.Renew)
	})
	EncodeList(e, f.Removed, func(id GroupID) { e.Uint(uint64(id)) })
}

func (f *Follow) decode(d *Decoder) {
	f.Channel, f.Seq = Channel(d.Uint()), d.Uint()
	f.Added = DecodeList(d, func() NewReader {
		r := NewReader{GroupID(d.Uint()), d.Text(), d.Text(), Start(d.UpTo(int(StartOldest))), d.place(), d.Bool()}
		d.Require(f.Seq != 0 && len(r.Topic)+len(r.Filter) <= MaxInterestBytes)
		return r
	})
	f.States = DecodeList(d, func() ReaderState {
		s := ReaderState{GroupID(d.Uint()), d.UpTo(math.MaxInt32), d.Int(), d.Uint(), d.Bool()}
		d.Require(f.Seq != 0 || !s.Renew)
		return s
	})
	f.Removed = DecodeList(d, func() GroupID { return GroupID(d.Uint()) })
}

func (e *Encoder) place(p Place) {
	e.Uint(p.Next)
	e.Uint(p.Since)
}

func (d *Decoder) place() Place { return Place{d.Uint(), d.Uint()} }

func (*Notice) kind() frameKind { return kindNotice }

func (f *Notice) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Uint(f.Seq)
	EncodeList(e, f.Events, func(event ReaderEvent) {
		e.Uint(uint64(event.Reader))
		e.Uint(uint64(event.Kind))
		e.place(event.Place)
		e.Error(event.Error)
	})
	e.Uint(f.Head)
	e.Uint(f.Floor)
}

func (f *Notice) decode(d *Decoder) {
	f.Channel, f.Seq = Channel(d.Uint()), d.Uint()
	f.Events = DecodeList(d, func() ReaderEvent {
		event := ReaderEvent{GroupID(d.Uint()), ReaderEventKind(d.UpTo(int(readerEventKinds - 1))), d.place(), d.Error()}
		d.Require(event.Kind != ReaderRefused || event.Error != nil)
		return event
	})
	f.Head, f.Floor = d.Uint(), d.Uint()
	d.Require(f.Floor <= f.Head && f.Head < maxOffset)
}

func (*AwaitApplied) kind() frameKind { return kindAwaitApplied }

func (f *AwaitApplied) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Uint(f.Through)
}

func (f *AwaitApplied) decode(d *Decoder) { f.Channel, f.Through = Channel(d.Uint()), d.Uint() }

func (*Applied) kind() frameKind     { return kindApplied }
func (f *Applied) encode(e *Encoder) { (*AwaitApplied)(f).encode(e) }
func (f *Applied) decode(d *Decoder) { (*AwaitApplied)(f).decode(d) }
