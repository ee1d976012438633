package history

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// deathPrecision is how much later than its death a dead letter's age may begin.
const deathPrecision = time.Second

// period is the entries since the queue was last at rest. That is one entry, unless an operation takes several steps.
// The ledger hears of an operation once, and knows only that each of its effects fell somewhere in the period.
type period struct {
	began, now int64
	// firstLevel is the partition's level before those entries, and level the present one.
	firstLevel, level model.Level
	// ahead is how far the partition's clock is ahead of the date. The other two bound what it has been.
	ahead, leastAhead, mostAhead time.Duration
}

// Reached announces the next entry, with the partition's level before it, and how far its clock was ahead of the date.
func (l *Ledger) Reached(now int64, level model.Level, ahead time.Duration) {
	defer l.queue.lock()()
	if !l.Changing {
		l.period = period{began: now, firstLevel: level, level: level, ahead: ahead, leastAhead: ahead, mostAhead: ahead}
	}
	l.period.now = now
}

// Raised says that the entry takes the partition to a level.
func (l *Ledger) Raised(level model.Level) {
	defer l.queue.lock()()
	l.period.level = max(l.period.level, level)
}

// DateCorrected says that the entry changes how far the partition's clock is ahead of the date.
func (l *Ledger) DateCorrected(ahead time.Duration) {
	defer l.queue.lock()()
	s := &l.period
	s.ahead, s.leastAhead, s.mostAhead = ahead, min(s.leastAhead, ahead), max(s.mostAhead, ahead)
}

// birth bounds the time from which a message's age runs for an app. The two are equal where the ledger knows it exactly.
type birth struct {
	earliest, latest int64
	// open says that the age has begun again in the present period, so latest is not known yet.
	open bool
	// cameDue says that it began when the message was due, or at a retry before that.
	cameDue bool
}

// atStoring is the birth of a message that has no age of its own.
func (l *Ledger) atStoring(offset uint64) birth {
	stored := l.messages[offset].time
	return birth{earliest: stored, latest: stored}
}

// reborn is the birth of a message whose age begins again, at a time or later in the period. Below level 5 no age does.
func (l *Ledger) reborn(offset uint64, earliest int64) birth {
	b := l.atStoring(offset)
	b.open = true
	if l.period.firstLevel >= model.Level5 {
		b.earliest = earliest
	}
	return b
}

// closeBirths is called at the end of a period.
func (l *Ledger) closeBirths(a *account) {
	for offset := range uint64(len(a.standings)) {
		s := &a.standings[offset]
		if !s.born.open {
			continue
		}
		s.born.open = false
		switch {
		case l.period.level < model.Level5:
		case s.place == dead:
			s.born.latest = l.period.now + int64(deathPrecision)
		case s.born.cameDue:
			earliest, latest := l.dueBetween(offset)
			// A date that was corrected may have passed before the put, and no age begins that early.
			s.born.earliest, s.born.latest = min(s.born.earliest, earliest), min(l.period.now, max(latest, l.messages[offset].time))
		default:
			s.born.latest = l.period.now
		}
	}
}

// lifetime is the age at which a domain's messages expire in a place.
func (p place) lifetime(d *model.Domain) int64 {
	if p == dead && d.HasDeadTTL {
		return limit(d.DeadTTL)
	}
	return limit(d.TTL)
}

// LagLimited records an app's new max-lag.
func (l *Ledger) LagLimited(app string, lag time.Duration) {
	defer l.queue.lock()()
	a := l.account(app)
	a.maxLag, a.leastLag = limit(lag), min(a.leastLag, limit(lag))
}

// mayExpire reports whether a message is old enough to expire. It allows for a limit that was raised while the expiry was being committed.
func (l *Ledger) mayExpire(a *account, offset uint64, now int64) bool {
	s := &a.standings[offset]
	return s.place != scheduled && now-s.born.earliest > min(a.leastLag, l.least(offset, s.place.lifetime))
}

// tooOld reports whether a message is past the age at which it may be dispatched.
func (l *Ledger) tooOld(a *account, offset uint64, now int64) bool {
	s := &a.standings[offset]
	return now-s.born.latest > min(a.maxLag, s.place.lifetime(l.domain()))
}

// Expired records that messages are too old for an app.
func (l *Ledger) Expired(app string, offsets wire.Ranges, now int64) {
	defer l.queue.lock()()
	l.expire(l.account(app), offsets, now)
}

// ExpiredByOldRules is Expired for an expiry that was decided below level 5, and so by the TTL and the times of storing.
// The level may have risen while it was being committed.
func (l *Ledger) ExpiredByOldRules(app string, offsets wire.Ranges, now int64) {
	defer l.queue.lock()()
	a := l.account(app)
	for offset := range offsets.Offsets {
		if l.messages[offset].level < model.Level5 {
			a.standings[offset].born = l.atStoring(offset)
		}
	}
	l.expire(a, offsets, now)
}

func (l *Ledger) expire(a *account, offsets wire.Ranges, now int64) {
	for offset := range offsets.Offsets {
		if s := &a.standings[offset]; !l.mayExpire(a, offset, now) {
			l.queue.report(Lost, "offset %d is %v for app %q, and expires at the age of %v", offset, s, a.App, time.Duration(now-s.born.earliest))
		}
		a.end(offset, "expired")
		a.expired++
	}
}
