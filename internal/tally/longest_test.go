package tally

import (
	"testing"
	"time"
)

func TestTheLongestIsShownForAtLeastAMinuteAndAtMostTwo(t *testing.T) {
	var l Longest
	at := func(seconds int64) time.Time { return time.Unix(6000+seconds, 0) }
	want := func(seconds int64, longest time.Duration) {
		t.Helper()
		if got := l.Recent(at(seconds)); got != longest {
			t.Errorf("after %d s it is %v, want %v", seconds, got, longest)
		}
	}
	want(0, 0)
	l.Observe(at(10), 3)
	l.Observe(at(59), 9)
	l.Observe(at(59), 4)
	l.Observe(at(61), 5)
	want(119, 9)
	want(120, 5)
	l.Observe(at(121), 2)
	want(180, 2)
	want(240, 0)
}
