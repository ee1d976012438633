package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/replica"
)

// A partition's clock runs on the primary's steady time, so no step of a wall clock changes an age or a delay.
// The hosts' dates are asked for two things only: how long the partition was without a primary, and what date to show.

// Date is the date and time by the median clock of the partition's voters that answer.
type Date struct {
	Time time.Time
	// Agreed says that a majority of all the voters have about that time.
	Agreed bool
	// Own says that it was read from this host's clock, and so is not blurred by the network.
	Own bool
	// Doubt is how much later it may be. Without agreement there may be two middle clocks, and Time is the earlier.
	Doubt time.Duration
}

const (
	// The partition's date is corrected when it has been off by more than maxError for correctAfter. If it is behind
	// this host's own clock, the smaller maxOwnError applies, so that new messages do not look older than they are.
	maxError     = time.Second
	maxOwnError  = 10 * time.Millisecond
	correctAfter = 3 * time.Second
	checkEvery   = 500 * time.Millisecond
	// A clock that is within vouchedWithin of the last entry is taken to be right, since a wrong one would be there only by chance.
	vouchedWithin = time.Minute
)

// clock is the partition's clock during one term.
type clock struct {
	// The partition's time was start at the steady time began.
	began, start time.Time
	// ahead is how far the partition's time is ahead of the date, by the latest correction that was proposed.
	ahead time.Duration
	// unlogged says that the term began with a correction, which has yet to be proposed.
	unlogged bool
	// offSince is when the date was first found to be off, or the zero time.
	offSince, nextCheck time.Time
}

// startClock sets the clock by the date, so that the time without a primary counts. It always starts after the last entry.
//
// If either of two clocks may be right, it starts by the earlier, and takes the later for the date. So the time between them
// is counted neither now, against the stored messages, nor by the next primary, against those of this term.
func startClock(now time.Time, state *replica.State, date Date) clock {
	latest, ahead := state.Clock()
	// A date that is off at the start of a term is corrected at once.
	c := clock{began: now, start: date.Time.Round(0).Add(ahead), ahead: ahead, offSince: now.Add(-correctAfter)}
	vouched := c.start.Sub(latest).Abs() <= vouchedWithin
	if !c.start.After(latest) {
		c.start = latest.Add(1)
	}
	if date.Doubt > 0 && !vouched {
		c.ahead, c.unlogged = c.start.Sub(date.Time.Add(date.Doubt)), true
	}
	return c
}

// at turns a steady time into the partition's, and steady does the opposite.
func (c *clock) at(now time.Time) time.Time { return c.start.Add(now.Sub(c.began)) }
func (c *clock) steady(at int64) time.Time {
	return c.began.Add(time.Duration(at - c.start.UnixNano()))
}

// correct compares the partition's date with the hosts', and reports whether it has changed ahead.
func (c *clock) correct(now time.Time, date Date) bool {
	off := c.at(now).Sub(date.Time) - c.ahead
	tolerated := maxError
	if date.Own && off < 0 {
		tolerated = maxOwnError
	}
	switch {
	case !date.Agreed || off.Abs() <= tolerated:
		c.offSince = time.Time{}
	case c.offSince.IsZero():
		c.offSince = now
	case now.Sub(c.offSince) >= correctAfter:
		c.ahead += off
		c.offSince = time.Time{}
		return true
	}
	return false
}

// Time is the present by the partition's clock. Only that can be compared with the times in the state.
func (p *Partition) Time() time.Time { return p.time }

// date is the present as users are shown it.
func (p *Partition) date() time.Time { return p.time.Add(-p.clock.ahead) }

func (p *Partition) checkDate() {
	c := &p.clock
	if p.level < model.Level2 || p.now.Before(c.nextCheck) {
		return
	}
	c.nextCheck = p.now.Add(checkEvery)
	if c.correct(p.now, p.host.Date()) || c.unlogged {
		c.unlogged = false
		p.rounds.add(replica.Op{Kind: replica.OpClock, OpRecord: replica.OpRecord{Ahead: c.ahead}})
		// Messages that are scheduled for a date are due at another time now.
		p.wakeAll()
	}
}
