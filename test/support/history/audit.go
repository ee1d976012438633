package history

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Holdings is what the broker says that it holds for an app.
type Holdings struct {
	Era
	Unsettled, Scheduled, Dead wire.Ranges
	// Attempts returns what a message has cost, and when its delay after the last failure ends.
	Attempts func(offset uint64) (failures uint32, due int64)
	Expired  uint64
}

// Audit holds the broker's state against the ledger, so that nothing changes but by what the ledger was told.
// No operation may be under way.
func (l *Ledger) Audit(apps []Holdings) {
	q := l.queue
	defer q.lock()()
	l.audited = max(len(l.settings)-1, 0)
	for _, a := range l.accounts {
		l.closeBirths(a)
	}
	registered := slices.DeleteFunc(slices.Clone(l.accounts), func(a *account) bool { return a.App == "" })
	if !slices.EqualFunc(apps, registered, func(h Holdings, a *account) bool { return h.Era == a.Era }) {
		q.report(Unaccounted, "it has %d apps, which are not the %d that were registered, in their generations", len(apps), len(registered))
		return
	}
	for i, a := range registered {
		l.audit(a, apps[i])
	}
}

func (l *Ledger) audit(a *account, h Holdings) {
	q := l.queue
	l.auditPlace(a, &h, unsettled, h.Unsettled)
	l.auditPlace(a, &h, scheduled, h.Scheduled)
	l.auditPlace(a, &h, dead, h.Dead)
	if h.Expired != a.expired {
		q.report(Unaccounted, "%d messages have expired for app %s, and the broker counts %d", a.expired, a.App, h.Expired)
	}
	if a.held == h.Unsettled.Len()+h.Scheduled.Len()+h.Dead.Len() {
		return
	}
	held := h.Unsettled.Union(h.Scheduled).Union(h.Dead)
	for offset := range uint64(len(a.standings)) {
		if s := &a.standings[offset]; s.optional {
			a.end(offset, "discarded")
		} else if s.place != gone && !held.Has(offset) {
			q.report(Lost, "offset %d is %v for app %s, and the broker does not hold it", offset, s, a.App)
		}
	}
}

// auditPlace judges the messages that the broker has in one place.
func (l *Ledger) auditPlace(a *account, h *Holdings, where place, offsets wire.Ranges) {
	now := l.period.now
	for offset := range offsets.Offsets {
		s := &a.standings[offset]
		s.optional = false
		switch failures, due := h.Attempts(offset); {
		case s.place != where || s.failures != failures:
			l.queue.report(Unaccounted, "offset %d is %v for app %s, and for the broker it is %v after %d", offset, s, a.App, where, failures)
		case max(s.due, now) != max(due, now):
			l.queue.report(Unaccounted, "offset %d is delayed until %d for app %s, and for the broker until %d", offset, s.due, a.App, due)
		}
	}
}
