package model

import (
	"fmt"
	"math"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseDuration reads a length of time that is not negative. Beside Go's units it knows days, which come first: 7d, 1d12h.
func ParseDuration(text string) (time.Duration, bool) {
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0"
	}
	asHours, daysErr := time.ParseDuration(days + "h")
	others, err := time.ParseDuration(rest)
	if daysErr != nil || err != nil || strings.Trim(days, "0123456789.") != "" || strings.ContainsAny(rest, "+-") ||
		asHours > (math.MaxInt64-others)/24 {
		return 0, false
	}
	return asHours*24 + others, true
}

// FormatDuration writes what ParseDuration reads, without the parts that are 0.
func FormatDuration(d time.Duration) string {
	if d > day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
