package history

import (
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// account is where each message stands with one registered app.
type account struct {
	*era
	filter Filter
	// standings is indexed by offset, and held counts those that are not gone.
	standings []standing
	held      int
	// maxLag is the app's present one, and leastLag the lowest that it has had.
	maxLag, leastLag int64
	expired          uint64
	served           served
}

type place uint8

const (
	gone place = iota
	unsettled
	dead
)

type standing struct {
	place place
	// optional is an unsettled message that the queue was free to have discarded, until an audit shows whether it had.
	optional bool
	// end is how the message last went.
	end string
	attempts
	dispatched bool
	// behind is the number of messages that had been stored when it was redriven, or 0.
	behind uint64
}

func (s *standing) String() string {
	if s.place == gone {
		return s.end
	}
	return fmt.Sprintf("%s after %d failures", [...]string{unsettled: "unsettled", dead: "dead"}[s.place], s.failures)
}

func (l *Ledger) newAccount(e Era, filter Filter) *account {
	a := &account{era: l.era(e, filter), filter: filter, maxLag: math.MaxInt64, leastLag: math.MaxInt64}
	a.served.consumerIDs = map[uint64]wire.ConsumerID{}
	a.standings = slices.Repeat([]standing{{end: "from before the app's start"}}, len(l.messages))
	return a
}

// account is the account of an app, or nil if the app is not registered.
func (l *Ledger) account(app string) *account {
	if at := slices.IndexFunc(l.accounts, func(a *account) bool { return a.App == app }); at >= 0 {
		return l.accounts[at]
	}
	return nil
}

// accountsOf is one app's or, for no name, all.
func (l *Ledger) accountsOf(app string) []*account {
	return slices.DeleteFunc(slices.Clone(l.accounts), func(a *account) bool { return app != "" && a.App != app })
}

// below yields the offsets below through that are in a place.
func (a *account) below(through uint64, wanted place) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for offset := range min(through, uint64(len(a.standings))) {
			if a.standings[offset].place == wanted && !yield(offset) {
				return
			}
		}
	}
}

// move gives a message a fresh start in a place.
func (a *account) move(offset uint64, to place) *standing {
	s := &a.standings[offset]
	if s.place != gone {
		a.held--
	}
	*s = (standing{place: to})
	if to != gone {
		a.held++
	}
	return s
}

func (a *account) end(offset uint64, how string) { a.move(offset, gone).end = how }

// Acked records that messages are settled for an app. One of its consumers must have acked each, in this era.
func (l *Ledger) Acked(app string, offsets wire.Ranges) {
	defer l.queue.lock()()
	a := l.account(app)
	for offset := range offsets.Offsets {
		if !a.acked(offset) {
			l.queue.report(Lost, "offset %d is settled for app %s, which has not acked it in generation %d", offset, app, a.Generation)
		}
		a.end(offset, "acked")
	}
}

// Skipped records that messages are dropped for not matching an app's filter.
func (l *Ledger) Skipped(app string, offsets wire.Ranges) {
	defer l.queue.lock()()
	a := l.account(app)
	for offset := range offsets.Offsets {
		if a.filter.matches(l.messages[offset].Message) {
			l.queue.report(Lost, "offset %d is skipped for app %s, whose filter matches it", offset, app)
		}
		a.end(offset, "skipped")
	}
}

// LagLimited records an app's new max-lag.
func (l *Ledger) LagLimited(app string, lag time.Duration) {
	defer l.queue.lock()()
	a := l.account(app)
	a.maxLag, a.leastLag = limit(lag), min(a.leastLag, limit(lag))
}

// mayExpire reports whether a message is old enough to expire. It allows for a limit that was raised while the expiry was being committed.
func (l *Ledger) mayExpire(a *account, offset uint64, now int64) bool {
	return now-l.messages[offset].time > min(a.leastLag, l.least(offset, func(d *model.Domain) int64 { return limit(d.TTL) }))
}

// Expired records that messages are too old for an app.
func (l *Ledger) Expired(app string, offsets wire.Ranges, now int64) {
	defer l.queue.lock()()
	a := l.account(app)
	for offset := range offsets.Offsets {
		if !l.mayExpire(a, offset, now) {
			l.queue.report(Lost, "offset %d expires for app %q at the age of %v", offset, app, time.Duration(now-l.messages[offset].time))
		}
		a.end(offset, "expired")
		a.expired++
	}
}

// Purged records an operator's purge, of one app or for no name of the whole queue, of what was stored before through.
func (l *Ledger) Purged(app string, through uint64) {
	defer l.queue.lock()()
	for _, a := range l.accountsOf(app) {
		for offset := range a.below(through, unsettled) {
			a.end(offset, "purged")
			l.messages[offset].purged = l.messages[offset].purged || app == ""
		}
	}
}

// PurgedDead is Purged for dead letters.
func (l *Ledger) PurgedDead(app string, through uint64) {
	defer l.queue.lock()()
	for _, a := range l.accountsOf(app) {
		for offset := range a.below(through, dead) {
			a.end(offset, "purged when dead")
		}
	}
}

// Holdings is what the broker says that it holds for an app.
type Holdings struct {
	Era
	Unsettled, Dead wire.Ranges
	Failures        func(offset uint64) uint32
	Expired         uint64
}

// Audit holds the broker's state against the ledger, so that nothing changes but by what the ledger was told.
func (l *Ledger) Audit(apps []Holdings) {
	q := l.queue
	defer q.lock()()
	l.audited = max(len(l.settings)-1, 0)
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
	for place, offsets := range [...]wire.Ranges{unsettled: h.Unsettled, dead: h.Dead} {
		for offset := range offsets.Offsets {
			s := &a.standings[offset]
			s.optional = false
			if int(s.place) != place || s.failures != h.Failures(offset) {
				q.report(Unaccounted, "offset %d is %v for app %s, and the broker holds it after %d failures (as dead: %v)",
					offset, s, a.App, h.Failures(offset), h.Dead.Has(offset))
			}
		}
	}
	if h.Expired != a.expired {
		q.report(Unaccounted, "%d messages have expired for app %s, and the broker counts %d", a.expired, a.App, h.Expired)
	}
	if a.held == h.Unsettled.Len()+h.Dead.Len() {
		return
	}
	for offset := range uint64(len(a.standings)) {
		if s := &a.standings[offset]; s.optional {
			a.end(offset, "discarded")
		} else if s.place != gone && !h.Unsettled.Has(offset) && !h.Dead.Has(offset) {
			q.report(Lost, "offset %d is %v for app %s, and the broker does not hold it", offset, s, a.App)
		}
	}
}
