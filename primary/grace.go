package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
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
	// rollUntil holds back all dispatch until the lost consumers are back: as many as expected in an ordered domain,
	// and the active one in an exclusive domain. They may still be working on a key, or in their turn.
	rollUntil time.Time
	expected  int
	// These are noted when a report comes, and become times at the next tick.
	pauseFor, floorFor, rollFor time.Duration

	logged replica.Attendance
}

// begin waits for those who were attached to the primary before this one.
func (g *grace) begin(termStart time.Time, before replica.Attendance) {
	g.logged = before
	if before.Attended {
		g.pauseUntil, g.floorUntil, g.floor = termStart.Add(claimGrace), termStart.Add(standbyGrace), before.Top
	}
	if before.Consumers > 0 || before.Active != (wire.ConsumerID{}) {
		g.rollUntil, g.expected = termStart.Add(standbyGrace), before.Consumers
	}
}

// restart is for a seek, after which all consumers come back at once and hold nothing.
func (g *grace) restart(now time.Time) {
	g.begin(now, g.logged)
	g.pauseUntil = time.Time{}
}

// callRoll waits for lost consumers who may be in the middle of something.
func (g *grace) callRoll(silence time.Duration) {
	g.rollFor, g.expected = max(g.rollFor, standbyGrace-max(silence, 0)), g.logged.Consumers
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
	update(&g.rollUntil, &g.rollFor)
	return routing.Sooner(routing.Sooner(g.pauseUntil, g.floorUntil), g.rollUntil)
}

func (g *grace) paused() bool { return !g.pauseUntil.IsZero() || !g.rollUntil.IsZero() }

func (g *grace) admits(priority int32) bool { return !g.hasFloor() || priority >= g.floor }

// attend sees who is there, ends the waits that are over, and logs whom the next primary should wait for.
// It returns when a wait ends by itself.
func (a *app) attend(now time.Time) (due time.Time) {
	g := &a.grace
	due = g.tick(now)
	var present replica.Attendance
	for _, l := range a.lanes {
		if l.attended && !present.Attended {
			present.Attended, present.Top = true, l.priority()
		}
		if a.order != nil {
			present.Consumers += l.class.Consumers
		}
	}
	if g.hasFloor() && (!present.Attended || g.floor > present.Top) {
		present.Attended, present.Top = true, g.floor
	}

	if a.exclusive() {
		active, best := a.contenders()
		if active != nil || a.turn.consumerID == (wire.ConsumerID{}) {
			g.rollUntil = time.Time{}
		}
		a.passTurn(best)
	} else if a.turn.consumerID, a.turn.lane = (wire.ConsumerID{}), nil; a.order == nil || present.Consumers >= g.expected {
		g.rollUntil = time.Time{}
	}
	if a.order != nil && !g.rollUntil.IsZero() {
		present.Consumers = max(present.Consumers, g.expected)
	}

	present.Active, present.Epoch = a.turn.consumerID, a.turn.epoch
	if present != g.logged {
		a.add(replica.Op{Kind: replica.OpAttend, Attendance: present})
		if present.Epoch != g.logged.Epoch {
			a.holdRound = a.queue.round
		}
		g.logged = present
	}
	return due
}
