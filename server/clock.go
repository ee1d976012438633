package server

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/server/admin"
)

// Tokens and certificates are judged by the median of this host's clock and those at the far ends of the uplinks,
// once three have had a say. Until then they are judged by this host's own.

const (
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

// keepReadingClock returns when ctx ends. A node reads each other node's own clock. A proxy may have only one parent,
// so it reads the time that the parent goes by.
func (s *Server) keepReadingClock(ctx context.Context, u *uplink, l *link.Link) {
	for {
		asking, cancel := context.WithTimeout(ctx, readClockEvery)
		showed, goesBy, err := admin.ReadClock(asking, l.Call)
		cancel()
		reading := clockReading{showed: showed, taken: time.Now()}
		if !s.isNode() {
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

// clock lets no single other clock overrule this host's, since either of two may be the wrong one.
func (s *Server) clock() admin.Clock {
	own, uplinks := s.config.WallClock().Round(0), s.uplinks.all()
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
	since := s.servingSince.Load()
	clock := admin.Clock{Now: own, Earliest: admin.Median(all, time.Time.Compare), Backed: len(backed) > 0 || len(all) > 2,
		Checked: len(all) > 1 || len(uplinks) == 0 || since != nil && time.Since(*since) > readClockEvery}
	if len(backed) > 0 {
		clock.Earliest = admin.Median(backed, time.Time.Compare)
	}
	if clock.Backed {
		clock.Now = clock.Earliest
	}
	return clock
}

func (s *Server) now() time.Time { return s.clock().Now }

func (s *surroundings) Clock() admin.Clock { return (*Server)(s).clock() }
