package replica

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

func (p *partition) reject(app AppID, reason string, offsets ...uint64) {
	p.do(Op{Kind: OpFail, App: app, Offsets: wire.RangesOf(offsets...), Cause: Rejected, Reason: reason})
}

func TestARedriveGivesAllAttemptsAgainUnderNewNames(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Priority, MaxAttempts: 2})
	p.put(1, nil)
	for charges := range uint32(4) {
		if got := p.Queue(1).App(1).Retry(3); got.Failures != charges%2 || got.Charges() != charges {
			t.Fatalf("after %d charges the past is %+v", charges, got)
		}
		p.do(Op{Kind: OpFail, App: 1, Offsets: wire.RangesOf(3), Reason: "too hot"})
		if want := []string{"", "out of attempts (2): too hot"}[charges%2]; p.Queue(1).App(1).Reason(3) != want {
			t.Fatalf("after %d charges the reason is %q", charges+1, p.Queue(1).App(1).Reason(3))
		}
		p.do(Op{Kind: OpRedrive, Through: 10})
	}
	p.ack(1, 3, 4)
	if !p.Queue(1).App(1).Untried() || p.Queue(1).App(1).reasons.bytes != 0 {
		t.Error("the past of a settled message is kept")
	}
}

func TestDifferentReasonsAreKeptUpToTheirLimit(t *testing.T) {
	const fitting = maxReasonBytes / (wire.MaxReasonBytes + reasonOverhead)
	reason := func(i uint64) string { return fmt.Sprintf("%04d", i) + strings.Repeat(".", wire.MaxReasonBytes-4) }
	p := newPartition(t, model.Domain{Mode: model.Priority})
	p.offer(1, 1, make([]string, fitting+3)...)
	var rejects []Op
	for i := range uint64(fitting + 1) {
		rejects = append(rejects, Op{Kind: OpFail, Queue: 1, App: 1, Offsets: wire.RangesOf(i), Cause: Rejected, Reason: reason(i)})
	}
	p.applyOps(rejects...)
	p.reject(1, reason(7), fitting+1)
	p.do(Op{Kind: OpPurgeDead, Through: 2})
	p.reject(1, reason(9999), fitting+2)
	for offset, want := range map[uint64]string{
		0: "", fitting - 1: reason(fitting - 1), fitting: reasonNotKept, fitting + 1: reason(7), fitting + 2: reason(9999),
	} {
		if got := p.Queue(1).App(1).Reason(offset); got != want {
			t.Errorf("offset %d has the reason %.20q, want %.20q", offset, got, want)
		}
	}
}
