package load

import (
	"math"
	"testing"
	"time"
)

func TestAQuantileIsNeverLowAndLessThanOnePercentHigh(t *testing.T) {
	durations := []time.Duration{0, 1, 127, 128, 255, 256, 257, math.MaxInt64}
	for d := time.Duration(300); d < 100*time.Hour; d += d / 7 {
		durations = append(durations, d)
	}
	for _, d := range durations {
		var h histogram
		h.record(d)
		if got := h.quantile(0.5); got < d || got-d > d/100 {
			t.Errorf("%d ns came back as %d", d, got)
		}
	}
}

func TestQuantilesGoByRank(t *testing.T) {
	var h histogram
	if got := h.quantile(0.5); got != 0 {
		t.Errorf("the median of nothing is %v", got)
	}
	h.record(-time.Second)
	for d := range time.Duration(199) {
		h.record(199 - d)
	}
	for share, want := range map[float64]time.Duration{0.001: 0, 0.5: 99, 0.99: 197, 1: 199} {
		if got := h.quantile(share); got != want {
			t.Errorf("quantile %v of 0 to 199 ns is %v, want %v", share, got, want)
		}
	}
}

func TestAPauseCountsOnlyWhileAReceiptIsOwed(t *testing.T) {
	var p Pause
	for _, seconds := range [][2]int64{{100, 101}, {200, 207}, {201, 210}, {300, 301}} {
		p.Note(time.Unix(seconds[0], 0), time.Unix(seconds[1], 0))
	}
	if p.Longest != 7*time.Second {
		t.Errorf("got %v", p.Longest)
	}
}
