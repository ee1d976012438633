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

// receivers is the receiving side of a run: a Tally for each consumer, and the little that they share.
type receivers struct {
	sharing Sharing
	tallies []*Tally
	// start is what the times in bodies count from.
	start         time.Time
	sampleSpacing float64
	latencies     histogram

	// marksPassed counts deliveries of marked messages, so that the producer is woken once for each, and not by every consumer.
	marksPassed atomic.Uint64
	nudged      chan struct{}

	mu     sync.Mutex
	ledger ledger
}

func newReceivers(plan Plan, consumers int) *receivers {
	r := &receivers{sharing: plan.Sharing, tallies: make([]*Tally, consumers), start: time.Now(), nudged: make(chan struct{}, 1)}
	fanOut := 1
	if plan.Sharing == Everyone {
		fanOut = consumers
	}
	r.sampleSpacing = float64(min(max(fanOut, minSampleSpacing), maxSampleSpacing))
	if plan.Rate > 0 {
		r.sampleSpacing = math.Floor(float64(plan.Rate) * float64(fanOut) / pacedSamplesPerSecond)
	}
	for i := range r.tallies {
		t := &Tally{size: plan.Size, sharing: plan.Sharing, receivers: r, index: uint64(i)}
		t.drawSample()
		if plan.Sharing == Anyone {
			t.recent = new([recentLength]uint64)
		}
		r.tallies[i] = t
	}
	return r
}

func (r *receivers) nudge() {
	select {
	case r.nudged <- struct{}{}:
	default:
	}
}

// collect brings the ledger up to date with some tallies, and returns the number of different messages in it.
func (r *receivers) collect(tallies ...*Tally) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range tallies {
		for reached := t.reached.Load(); t.collected < reached; t.collected++ {
			r.ledger.see(t.recent[t.collected%recentLength])
		}
	}
	return r.ledger.distinct
}

// receivedByAll counts the messages that no consumer still waits for. It may lag, by less than the space between marks.
func (r *receivers) receivedByAll() uint64 {
	switch r.sharing {
	case Anyone:
		return r.collect(r.tallies...)
	case Addressed:
		return r.reachedInSum()
	}
	slowest := uint64(math.MaxUint64)
	for _, t := range r.tallies {
		slowest = min(slowest, t.reached.Load())
	}
	return slowest
}

// reachedInSum is a rough count of deliveries, for showing progress and noticing that there is none.
func (r *receivers) reachedInSum() (sum uint64) {
	for _, t := range r.tallies {
		sum += t.reached.Load()
	}
	return sum
}

// result sums the tallies, given how many messages were put. Every consumer must have returned.
func (r *receivers) result(messages uint64) Result {
	result := Result{Messages: messages, P50: r.latencies.quantile(0.5), P99: r.latencies.quantile(0.99)}
	for _, t := range r.tallies {
		result.Gaps += t.gaps
		result.Strays += t.strays
		switch r.sharing {
		case Everyone:
			t.stream.addTo(&result, messages)
		case Addressed:
			t.stream.addTo(&result, t.shareOf(messages))
		}
	}
	if r.sharing == Anyone {
		r.collect(r.tallies...)
		r.ledger.addTo(&result, messages)
	}
	return result
}
