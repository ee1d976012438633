package main

import "testing"

const mib = 1 << 20

func TestTheCollectorKeepsLittleGarbageOnlyWhileLittleIsMade(t *testing.T) {
	for _, c := range []struct {
		name            string
		perSecond, live uint64
		want            int
	}{
		{"before the first collection", 0, 0, 100},
		{"a small idle server", 0, 4 * mib, 100},
		{"an idle crowd", 0, 200 * mib, 20},
		{"a crowd with a few messages", 10 * mib, 200 * mib, 60},
		{"a busy crowd", 20 * mib, 200 * mib, 100},
		{"a saturated queue", 500 * mib, 30 * mib, 100},
	} {
		var pace collectorPace
		if pace.afterSecond(c.perSecond, c.live); pace.percent != c.want {
			t.Errorf("%s: GOGC is %d, and not %d", c.name, pace.percent, c.want)
		}
	}
}

func TestMemoryIsGivenBackOnceACrowdHasArrivedAndNotAfterEveryBurst(t *testing.T) {
	var pace collectorPace
	for _, c := range []struct {
		name            string
		seconds         int
		perSecond, live uint64
		trims           int
	}{
		{"an empty server", 100, 0, 6 * mib, 0},
		{"while a crowd arrives", 5, 100 * mib, 50 * mib, 0},
		{"once it has", 1, 0, 50 * mib, 1},
		{"soon after another", trimSeconds - 1, 0, 100 * mib, 0},
		{"later", 1000, 0, 100 * mib, 1},
		{"after a few more", 1000, 0, 130 * mib, 0},
		{"when they have left", 1000, 0, 10 * mib, 0},
		{"when they are back", 1000, 0, 50 * mib, 1},
	} {
		trims := 0
		for range c.seconds {
			if pace.afterSecond(c.perSecond, c.live) {
				trims++
			}
		}
		if trims != c.trims {
			t.Errorf("%s: %d trims, and not %d", c.name, trims, c.trims)
		}
	}
}
