package load

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// pacedSamplesPerSecond is about the most deliveries that a paced run times. A slower run times them all.
	pacedSamplesPerSecond = 20_000
	// A saturating run times about one delivery of each message, within these bounds on the spacing of samples.
	minSampleSpacing, maxSampleSpacing = 32, 1024
)

// audience is the tallies of a run, and the little that they share.
type audience struct {
	sharing Sharing
	tallies []*Tally
	// start is what the times in bodies count from.
	start         time.Time
	sampleSpacing float64
	latencies     histogram

	// marksPassed counts deliveries of marked messages, so that only one in each round of consumers wakes the producer.
	marksPassed atomic.Uint64
	nudged      chan struct{}

	mu     sync.Mutex
	ledger ledger
}

func newAudience(plan Plan, consumers int) *audience {
	a := &audience{sharing: plan.Sharing, tallies: make([]*Tally, consumers), start: time.Now(), nudged: make(chan struct{}, 1)}
	fanOut := 1
	if plan.Sharing == Everyone {
		fanOut = consumers
	}
	a.sampleSpacing = float64(min(max(fanOut, minSampleSpacing), maxSampleSpacing))
	if plan.Rate > 0 {
		a.sampleSpacing = math.Floor(float64(plan.Rate) * float64(fanOut) / pacedSamplesPerSecond)
	}
	for i := range a.tallies {
		t := &Tally{size: plan.Size, sharing: plan.Sharing, audience: a, index: uint64(i)}
		t.drawSample()
		if plan.Sharing == Anyone {
			t.recent = new([recentLength]uint64)
		}
		a.tallies[i] = t
	}
	return a
}

func (a *audience) nudge() {
	select {
	case a.nudged <- struct{}{}:
	default:
	}
}

// collect brings the ledger up to date with some tallies, and returns the number of different messages in it.
func (a *audience) collect(tallies ...*Tally) uint64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, t := range tallies {
		for reached := t.reached.Load(); t.collected < reached; t.collected++ {
			a.ledger.see(t.recent[t.collected%recentLength])
		}
	}
	return a.ledger.distinct
}

// receivedByAll counts the messages that no consumer still waits for. It may lag, by less than the space between marks.
func (a *audience) receivedByAll() uint64 {
	switch a.sharing {
	case Anyone:
		return a.collect(a.tallies...)
	case Addressed:
		return a.reachedInSum()
	}
	slowest := uint64(math.MaxUint64)
	for _, t := range a.tallies {
		slowest = min(slowest, t.reached.Load())
	}
	return slowest
}

// reachedInSum is a rough count of deliveries, for showing progress and noticing that there is none.
func (a *audience) reachedInSum() (sum uint64) {
	for _, t := range a.tallies {
		sum += t.reached.Load()
	}
	return sum
}

// result closes the accounts. Every consumer must have returned.
func (a *audience) result(messages uint64) Result {
	result := Result{Messages: messages, P50: a.latencies.quantile(0.5), P99: a.latencies.quantile(0.99)}
	consumers := uint64(len(a.tallies))
	for _, t := range a.tallies {
		result.Gaps += t.gaps
		result.Strays += t.strays
		switch a.sharing {
		case Everyone:
			t.stream.addTo(&result, messages)
		case Addressed:
			t.stream.addTo(&result, (messages+consumers-1-t.index)/consumers)
		}
	}
	if a.sharing == Anyone {
		a.collect(a.tallies...)
		a.ledger.addTo(&result, messages)
	}
	return result
}
