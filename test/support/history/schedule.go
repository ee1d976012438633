package history

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// noteSchedule decides whether a message that has just been stored must wait. One for a date that has passed need not.
func (l *Ledger) noteSchedule(offset uint64) {
	m := &l.messages[offset]
	if m.Schedule == (wire.Schedule{}) {
		return
	}
	if m.level < model.Level5 {
		l.queue.report(Early, "offset %d is stored with %+v at level %d, which cannot keep it waiting", offset, m.Schedule, m.level)
	}
	// A put takes effect in its own entry, so the present date counts, even in the middle of a long operation.
	m.waits = m.Schedule.Delay > 0 || m.Schedule.NotBefore+int64(l.period.ahead) > m.time
}

// dueBetween bounds a scheduled message's due time, by the partition's clock. The two differ only if the date has just been corrected.
func (l *Ledger) dueBetween(offset uint64) (earliest, latest int64) {
	m := &l.messages[offset]
	if date := m.Schedule.NotBefore; date != 0 {
		return date + int64(l.period.leastAhead), date + int64(l.period.mostAhead)
	}
	due := m.time + int64(m.Schedule.Delay)
	return due, due
}

// give makes an app owed a message that it did not hold.
func (l *Ledger) give(a *account, offset uint64) *standing {
	to := unsettled
	if l.messages[offset].waits {
		to = scheduled
	}
	s := a.move(offset, to)
	s.born = l.atStoring(offset)
	return s
}

// CalledDue judges a primary's word that the time of some messages has come. That may take effect some entries later, with CameDue.
func (l *Ledger) CalledDue(messages wire.Ranges) {
	defer l.queue.lock()()
	for offset := range messages.Offsets {
		if due, _ := l.dueBetween(offset); due > l.period.now {
			l.queue.report(Early, "offset %d is called due %v before its time", offset, time.Duration(due-l.period.now))
		}
	}
}

// CameDue records that some messages wait no longer, for one app or for no name for all, and for any later one.
func (l *Ledger) CameDue(app string, messages wire.Ranges) {
	defer l.queue.lock()()
	l.endWaits(app, messages)
}

// Retried records an operator's retry. It is CameDue at any time, and also ends the delays after failures.
func (l *Ledger) Retried(app string, messages wire.Ranges) {
	defer l.queue.lock()()
	l.endWaits(app, messages)
	for _, a := range l.accountsOf(app) {
		for offset := range a.among(messages, unsettled) {
			a.standings[offset].due = 0
		}
	}
}

func (l *Ledger) endWaits(app string, messages wire.Ranges) {
	line := l.nextLine()
	for _, a := range l.accountsOf(app) {
		for offset := range a.among(messages, scheduled) {
			s := &a.standings[offset]
			due, _ := l.dueBetween(offset)
			s.place, s.line = unsettled, line
			s.born = birth{earliest: min(due, l.period.now), open: true, cameDue: true}
		}
	}
	for offset := range messages.Offsets {
		l.messages[offset].waits = l.messages[offset].waits && app != ""
	}
}

// ScheduledBy reports whether some app has a scheduled message that is due by a time. A drain waits until none has.
func (l *Ledger) ScheduledBy(time int64) bool {
	defer l.queue.lock()()
	for _, a := range l.accounts {
		for offset := range a.among(everything, scheduled) {
			if _, due := l.dueBetween(offset); due <= time {
				return true
			}
		}
	}
	return false
}

// checkDrained allows an app to be left only with messages that were not due at the last entry.
func (l *Ledger) checkDrained(a *account) {
	left := a.held
	for offset := range a.among(everything, scheduled) {
		if _, due := l.dueBetween(offset); due > l.period.now {
			left--
		}
	}
	if left > 0 {
		l.queue.report(Stuck, "app %s is left with %d messages", a.App, left)
	}
}
