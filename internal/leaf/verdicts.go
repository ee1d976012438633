package leaf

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

// Verdict is what a consumer says of a message.
type Verdict struct {
	Kind wire.Verdict
	// Wait is the delay of a release. If it is -1, the domain's retry delay applies.
	Wait time.Duration
	// Reason goes with a release or a reject, and a dead letter keeps it.
	Reason string
}

// isLogged reports whether the primary commits a verdict to its log. Such a verdict is repeated until it is confirmed.
func isLogged(kind wire.Verdict) bool {
	return kind == wire.Ack || kind == wire.Release || kind == wire.Reject
}

// verdicts is what a group has said and the primary has not confirmed.
type verdicts struct {
	// acks and others have the offsets that are not yet reported. Acks are most verdicts, and are spared the map.
	acks   []uint64
	others map[chargedVerdict][]uint64
	// sent has the reported acks, releases and rejects, which are repeated on a new channel.
	sent []sentVerdict
	// reasonBytes is the size of the reasons in others and sent.
	reasonBytes int
	// lastVerdictSeq is the report that has the application's latest logged verdict.
	lastVerdictSeq, confirmedSeq uint64
}

// chargedVerdict names the attempt that a release or a reject is about, so that to repeat it costs no second attempt.
type chargedVerdict struct {
	Verdict
	charges uint32
}

func (a chargedVerdict) compare(b chargedVerdict) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Wait, b.Wait), cmp.Compare(a.charges, b.charges), cmp.Compare(a.Reason, b.Reason))
}

type sentVerdict struct {
	wire.Settlement
	seq uint64
}

func (v *verdicts) add(offset uint64, verdict Verdict, charges uint32) {
	if verdict.Kind == wire.Ack {
		v.acks = append(v.acks, offset)
		return
	}
	said := chargedVerdict{Verdict: verdict}
	if isLogged(said.Kind) {
		said.charges = charges
		v.boundReason(&said)
	}
	if v.others == nil {
		v.others = map[chargedVerdict][]uint64{}
	}
	v.others[said] = append(v.others[said], offset)
}

// boundReason cuts a reason that is too long, leaves it out if there are too many, and counts what remains.
func (v *verdicts) boundReason(said *chargedVerdict) {
	if len(said.Reason) > wire.MaxReasonBytes {
		said.Reason = strings.ToValidUTF8(said.Reason[:wire.MaxReasonBytes], "")
	}
	if said.Reason != "" && v.others[*said] == nil && v.reasonBytes+len(said.Reason) > maxUnconfirmedReasonBytes {
		said.Reason = reasonLeftOut
	}
	if v.others[*said] == nil {
		v.reasonBytes += len(said.Reason)
	}
}

func (v *verdicts) unconfirmed() bool {
	for said := range v.others {
		if isLogged(said.Kind) {
			return true
		}
	}
	return len(v.acks)+len(v.sent) > 0
}

// repeat begins a new channel: it claims the messages that are held, and says again all that is unconfirmed.
// The primary takes only an ack from a group that does not hold the message, so messages with other verdicts are claimed too.
func (v *verdicts) repeat(into *wire.Report, group wire.GroupID, held wire.Ranges) {
	var judged []uint64
	for said, offsets := range v.others {
		// A Try ends no holding, so the claim of a message that has been dropped since would stand for ever.
		if said.Kind != wire.Try {
			judged = append(judged, offsets...)
		}
	}
	for i := range v.sent {
		if sent := &v.sent[i]; sent.Verdict != wire.Ack {
			// If a message has been delivered again, the primary has had its verdict.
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

// report adds the verdicts that are not yet reported.
func (v *verdicts) report(into *wire.Report, group wire.GroupID) {
	settle := func(said chargedVerdict, offsets []uint64) {
		s := wire.Settlement{Group: group, Verdict: said.Kind, Offsets: sortedRanges(offsets), Wait: said.Wait, Charges: said.charges, Reason: said.Reason}
		into.Settle(s)
		if isLogged(said.Kind) {
			v.sent = append(v.sent, sentVerdict{s, into.Seq})
		}
	}
	if len(v.acks) > 0 {
		settle(chargedVerdict{Verdict: Verdict{Kind: wire.Ack}}, v.acks)
		v.acks = v.acks[:0]
	}
	if v.others == nil {
		return
	}
	for _, said := range slices.SortedFunc(maps.Keys(v.others), chargedVerdict.compare) {
		settle(said, v.others[said])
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

// discard forgets all that is unconfirmed. It keeps the numbers, which tell those who wait whether their verdict came in time.
func (v *verdicts) discard() {
	*v = verdicts{lastVerdictSeq: v.lastVerdictSeq, confirmedSeq: v.confirmedSeq}
}

func sortedRanges(offsets []uint64) wire.Ranges {
	slices.Sort(offsets)
	return wire.RangesOf(offsets...)
}
