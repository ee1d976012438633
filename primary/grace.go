package primary

import (
	"time"

	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

const (
	// claimGrace is the time that consumers have, after a failover or the loss of a hop, to say what they hold.
	claimGrace = 500 * time.Millisecond
	// standbyGrace is how long after they were last heard lost consumers keep lower priorities from their work.
	standbyGrace = 5 * time.Second
)

// grace is an app's wait for consumers that were cut off and are probably on their way back.
type grace struct {
	// pauseUntil holds back all dispatch, and floorUntil the priorities below floor. The zero time is no wait.
	pauseUntil, floorUntil time.Time
	floor                  int32
	// These are noted when a report comes, and become times at the next tick.
	pauseFor, floorFor time.Duration

	logged replica.Attendance
}

// begin waits for those who were attached to the primary before this one.
func (g *grace) begin(termStart time.Time, before replica.Attendance) {
	if g.logged = before; before.Attended {
		g.pauseUntil, g.floorUntil, g.floor = termStart.Add(claimGrace), termStart.Add(standbyGrace), before.Top
	}
}

func (g *grace) hasFloor() bool { return !g.floorUntil.IsZero() || g.floorFor > 0 }

func (g *grace) stranded(priority int32, silence time.Duration, holding bool) {
	if holding {
		g.pauseFor = claimGrace
	}
	if wait := standbyGrace - max(silence, 0); wait > 0 && (!g.hasFloor() || priority >= g.floor) {
		g.floor, g.floorFor = priority, wait
	}
}

// arrived lifts the floor when a consumer of its priority is back.
func (g *grace) arrived(priority int32) {
	if priority >= g.floor {
		g.floorUntil, g.floorFor = time.Time{}, 0
	}
}

// tick ends the waits that are over, and returns when the next one is.
func (g *grace) tick(now time.Time) time.Time {
	update := func(until *time.Time, wait *time.Duration) {
		if *wait > 0 {
			*until, *wait = now.Add(*wait), 0
		} else if !now.Before(*until) {
			*until = time.Time{}
		}
	}
	update(&g.pauseUntil, &g.pauseFor)
	update(&g.floorUntil, &g.floorFor)
	return routing.Sooner(g.pauseUntil, g.floorUntil)
}

func (g *grace) paused() bool { return !g.pauseUntil.IsZero() }

func (g *grace) admits(priority int32) bool { return !g.hasFloor() || priority >= g.floor }

// attendance is whom the next primary should wait for, and whether the log has yet to be told.
func (g *grace) attendance(lanes []*lane) (now replica.Attendance, changed bool) {
	for _, l := range lanes {
		if l.attended {
			now = replica.Attendance{Attended: true, Top: l.priority()}
			break
		}
	}
	if g.hasFloor() && (!now.Attended || g.floor > now.Top) {
		now = replica.Attendance{Attended: true, Top: g.floor}
	}
	changed, g.logged = now != g.logged, now
	return now, changed
}
