package primary

import (
	"container/heap"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// maxDelay keeps a due time from overflowing.
const maxDelay = 10 * 365 * 24 * time.Hour

func (a *app) settle(g *routing.Group, s wire.Settlement, stray wire.Ranges) {
	switch s.Verdict {
	case wire.Ack:
		// The work is done, so an ack counts even if it comes late, or over a new path.
		late := a.state.Unsettled.Among(stray)
		a.revoke(late.Subtract(a.withdraw(late)), g)
		a.ack(s.Offsets.Union(late))
	case wire.Claim:
		a.claim(g, stray)
	case wire.Return:
		a.putBack(s.Offsets)
	case wire.Strand:
		a.putBack(s.Offsets)
		a.grace.stranded(g.Class.Interest.Priority, s.Wait, len(s.Offsets) > 0)
	case wire.Release:
		a.fail(s.Offsets, min(s.Wait, maxDelay))
	case wire.Crash:
		a.fail(s.Offsets, 0)
		a.crashRound = a.queue.round
	}
}

func (a *app) ack(done wire.Ranges) {
	p := a.queue.partition
	switch {
	case len(done) == 0:
	case a.ackRound > p.proposedRound:
		p.ops[a.ackOp].Offsets = p.ops[a.ackOp].Offsets.Union(done)
	default:
		a.add(replica.Op{Kind: replica.OpSettle, Offsets: done})
		a.ackRound, a.ackOp = a.queue.round, len(p.ops)-1
	}
}

func (a *app) fail(failed wire.Ranges, wait time.Duration) {
	if len(failed) > 0 {
		a.add(replica.Op{Kind: replica.OpFail, Offsets: failed, Wait: wait})
	}
}

// claim restores a consumer's holdings on its new path. A message that has been delivered only once in this term
// is taken from its holder, which is then the consumer's old path, or one that got it after the consumer did.
func (a *app) claim(g *routing.Group, claimed wire.Ranges) {
	wanted := claimed.Subtract(g.Holds(claimed))
	won := a.withdraw(wanted)
	a.redelivered.Remove(won)
	others := wanted.Subtract(won)
	won = won.Union(a.revoke(others.Subtract(a.redelivered.Among(others)), g))
	g.Hold(won)
	g.Recall(wanted.Subtract(won))
}

// revoke takes messages from whichever other groups hold them, and returns those that were held.
func (a *app) revoke(wanted wire.Ranges, except *routing.Group) (taken wire.Ranges) {
	if len(wanted) == 0 {
		return nil
	}
	for _, l := range a.lanes {
		for _, g := range l.class.Groups() {
			if g == except {
				continue
			}
			if held := g.Revoke(wanted); len(held) > 0 {
				taken = taken.Union(held)
			}
		}
	}
	return taken
}

func (a *app) applied(now time.Time, op replica.Op) {
	switch op.Kind {
	case replica.OpSettle, replica.OpSift:
		// Another holder may have given it back while its ack was being committed.
		a.withdraw(op.Offsets)
		a.redelivered.Remove(op.Offsets)
	case replica.OpPurge:
		// A bound within a batch purges none of it from the queue.
		purged := wire.Ranges{{End: op.Through}}
		purged = purged.Subtract(a.state.Unsettled.Among(purged))
		a.withdraw(purged)
		a.redelivered.Take(purged)
		a.revoke(purged, nil)
	case replica.OpFail:
		var due wire.Ranges
		for offset := range op.Offsets.Offsets {
			if retry := a.state.Retries[offset]; op.Wait == 0 || retry.Due <= now.UnixNano() {
				due = due.Add(offset)
			} else {
				heap.Push(&a.delayed, delay{retry.Due, offset})
			}
		}
		a.putBack(due)
	}
}

// delayRetries takes out of waiting the messages that an earlier primary delayed.
func (a *app) delayRetries(now time.Time) {
	for offset, retry := range a.state.Retries {
		if retry.Due > now.UnixNano() {
			a.waiting.Remove(wire.RangesOf(offset))
			a.delayed = append(a.delayed, delay{retry.Due, offset})
		}
	}
	heap.Init(&a.delayed)
}

// endDelays makes the messages that are due wait again, and returns when the next is.
func (a *app) endDelays(now time.Time) time.Time {
	var due []uint64
	for len(a.delayed) > 0 && a.delayed[0].due <= now.UnixNano() && len(due) < sortStep {
		due = append(due, heap.Pop(&a.delayed).(delay).offset)
	}
	if len(due) > 0 {
		slices.Sort(due)
		a.putBack(wire.RangesOf(due...))
	}
	if len(a.delayed) == 0 {
		return time.Time{}
	}
	return time.Unix(0, a.delayed[0].due)
}

type delay struct {
	due    int64
	offset uint64
}

// delayHeap has on top the message that is due first.
type delayHeap []delay

func (h delayHeap) Len() int      { return len(h) }
func (h delayHeap) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *delayHeap) Push(d any)   { *h = append(*h, d.(delay)) }

func (h delayHeap) Less(i, j int) bool {
	return h[i].due < h[j].due || h[i].due == h[j].due && h[i].offset < h[j].offset
}

func (h *delayHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
