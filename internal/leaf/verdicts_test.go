package leaf

import (
	"fmt"
	"testing"

	"github.com/ramify-mq/ramify/internal/wire"
)

func TestUnconfirmedReasonsAreBoundedAndNoVerdictIsLost(t *testing.T) {
	const fit = maxUnconfirmedReasonBytes / wire.MaxReasonBytes
	var v verdicts
	for seq := range uint64(2) {
		for offset := range uint64(2 * fit) {
			v.add(offset, Verdict{Kind: wire.Reject, Reason: fmt.Sprintf("%*d", wire.MaxReasonBytes, offset)}, 0)
		}
		report := wire.Report{Seq: seq + 1}
		v.report(&report, 1)
		if last := report.Settlements[len(report.Settlements)-1]; len(report.Settlements) != fit+1 || last.Reason != reasonLeftOut || last.Offsets.Len() != fit {
			t.Fatalf("report %d has %d settlements, the last for %d messages", report.Seq, len(report.Settlements), last.Offsets.Len())
		}
		v.confirm(report.Seq)
	}
}
