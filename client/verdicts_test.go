package client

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
			v.add(&Delivery{Offset: offset, slab: &slab{}}, verdict{kind: wire.Reject, reason: fmt.Sprintf("%*d", wire.MaxReasonBytes, offset)})
		}
		report := wire.Report{Seq: seq + 1}
		v.report(&report, 1)
		if last := report.Settlements[len(report.Settlements)-1]; len(report.Settlements) != fit+1 || last.Reason != reasonLeftOut || last.Offsets.Len() != fit {
			t.Fatalf("report %d has %d settlements, the last for %d messages", report.Seq, len(report.Settlements), last.Offsets.Len())
		}
		v.confirm(report.Seq)
	}
}
