package client

import (
	"errors"
	"testing"
	"time"
)

func TestAPositionIsAWordAnOffsetATimeOrADurationAgo(t *testing.T) {
	noon := AtTime(time.Date(2026, 3, 4, 12, 0, 0, 0, time.Local)).String()
	for text, want := range map[string]string{
		"oldest": "oldest", "now": "now", "0": "0", "2026": "2026", "0s": "now", "90m": "1h30m", "7d": "7d",
		"2026-03-04T05:00:00.000000001Z": "2026-03-04T05:00:00.000000001Z", "2026-03-04T05:00:00+02:00": "2026-03-04T03:00:00Z",
		"2026-03-04 12:00": noon, "2026-03-04T12:00:00": noon, "0001-01-01T00:00:00Z": "1970-01-01T00:00:00Z",
	} {
		if got, err := ParsePosition(text); err != nil || got.String() != want {
			t.Errorf("%s was read as %v, %v", text, got, err)
		}
	}
	if far, _ := ParsePosition("9999-01-01"); far.at.Time.UnixNano() < time.Now().UnixNano() {
		t.Errorf("the year 9999 has become %v", far)
	}
	for _, text := range []string{"", "-1", "-1h", "1.5", "newest", "2026-13-01", "18446744073709551616"} {
		if got, err := ParsePosition(text); !errors.Is(err, ErrInvalid) {
			t.Errorf("%q was read as %v, %v", text, got, err)
		}
	}
}
