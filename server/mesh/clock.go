package mesh

import (
	"context"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/process"
)

const (
	methodClock    = "clock"
	readClockEvery = 5 * time.Second
	// clockReadingLife is how long a reading counts once its link is down.
	clockReadingLife = time.Minute
)

// clockReading is what another host's clock showed at a moment of this process, which no step of a clock moves.
type clockReading struct {
	showed, taken time.Time
	// backed says that it is already the median of three or more.
	backed bool
}

// clockAnswer has times in microseconds since 1970.
type clockAnswer struct {
	Own    int64 `msgpack:"own"`
	Median int64 `msgpack:"median"`
	Backed bool  `msgpack:"backed"`
}

// Methods has the call by which others read this process's clock.
func (m *Mesh) Methods() rpc.Methods {
	return rpc.Methods{methodClock: rpc.Record(m.answerClock).For(auth.RoleNode, auth.RoleProxy).Locally()}
}

func (m *Mesh) answerClock() clockAnswer {
	answer := clockAnswer{Own: m.config.WallClock().UnixMicro()}
	if clock := m.Clock(); clock.Checked {
		answer.Median, answer.Backed = clock.Now.UnixMicro(), clock.Backed
	}
	return answer
}

// ReadClock asks a node or a proxy what its own clock shows, and what time it goes by. That is zero while its clock is unchecked.
func ReadClock(ctx context.Context, send rpc.Send) (own time.Time, goesBy process.Clock, err error) {
	body, err := send(ctx, wire.Call{Method: methodClock})
	if err != nil {
		return own, goesBy, err
	}
	var answer clockAnswer
	decoder := wire.NewDecoder(body)
	wire.DecodeRecord(decoder, &answer)
	if answer.Median != 0 {
		goesBy = process.Clock{Now: time.UnixMicro(answer.Median), Backed: answer.Backed, Checked: true}
	}
	return time.UnixMicro(answer.Own), goesBy, decoder.Err()
}

// keepReadingClock returns when ctx ends. A node reads each other node's own clock. A proxy may have only one parent,
// so it reads the time that the parent goes by.
func (u *uplink) keepReadingClock(ctx context.Context, l *link.Link) {
	for {
		asking, cancel := context.WithTimeout(ctx, readClockEvery)
		showed, goesBy, err := ReadClock(asking, l.Call)
		cancel()
		reading := clockReading{showed: showed, taken: time.Now()}
		if !u.mesh.proc.IsNode() {
			reading.showed, reading.backed = goesBy.Now, goesBy.Backed
		}
		if err == nil && !reading.showed.IsZero() {
			u.clock.Store(&reading)
		}
		select {
		case <-time.After(readClockEvery):
		case <-ctx.Done():
			return
		}
	}
}

// Clock is the median of this host's clock and those at the far ends of its links, once three have had a say.
// Until then it is this host's own, since either of two clocks may be the wrong one.
func (m *Mesh) Clock() process.Clock {
	own := m.config.WallClock().Round(0)
	uplinks := m.all()
	all := []time.Time{own}
	var backed []time.Time
	for _, u := range uplinks {
		if reading := u.clock.Load(); reading != nil && time.Since(reading.taken) < clockReadingLife {
			shows := reading.showed.Add(time.Since(reading.taken))
			all = append(all, shows)
			if reading.backed {
				backed = append(backed, shows)
			}
		}
	}
	clock := process.Clock{Now: own, Earliest: Median(all, time.Time.Compare), Backed: len(backed) > 0 || len(all) > 2,
		Checked: len(all) > 1 || len(uplinks) == 0 || m.proc.Gate.OpenFor() > readClockEvery}
	if len(backed) > 0 {
		clock.Earliest = Median(backed, time.Time.Compare)
	}
	if clock.Backed {
		clock.Now = clock.Earliest
	}
	return clock
}

// Median is the middle one of some values, or the lower of the two in the middle.
func Median[T any](values []T, compare func(a, b T) int) T {
	return slices.SortedFunc(slices.Values(values), compare)[(len(values)-1)/2]
}
