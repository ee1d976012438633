//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

var errBrokenPromise = errors.New("the history breaks a promise")

func TestEveryPromiseHoldsUnderRandomFaults(t *testing.T) {
	r := startRun(t, *durationFlag)
	r.startLoad(40 * time.Millisecond)
	r.inflictFaults(newPlanner(r.seed, *durationFlag, testNetwork != nil), time.Now().Add(*durationFlag))
	r.settle()
	r.finish()
}

// finish stops the load, and fails the test if the run or its history is wrong.
func (r *run) finish() {
	r.failOn(r.checkServers())

	failure := context.Cause(r.ctx)
	if failure != nil {
		r.t.Error(failure)
		r.describeCluster()
	}
	r.cancel(nil)
	r.background.Wait()
	r.summarize()

	// A run that was cut short has messages on their way, which the whole check would take for lost.
	judge := r.history.Check
	if failure != nil && !errors.Is(failure, errOwed) {
		judge = r.history.Err
	}
	if err := judge(); err != nil {
		r.t.Errorf("the checker says:\n%v", err)
	}
}

// inflictFaults returns when the last fault is healed.
func (r *run) inflictFaults(plan *planner, end time.Time) {
	var active sync.WaitGroup
	defer active.Wait()
	for r.ctx.Err() == nil && time.Now().Before(end) {
		f := plan.next()
		if f.kind != wipe {
			active.Go(func() { r.inflict(f) })
			r.pause(min(f.untilNext, time.Until(end)))
			continue
		}
		// A copy may be lost only while the others are whole. The calm also shows whatever is stuck,
		// before a later fault shakes it loose.
		active.Wait()
		r.settle()
		r.load.resume()
		r.await(r.checkHealth)
		if r.ctx.Err() == nil {
			r.inflict(f)
			r.await(r.checkHealth)
		}
	}
}

// summarize prints without -v too, for a run in the package's own directory.
func (r *run) summarize() {
	total, counts := 0, []string{}
	for _, kind := range slices.Sorted(maps.Keys(r.inflicted)) {
		total += r.inflicted[kind]
		counts = append(counts, fmt.Sprintf("%d %s", r.inflicted[kind], kind))
	}
	fmt.Printf("%d faults: %s\n%v\n", total, strings.Join(counts, ", "), &r.load.tally)
}
