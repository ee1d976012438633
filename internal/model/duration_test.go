package model

import (
	"testing"
	"time"
)

func TestDurationsAreReadWithDaysAndWrittenShort(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0s": 0, "500ms": 500 * time.Millisecond, "10s": 10 * time.Second, "30m": 30 * time.Minute, "1m30s": 90 * time.Second,
		"1h10m": 70 * time.Minute, "24h": day, "36h": 36 * time.Hour, "7d": 7 * day,
	} {
		if got, ok := ParseDuration(text); !ok || got != want || FormatDuration(want) != text {
			t.Errorf("%s was read as %v, and written as %s", text, got, FormatDuration(want))
		}
	}
	for _, text := range []string{"1d12h", "1.5d"} {
		if got, _ := ParseDuration(text); got != 36*time.Hour {
			t.Errorf("%s was read as %v", text, got)
		}
	}
	for _, text := range []string{"", "d", "5", "-1h", "-1d", "1d-1h", "1h1d", "1m1d", "1d1d", "1dd", "200000d", "106751d24h", "1 d"} {
		if got, ok := ParseDuration(text); ok {
			t.Errorf("%q was read as %v", text, got)
		}
	}
}
