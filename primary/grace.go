package primary

import (
	"time"

	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

const (
	// claimGrace is the time that consumers have, after a failover or the loss of a hop, to say what they hold.
	claimGrace = 500 * time.Millisecond
	// standbyGrace is how long other consumers are kept from the work of lost ones, from when those were last heard.
	standbyGrace = 5 * time.Second
)

// grace is an app's three waits for consumers that were cut off, and are probably on their way back.
type grace struct {
	// claims stops all dispatch, so that a message which a consumer still holds is not given to another.
	claims graceTimer
	// priority stops dispatch below the floor, until a consumer of that priority is back.
	priority graceTimer
	floor    int32
	// workers stops all dispatch until the consumers that may still be working are back. In an exclusive domain
	// that is the active one, and in an ordered domain as many as expected.
	workers  graceTimer
	expected int
}

// graceTimer is one wait. A report that starts it comes without the time, so its length is pending until the next tick.
type graceTimer struct {
	pending time.Duration
	// until is the zero time unless the timer is running.
	until time.Time
}

func (t *graceTimer) running() bool { return !t.until.IsZero() }

func (t *graceTimer) stop() { t.until = time.Time{} }

// tick starts a wait that is pending, or ends one that is over. It returns when the wait ends, or the zero time.
func (t *graceTimer) tick(now time.Time) time.Time {
	if t.pending > 0 {
		*t = graceTimer{until: now.Add(t.pending)}
	} else if !now.Before(t.until) {
		t.stop()
	}
	return t.until
}

// begin starts the waits for the consumers that were there before some moment.
func (g *grace) begin(start time.Time, before replica.Attendance) {
	if before.Attended {
		g.claims.until = start.Add(claimGrace)
		g.priority.until = start.Add(standbyGrace)
		g.floor = before.Top
	}
	if before.Consumers > 0 || before.Active != nobody {
		g.workers.until = start.Add(standbyGrace)
		g.expected = before.Consumers
	}
}

func (g *grace) awaitWorkers(expected int, wait time.Duration) {
	g.workers.pending = max(g.workers.pending, wait)
	g.expected = expected
}

// awaitPriority holds lower priorities back, unless a higher one is awaited already.
func (g *grace) awaitPriority(priority int32, wait time.Duration) {
	if wait > 0 && g.admits(priority) {
		g.floor = priority
		g.priority.pending = wait
	}
}

// arrived lifts the floor when a consumer of its priority, or a higher one, has come.
func (g *grace) arrived(priority int32) {
	if priority >= g.floor {
		g.priority = graceTimer{}
	}
}

// tick moves all the timers on, and returns when the next wait ends, or the zero time.
func (g *grace) tick(now time.Time) time.Time {
	due := g.claims.tick(now)
	due = routing.Sooner(due, g.priority.tick(now))
	return routing.Sooner(due, g.workers.tick(now))
}

// paused reports whether nothing at all may be dispatched.
func (g *grace) paused() bool { return g.claims.running() || g.workers.running() }

func (g *grace) hasFloor() bool { return g.priority.running() || g.priority.pending > 0 }

// lowestPriority is the lowest that may be served.
func (g *grace) lowestPriority() int32 {
	if g.hasFloor() {
		return g.floor
	}
	return anyPriority
}

func (g *grace) admits(priority int32) bool { return priority >= g.lowestPriority() }
