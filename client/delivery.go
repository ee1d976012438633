package client

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Delivery is a message that a consumer holds until it settles it. Only the first settling counts.
type Delivery struct {
	Message
	// Offset is the message's place in its queue, from 0.
	Offset uint64
	// Time is when it was stored.
	Time time.Time
	// Attempt counts from 1. It rises with each release, and each crash of a consumer that held the message.
	Attempt int

	slab    *slab
	encoded []byte
	state   deliveryState
}

type deliveryState uint8

const (
	prefetched deliveryState = iota
	taken
	acked
	// lost is any other end of the holding.
	lost
)

func (d *Delivery) held() bool { return d.state <= taken }

// Ack says that the message is done. It does not block: the ack is sent, and sent again through any failover,
// until it is committed. Close waits for that.
func (d *Delivery) Ack() { d.settle(wire.Ack, 0) }

// AckWait is Ack, and blocks until the ack is committed; no primary that knows of that delivers it again. It returns ErrNotHeld
// if the message has been taken back. If ctx ends first the ack goes on, and the error is ErrOutcomeUnknown.
func (d *Delivery) AckWait(ctx context.Context) error {
	d.Ack()
	s := d.slab.consumer
	a := s.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if d.state != acked {
		return ErrNotHeld
	}
	seq := s.verdicts.lastAckSeq
	a.reportNow()
	a.await(ctx, seq)
	// The report of that number may have gone without this consumer, if it ended first.
	switch {
	case d.slab.generation != a.queue.Generation:
		return ErrNotHeld
	case s.verdicts.confirmedSeq < seq:
		return unknown(ctx.Err(), "the ack was not confirmed: %v", cmp.Or(s.err, ctx.Err(), ErrClosed))
	}
	return nil
}

// Release gives the message back for another attempt, after 5 s for the first release and twice as long
// for each further one, up to 10 minutes. It does not block.
func (d *Delivery) Release() { d.settle(wire.Release, -1) }

// ReleaseAfter is Release with a delay of the caller's choice.
func (d *Delivery) ReleaseAfter(delay time.Duration) { d.settle(wire.Release, max(delay, 0)) }

func (d *Delivery) settle(verdict wire.Verdict, wait time.Duration) {
	s := d.slab.consumer
	a, v := s.attachment, &s.verdicts
	a.mu.Lock()
	defer a.mu.Unlock()
	if !d.held() {
		return
	}
	if v.freedMessages == 0 {
		a.reporter.touch(s.id)
	}
	if v.add(d.Offset, verdict, wait); verdict == wire.Ack {
		s.holdings.release(d, acked)
		v.lastAckSeq = a.reporter.sentSeq + 1
	} else {
		s.holdings.release(d, lost)
	}
	// Credit must not wait for a commit when that would leave the consumer with nothing to do.
	v.freedMessages, v.freedBytes = v.freedMessages+1, v.freedBytes+len(d.encoded)
	if 4*v.freedMessages >= s.options.Window || 4*v.freedBytes >= s.options.WindowBytes {
		a.reportNow()
	} else {
		a.reportSoon()
	}
}

// verdicts is what a consumer has settled and the primary has not confirmed.
type verdicts struct {
	// These are not yet reported.
	acks                      []uint64
	others                    map[otherVerdict][]uint64
	freedMessages, freedBytes int

	// sent is reported acks, which are repeated on a new channel. Other verdicts are not: if one is lost,
	// its message comes again at no cost.
	sent                     []sentAcks
	lastAckSeq, confirmedSeq uint64
}

type otherVerdict struct {
	verdict wire.Verdict
	wait    time.Duration
}

type sentAcks struct {
	seq     uint64
	offsets wire.Ranges
}

func (v *verdicts) add(offset uint64, verdict wire.Verdict, wait time.Duration) {
	if verdict == wire.Ack {
		v.acks = append(v.acks, offset)
		return
	}
	if v.others == nil {
		v.others = map[otherVerdict][]uint64{}
	}
	kind := otherVerdict{verdict, wait}
	v.others[kind] = append(v.others[kind], offset)
}

func (v *verdicts) unconfirmed() bool { return len(v.acks)+len(v.sent) > 0 }

func (s *Consumer) report(into *wire.Report, fresh bool) {
	v, acks := &s.verdicts, sortedRanges(s.verdicts.acks)
	settle := func(verdict wire.Verdict, offsets wire.Ranges, wait time.Duration) {
		if len(offsets) > 0 {
			into.Settle(wire.Settlement{Group: s.id, Verdict: verdict, Offsets: offsets, Wait: wait})
		}
	}
	if fresh {
		into.Added = append(into.Added, wire.NewGroup{Group: s.id, Interest: s.interest})
		s.holdings.receivedMessages, s.holdings.receivedBytes = 0, 0
		claimed := s.holdings.offsets()
		for _, offsets := range v.others {
			claimed = claimed.Union(sortedRanges(offsets))
		}
		settle(wire.Claim, claimed, 0)
		for _, sent := range v.sent {
			acks = acks.Union(sent.offsets)
		}
		v.sent = nil
	}
	if settle(wire.Ack, acks, 0); len(acks) > 0 {
		v.sent = append(v.sent, sentAcks{into.Seq, acks})
	}
	for _, kind := range slices.SortedFunc(maps.Keys(v.others), func(a, b otherVerdict) int {
		return cmp.Or(cmp.Compare(a.verdict, b.verdict), cmp.Compare(a.wait, b.wait))
	}) {
		settle(kind.verdict, sortedRanges(v.others[kind]), kind.wait)
	}
	v.acks, v.others, v.freedMessages, v.freedBytes = v.acks[:0], nil, 0, 0

	if s.closing() {
		into.Removed = append(into.Removed, s.id)
	} else {
		into.Demands = append(into.Demands, s.demand())
	}
}

func (s *Consumer) confirmed(seq uint64) {
	s.verdicts.confirmedSeq = seq
	s.verdicts.sent = slices.DeleteFunc(s.verdicts.sent, func(sent sentAcks) bool { return sent.seq <= seq })
}
