package wire

import (
	"math"
	"time"
)

// GroupID names, on one channel, consumers that have the same Interest. The child chooses it and uses it once.
// A client reports each consumer as a group of its own; a hop sums all equal groups below it into one.
type GroupID uint64

// Interest is what the consumers of a group want. It never changes; a consumer that wants something else
// moves to a new group, and keeps the old one, with no consumers, until what it holds there is settled.
type Interest struct {
	App       string `json:"app,omitempty"`
	AppFilter string `json:"app_filter,omitempty"`
	Topic     string `json:"topic,omitempty"`
	Filter    string `json:"filter,omitempty"`
	Priority  int32  `json:"priority,omitempty"`
	// Dead asks for the app's dead letters, and for nothing else.
	Dead bool `json:"dead,omitempty"`
	// Generation must be the app's present one. A seek ends it, and with it every group that was of it,
	// so no holding, credit or verdict from before the seek can touch a message after it.
	Generation uint64 `json:"generation,omitempty"`
	// ConsumerID is set in an exclusive domain, and keeps the consumer apart from all others up to the primary.
	ConsumerID ConsumerID `json:"seat,omitzero"`
}

// ConsumerID names one consumer for its life.
type ConsumerID struct {
	// Opened is when the consumer was opened, in Unix nanoseconds by its own clock.
	Opened int64  `json:"opened"`
	Random uint64 `json:"random"`
}

// Before reports whether this consumer is older than the other.
func (id ConsumerID) Before(other ConsumerID) bool {
	return id.Opened < other.Opened || id.Opened == other.Opened && id.Random < other.Random
}

// ConsumerID writes a consumer ID.
func (e *Encoder) ConsumerID(id ConsumerID) {
	e.Int(id.Opened)
	e.Uint(id.Random)
}

// ConsumerID reads a consumer ID.
func (d *Decoder) ConsumerID() ConsumerID { return ConsumerID{d.Int(), d.Uint()} }

// Size is the length of the Interest's texts, which MaxInterestBytes limits.
func (i *Interest) Size() int { return len(i.App) + len(i.AppFilter) + len(i.Topic) + len(i.Filter) }

// Report is all that a child has to say about its consumers. The parent applies its lists in the order
// of the fields and only then dispatches, so a message that comes back is never sent on stale credit.
type Report struct {
	Channel
	// Seq, unless 0, asks for a Confirm. It rises on a channel. A new group gets no broadcast before its Confirm.
	Seq         uint64
	Added       []NewGroup
	Demands     []Demand
	Settlements []Settlement
	// Removed groups give back what they hold, and what is on its way to them, at no cost.
	Removed []GroupID
}

// NewGroup declares a group.
type NewGroup struct {
	Group    GroupID
	Interest Interest
}

// Demand is the present state of a group.
type Demand struct {
	Group GroupID
	// Consumers counts those that are attached, full or not. Weight counts those that have room.
	Consumers, Weight int
	// Messages and Bytes are the totals since the group was added up to which the parent may deliver.
	// Being totals, they are right whatever is in flight. They may fall.
	Messages, Bytes int64
}

// MaxCredit bounds the totals of a Demand, so that sums of them cannot overflow.
const MaxCredit = 1 << 61

// Verdict is what a child reports about messages that were delivered to it.
type Verdict uint8

// The verdicts.
const (
	// Ack says that they have been processed.
	Ack Verdict = iota
	// Release asks for another attempt after a delay.
	Release
	// Return gives them back at no cost.
	Return
	// Crash says that their consumer vanished, which costs an attempt.
	Crash
	// Strand says that the hop which held them is lost. Its consumers may come back on another path,
	// so it is sent for each of that hop's groups, with or without offsets.
	Strand
	// Claim says that the group holds them from an earlier channel.
	Claim
	// Reject makes them dead letters.
	Reject
	// Try says that an application is about to be given a Suspect message, which a crash from then on is blamed on.
	Try
	verdicts
)

// Settlement is a verdict on some messages of a group.
type Settlement struct {
	Group   GroupID
	Verdict Verdict
	Offsets Ranges
	// Wait is the delay of a Release, or negative for the domain's own. In a Strand it is how long the hop has been silent.
	Wait time.Duration
	// Charges and Reason are for Release and Reject. Charges repeats the delivery's Stamp, so that a resent verdict counts once.
	Charges uint32
	Reason  string
}

// Empty reports whether there is nothing to send.
func (f *Report) Empty() bool {
	return f.Seq == 0 && len(f.Added)+len(f.Demands)+len(f.Settlements)+len(f.Removed) == 0
}

func (*Report) kind() frameKind { return kindReport }

func (f *Report) encode(e *Encoder) {
	e.Uint(uint64(f.Channel))
	e.Uint(f.Seq)
	EncodeList(e, f.Added, func(g NewGroup) {
		e.Uint(uint64(g.Group))
		e.Text(g.Interest.App)
		e.Text(g.Interest.AppFilter)
		e.Text(g.Interest.Topic)
		e.Text(g.Interest.Filter)
		e.Int(int64(g.Interest.Priority))
		e.Bool(g.Interest.Dead)
		e.Uint(g.Interest.Generation)
		e.ConsumerID(g.Interest.ConsumerID)
	})
	EncodeList(e, f.Demands, func(m Demand) {
		e.Uint(uint64(m.Group))
		e.Count(m.Consumers)
		e.Count(m.Weight)
		e.Int(m.Messages)
		e.Int(m.Bytes)
	})
	EncodeList(e, f.Settlements, func(s Settlement) {
		e.Uint(uint64(s.Group))
		e.Uint(uint64(s.Verdict))
		e.Ranges(s.Offsets)
		e.Int(int64(s.Wait))
		e.Uint(uint64(s.Charges))
		e.Text(s.Reason)
	})
	EncodeList(e, f.Removed, func(g GroupID) { e.Uint(uint64(g)) })
}

func (f *Report) decode(d *Decoder) {
	f.Channel, f.Seq = Channel(d.Uint()), d.Uint()
	f.Added = DecodeList(d, func() NewGroup {
		g := NewGroup{GroupID(d.Uint()), Interest{d.Text(), d.Text(), d.Text(), d.Text(), int32(d.Int()), d.Bool(), d.Uint(), d.ConsumerID()}}
		d.Require(g.Interest.Size() <= MaxInterestBytes)
		return g
	})
	f.Demands = DecodeList(d, func() Demand {
		m := Demand{GroupID(d.Uint()), d.UpTo(math.MaxInt32), d.UpTo(math.MaxInt32), d.Int(), d.Int()}
		d.Require(min(m.Messages, m.Bytes) >= 0 && max(m.Messages, m.Bytes) <= MaxCredit)
		return m
	})
	f.Settlements = DecodeList(d, func() Settlement {
		s := Settlement{GroupID(d.Uint()), Verdict(d.UpTo(int(verdicts - 1))), d.Ranges(MaxRangesLen), time.Duration(d.Int()),
			uint32(d.Uint()), d.Text()}
		d.Require(len(s.Reason) <= MaxReasonBytes)
		return s
	})
	f.Removed = DecodeList(d, func() GroupID { return GroupID(d.Uint()) })
}

// Settle adds a settlement, in as many parts as the limit on ranges needs.
func (f *Report) Settle(s Settlement) {
	for {
		part := s
		part.Offsets, s.Offsets = s.Offsets.Cut(MaxRangesLen)
		f.Settlements = append(f.Settlements, part)
		if len(s.Offsets) == 0 {
			return
		}
	}
}

// Split cuts a report into some that each fit a frame and, applied in order, do the same.
func (f *Report) Split() []*Report {
	const room = MaxControlFrame / 2
	parts, used := []*Report{{Channel: f.Channel}}, 0
	next := func(size int) *Report {
		used += size
		if used > room {
			parts, used = append(parts, &Report{Channel: f.Channel}), size
		}
		return parts[len(parts)-1]
	}
	for _, g := range f.Added {
		part := next(64 + g.Interest.Size())
		part.Added = append(part.Added, g)
	}
	for _, m := range f.Demands {
		part := next(40)
		part.Demands = append(part.Demands, m)
	}
	for _, s := range f.Settlements {
		for first := true; first || len(s.Offsets) > 0; first = false {
			piece, n := s, min(len(s.Offsets), room/32)
			piece.Offsets, s.Offsets = s.Offsets[:n], s.Offsets[n:]
			part := next(40 + len(s.Reason) + 16*n)
			part.Settlements = append(part.Settlements, piece)
		}
	}
	for _, g := range f.Removed {
		part := next(10)
		part.Removed = append(part.Removed, g)
	}
	parts[len(parts)-1].Seq = f.Seq
	return parts
}
