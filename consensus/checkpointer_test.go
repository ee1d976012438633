package consensus

import "testing"

func TestALargerCheckpointWaitsForMoreGrowthOrMoreTime(t *testing.T) {
	const mib = 1 << 20
	for _, c := range []struct {
		state, grown int64
		// seconds is how long the checkpoint waits.
		seconds int
	}{
		{state: 1000, grown: 1, seconds: 10},
		{state: 1000, grown: 32 * mib},
		{state: 10 * mib, grown: 10 * mib, seconds: 110},
		{state: 10 * mib, grown: 39 * mib, seconds: 10},
		{state: 10 * mib, grown: 40 * mib},
		{state: 100 * mib, grown: 100 * mib, seconds: 1010},
		{state: 100 * mib, grown: 131 * mib, seconds: 70},
		{state: 100 * mib, grown: 132 * mib},
	} {
		last := checkpointer{lastBytes: c.state, grown: c.grown}
		due := c.seconds * ticksInSecond
		if !last.isDue(due, 32*mib, false) || due > 0 && last.isDue(due-1, 32*mib, false) {
			t.Errorf("%+v: the checkpoint comes at another time", c)
		}
	}
}
