package runner

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
)

// recorder is a loop that notes the number of events in each turn.
type recorder struct {
	loop.Core
	events, ticks int
	turns         []int
}

func (r *recorder) Begin(time.Time) { r.events = 0 }
func (r *recorder) Tick()           { r.ticks++ }
func (r *recorder) Close()          {}

func (r *recorder) Flush() time.Time {
	if r.events > 0 {
		r.turns = append(r.turns, r.events)
	}
	return time.Time{}
}

func newRecorder() (*process.Process, *Runner[*recorder]) {
	proc := process.New(zap.NewNop())
	r := newRunner[*recorder](proc)
	r.Core = new(recorder)
	return proc, r
}

func TestWaitingEventsShareATurnAndOnlyRaftKeepsAnIdleLoopTicking(t *testing.T) {
	for drivesRaft, wantTicks := range map[bool]int{true: 10, false: 0} {
		synctest.Test(t, func(t *testing.T) {
			proc, r := newRecorder()
			for range 3 {
				r.Post(func() { r.Core.events++ })
			}
			proc.Go(func() { r.run(drivesRaft, new(tally.Longest)) })
			time.Sleep(10*consensus.TickEvery + consensus.TickEvery/2)
			proc.Stop()
			proc.Wait()
			if !slices.Equal(r.Core.turns, []int{3}) || r.Core.ticks != wantTicks {
				t.Errorf("with drivesRaft %v, the turns had %v events, and there were %d ticks", drivesRaft, r.Core.turns, r.Core.ticks)
			}
		})
	}
}

func TestACallThatHasFailedNeverRuns(t *testing.T) {
	proc, r := newRecorder()
	proc.Stop()
	if err := r.Call(func(*recorder) { t.Error("it ran") }); !errors.Is(err, process.ErrStopping) {
		t.Errorf("it gave %v", err)
	}
	(<-r.inbox)()
}
