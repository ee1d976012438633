package driver

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Verdicts is what a Forwarder's user says of some deliveries, by their tags.
type Verdicts struct {
	Ack, Release, Reject, Return, Extend []uint64
	// Delay is for the releases, as in [Handle.Release]. Reason is for them and the rejects.
	Delay  time.Duration
	Reason string
}

// Settled is what came of some Verdicts.
type Settled struct {
	NotHeld []uint64
	// Progress says that some message has been settled, or taken by the application.
	Progress bool
	// judged has the holdings whose verdicts are logged, each with the report that commits it.
	judged []judgement
}

type judgement struct {
	holding *leaf.Holding
	seq     uint64
}

// Settle gives the verdicts, and does not block. Even an empty one shows that the application does not hang.
func (f *Forwarder) Settle(v *Verdicts) *Settled {
	f.attachment.mu.Lock()
	defer f.attachment.mu.Unlock()
	settled := new(Settled)
	// A message may be taken and settled in one call, so the extensions come first.
	for _, tag := range v.Extend {
		if h := f.held[tag]; h == nil {
			settled.NotHeld = append(settled.NotHeld, tag)
		} else {
			settled.Progress = settled.Progress || h.Forwarded()
			h.Extend()
		}
	}
	f.judge(v.Ack, leaf.Verdict{Kind: wire.Ack}, settled)
	f.judge(v.Release, leaf.Verdict{Kind: wire.Release, Wait: max(v.Delay, -1), Reason: v.Reason}, settled)
	f.judge(v.Reject, leaf.Verdict{Kind: wire.Reject, Reason: cmp.Or(v.Reason, "its consumer rejected it")}, settled)
	f.judge(v.Return, leaf.Verdict{Kind: wire.Return}, settled)
	f.core.Asked()
	return settled
}

func (f *Forwarder) judge(tags []uint64, verdict leaf.Verdict, into *Settled) {
	for _, tag := range tags {
		h := f.held[tag]
		if h == nil {
			into.NotHeld = append(into.NotHeld, tag)
			continue
		}
		delete(f.held, tag)
		h.Settle(verdict)
		into.Progress = true
		if h.Judged() {
			into.judged = append(into.judged, judgement{h, h.VerdictSeq()})
		}
	}
}

// Commit blocks until the verdicts are committed. It adds those that never will be, as after a seek, to NotHeld.
func (f *Forwarder) Commit(ctx context.Context, settled *Settled) error {
	f.attachment.mu.Lock()
	defer f.attachment.mu.Unlock()
	for _, j := range settled.judged {
		if j.holding.Committed(j.seq) {
			continue
		}
		err := Handle{&f.Consumer, j.holding}.awaitCommit(ctx, j.seq)
		if errors.Is(err, leaf.ErrNotHeld) {
			settled.NotHeld = append(settled.NotHeld, j.holding.Tag.(uint64))
		} else if err != nil {
			return err
		}
	}
	return nil
}
