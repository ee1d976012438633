package server

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/admin"
	"github.com/ramify-mq/ramify/internal/link"
)

// Tokens and certificates are judged by the median of this host's clock and those at the far ends of the uplinks.

const (
	readClockEvery = 5 * time.Second
	// clockReadingLife is how long a reading counts once its link is down.
	clockReadingLife = time.Minute
)

// clockReading is what another host's clock showed at a moment of this process, which no step of a clock moves.
type clockReading struct{ showed, taken time.Time }

// keepReadingClock returns when ctx ends. A node reads each other node's own clock. A proxy may have only one parent,
// so it reads the time that the parent goes by.
func (s *Server) keepReadingClock(ctx context.Context, u *uplink, l *link.Link) {
	for {
		asking, cancel := context.WithTimeout(ctx, readClockEvery)
		showed, median, err := admin.ReadClock(asking, l.Call)
		cancel()
		if !s.isNode() {
			showed = median
		}
		if err == nil && !showed.IsZero() {
			u.clock.Store(&clockReading{showed, time.Now()})
		}
		select {
		case <-time.After(readClockEvery):
		case <-ctx.Done():
			return
		}
	}
}

// clocks lists what the clocks show now, this host's first.
func (s *Server) clocks() []time.Time {
	clocks := []time.Time{s.config.WallClock().Round(0)}
	for _, u := range s.uplinks.all() {
		if reading := u.clock.Load(); reading != nil && time.Since(reading.taken) < clockReadingLife {
			clocks = append(clocks, reading.showed.Add(time.Since(reading.taken)))
		}
	}
	return clocks
}

// now is the time by the median clock. Of two it is the earlier, so one clock that is ahead ends nothing early.
func (s *Server) now() time.Time { return admin.Median(s.clocks(), time.Time.Compare) }

// clockChecked is false while a process that has just started waits to hear another's clock.
func (s *Server) clockChecked() bool {
	return time.Since(s.servingSince) > readClockEvery || len(s.uplinks.all()) == 0 || len(s.clocks()) > 1
}

func (s *surroundings) Now() time.Time     { return (*Server)(s).now() }
func (s *surroundings) ClockChecked() bool { return (*Server)(s).clockChecked() }
