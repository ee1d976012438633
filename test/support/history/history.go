// Package history judges what the clients of a cluster saw against what Ramify promises. The simulation and the
// chaos test both record into it. It is safe for concurrent use, and its time and memory are linear in the events.
// The simulation also sees into the brokers, and keeps a Ledger, which is for a few thousand messages.
// That of a stream or a state queue is a Log, and a Reader is held against it.
//
// Start with Queue, to which producers, apps and subscribers are added.
// Record an intention (Put, Acked) before acting on it, and an observation after making it. A record that comes
// late can then hide a fault, and never invents one.
package history

import (
	"fmt"
	"strings"
	"sync"
)

// Rule names a way to break a promise.
type Rule string

// The rules.
const (
	Lost          Rule = "lost"
	StoredTwice   Rule = "stored twice"
	OutOfOrder    Rule = "out of order"
	RefusedStored Rule = "refused but stored"
	Invented      Rule = "never put"
	AckUndone     Rule = "ack undone"
	Unwanted      Rule = "unwanted"
	OverWindow    Rule = "over the window"
	Repeated      Rule = "repeated"
	Reordered     Rule = "reordered"
	Missed        Rule = "missed without a gap"
	Stuck         Rule = "stuck"

	// Only a Ledger can judge these.
	Unaccounted Rule = "changed without a cause"
	Returned    Rule = "returned after its end"
	Attempts    Rule = "wrong attempt"
	KeyOrder    Rule = "key out of order"
	TwoActive   Rule = "not exclusive"
	OverLimit   Rule = "limit not kept"
	Early       Rule = "before its time"

	// Only a Log can judge these.
	NeedlessGap  Rule = "gap without a discard"
	TableDiffers Rule = "table differs from the queue"
	Stale        Rule = "stale after a wait"
)

// keptPerRule bounds a verdict, since one fault may touch millions of messages.
const keptPerRule = 5

// Verdict is the error of a history that broke promises.
type Verdict struct {
	// Counts has the number of violations of each rule, and lines describes the first few of each.
	Counts  map[Rule]int
	lines   []string
	omitted int
}

func (v *Verdict) Error() string {
	text := strings.Join(v.lines, "\n")
	if v.omitted > 0 {
		text += fmt.Sprintf("\nand %d more", v.omitted)
	}
	return text
}

// Moment is a place in the order in which events were recorded. 0 is before them all.
type Moment uint64

// History is all that was seen of one cluster. The zero value is empty.
type History struct {
	mu      sync.Mutex
	last    Moment
	queues  []*Queue
	verdict Verdict
}

func (h *History) lock() (unlock func()) {
	h.mu.Lock()
	return h.mu.Unlock
}

// Now is later than all that has been recorded, and earlier than all that will be.
func (h *History) Now() Moment {
	defer h.lock()()
	return h.tick()
}

func (h *History) tick() Moment {
	h.last++
	return h.last
}

// Report records a violation that the caller has found, such as a backlog that the broker never empties.
func (h *History) Report(rule Rule, format string, args ...any) {
	defer h.lock()()
	h.report(rule, format, args...)
}

func (h *History) report(rule Rule, format string, args ...any) {
	v := &h.verdict
	if v.Counts == nil {
		v.Counts = map[Rule]int{}
	}
	v.Counts[rule]++
	if v.Counts[rule] <= keptPerRule {
		v.lines = append(v.lines, string(rule)+": "+fmt.Sprintf(format, args...))
	} else {
		v.omitted++
	}
}

// Broken reports whether a violation is already certain, so that a run can stop near its cause.
func (h *History) Broken() bool { return h.Err() != nil }

// Err is a *Verdict with the violations found so far, or nil. It suits a run that was cut short.
func (h *History) Err() error {
	defer h.lock()()
	if len(h.verdict.lines) == 0 {
		return nil
	}
	return &h.verdict
}

// Check judges a whole history, once, and returns a *Verdict or nil. By then every put should have its outcome,
// every app should have drained its queue, and every subscriber should have closed or caught up.
func (h *History) Check() error {
	h.mu.Lock()
	for _, q := range h.queues {
		q.checkOutcomes()
		if q.broadcast {
			q.checkBroadcast()
		} else {
			q.checkStored()
		}
	}
	h.mu.Unlock()
	return h.Err()
}
