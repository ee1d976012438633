package tally

import (
	"sync/atomic"
	"time"
)

// Longest is the longest of the durations that were observed in this minute and the last. Any goroutine may use it.
type Longest struct {
	// minutes has the even minutes and the odd ones.
	minutes [2]atomic.Pointer[longestOfMinute]
}

type longestOfMinute struct {
	minute int64
	took   time.Duration
}

func minuteOf(now time.Time) int64 { return now.Unix() / 60 }

// Observe records a duration. It writes to shared memory only if that is the longest of its minute.
func (l *Longest) Observe(now time.Time, took time.Duration) {
	minute := minuteOf(now)
	for slot := &l.minutes[minute&1]; ; {
		record := slot.Load()
		if record != nil && record.minute == minute && record.took >= took {
			return
		}
		if slot.CompareAndSwap(record, &longestOfMinute{minute, took}) {
			return
		}
	}
}

// Recent returns the longest duration of this minute and the last, or 0 if there was none.
func (l *Longest) Recent(now time.Time) (longest time.Duration) {
	for i := range l.minutes {
		if record := l.minutes[i].Load(); record != nil && record.minute >= minuteOf(now)-1 {
			longest = max(longest, record.took)
		}
	}
	return longest
}
