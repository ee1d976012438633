package replica

import (
	"math"
	"slices"
	"time"
)

// A partition has a clock of its own, which never steps. Ages and delays are measured on it, and each entry has its time.
// It starts as the date, and comes to differ from the date when the hosts' clocks are set: see package primary.

// maxCorrections bounds the list. A message that is older than all of them is dated by the oldest.
const maxCorrections = 256

// dates turns times of the partition's clock into the dates that users see, and back. Both are in Unix nanoseconds.
// It ascends by From, and is replaced, never changed.
type dates []correction

// correction says how far the clock is ahead of the date, from one of its times on.
type correction struct {
	From  int64         `msgpack:"from"`
	Ahead time.Duration `msgpack:"ahead"`
}

func (ds dates) corrected(from int64, ahead time.Duration) dates {
	if len(ds) == 0 {
		ds = dates{{}}
	}
	return append(slices.Clone(ds[max(len(ds)+1-maxCorrections, 0):]), correction{from, ahead})
}

// Date converts a time of the partition's clock to the date that users see. A correction never changes the date of an earlier time.
func (s *State) Date(time int64) int64 {
	for i, c := range slices.Backward(s.dates) {
		if i == 0 || c.From <= time {
			return time - int64(c.Ahead)
		}
	}
	return time
}

// timeOf converts a date to the partition's time. If a correction has made the date come twice, it takes the later.
func (s *State) timeOf(date time.Time) int64 {
	until := int64(math.MaxInt64)
	for i, c := range slices.Backward(s.dates) {
		if at := nanoseconds(date.Add(c.Ahead)); i == 0 || c.From <= at {
			return min(at, until)
		}
		until = c.From
	}
	return nanoseconds(date)
}

// nanoseconds is like UnixNano, but clamps a time that is out of range.
func nanoseconds(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }

// Clock returns the latest time of any entry, and how far the partition's clock is ahead of the date.
func (s *State) Clock() (latest time.Time, ahead time.Duration) {
	return time.Unix(0, s.now), s.ahead()
}

func (s *State) ahead() time.Duration {
	if len(s.dates) == 0 {
		return 0
	}
	return s.dates[len(s.dates)-1].Ahead
}
