package client

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// maxUnconfirmedReasonBytes keeps all that a group repeats on a new channel far below what a link can queue.
	maxUnconfirmedReasonBytes = 4 << 20
	reasonLeftOut             = "the reason was left out, because its consumer had 4 MiB of others on their way"
)

// verdict is what a consumer says of a message.
type verdict struct {
	kind    wire.Verdict
	wait    time.Duration
	reason  string
	charges uint32
}

// verdicts is what a group has said and the primary has not confirmed.
type verdicts struct {
	// These are not yet reported.
	acks   []uint64
	others map[verdict][]uint64
	// sent is the reported acks, releases and rejects, which are repeated on a new channel.
	sent                         []sentVerdict
	lastVerdictSeq, confirmedSeq uint64
	// reasonBytes is the size of the reasons in others and sent.
	reasonBytes int
}

type sentVerdict struct {
	wire.Settlement
	seq uint64
}

func (v *verdicts) add(d *Delivery, said verdict) {
	switch said.kind {
	case wire.Ack:
		v.acks = append(v.acks, d.Offset)
		return
	case wire.Release, wire.Reject:
		said.charges = d.slab.charges
		if len(said.reason) > wire.MaxReasonBytes {
			said.reason = strings.ToValidUTF8(said.reason[:wire.MaxReasonBytes], "")
		}
		if said.reason != "" && v.others[said] == nil && v.reasonBytes+len(said.reason) > maxUnconfirmedReasonBytes {
			said.reason = reasonLeftOut
		}
		if v.others[said] == nil {
			v.reasonBytes += len(said.reason)
		}
	}
	v.addOther(said, d.Offset)
}

func (v *verdicts) addOther(said verdict, offset uint64) {
	if v.others == nil {
		v.others = map[verdict][]uint64{}
	}
	v.others[said] = append(v.others[said], offset)
}

// lasts reports whether a verdict is committed to the log, and so is repeated until it is confirmed.
func lasts(kind wire.Verdict) bool { return kind != wire.Return && kind != wire.Try }

func (v *verdicts) unconfirmed() bool {
	for said := range v.others {
		if lasts(said.kind) {
			return true
		}
	}
	return len(v.acks)+len(v.sent) > 0
}

// repeat begins a new channel. Only an ack counts from a group that does not hold its message, so the others claim theirs first.
func (v *verdicts) repeat(into *wire.Report, group wire.GroupID, held wire.Ranges) {
	var judged []uint64
	for said, offsets := range v.others {
		// A Try ends no holding, so the claim of a message that has been dropped since would stand for ever.
		if said.kind != wire.Try {
			judged = append(judged, offsets...)
		}
	}
	for i := range v.sent {
		if sent := &v.sent[i]; sent.Verdict != wire.Ack {
			// One that has been delivered again has had its verdict.
			sent.Offsets = sent.Offsets.Subtract(held)
			judged = slices.AppendSeq(judged, sent.Offsets.Offsets)
		}
	}
	if claimed := held.Union(sortedRanges(judged)); len(claimed) > 0 {
		into.Settle(wire.Settlement{Group: group, Verdict: wire.Claim, Offsets: claimed})
	}
	for i := range v.sent {
		v.sent[i].seq = into.Seq
		into.Settle(v.sent[i].Settlement)
	}
}

func (v *verdicts) report(into *wire.Report, group wire.GroupID) {
	say := func(said verdict, offsets []uint64) {
		s := wire.Settlement{Group: group, Verdict: said.kind, Offsets: sortedRanges(offsets), Wait: said.wait, Charges: said.charges, Reason: said.reason}
		into.Settle(s)
		if lasts(said.kind) {
			v.sent = append(v.sent, sentVerdict{s, into.Seq})
		}
	}
	if len(v.acks) > 0 {
		say(verdict{kind: wire.Ack}, v.acks)
	}
	v.acks = v.acks[:0]
	if v.others == nil {
		return
	}
	for _, said := range slices.SortedFunc(maps.Keys(v.others), func(a, b verdict) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.wait, b.wait), cmp.Compare(a.charges, b.charges), cmp.Compare(a.reason, b.reason))
	}) {
		say(said, v.others[said])
	}
	v.others = nil
}

func (v *verdicts) confirm(seq uint64) {
	v.confirmedSeq = seq
	v.sent = slices.DeleteFunc(v.sent, func(sent sentVerdict) bool {
		if sent.seq <= seq {
			v.reasonBytes -= len(sent.Reason)
		}
		return sent.seq <= seq
	})
}

func sortedRanges(offsets []uint64) wire.Ranges {
	slices.Sort(offsets)
	return wire.RangesOf(offsets...)
}
