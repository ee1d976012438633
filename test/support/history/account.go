package history

import (
	"fmt"
	"iter"
	"math"
	"slices"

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
	scheduled
)

func (p place) String() string { return [...]string{"gone", "unsettled", "dead", "scheduled"}[p] }

type standing struct {
	place place
	// optional is a message that the queue was free to have discarded, until an audit shows whether it had.
	optional bool
	// end is how the message last went.
	end string
	attempts
	dispatched bool
	line
	born birth
}

func (s *standing) String() string {
	if s.place == gone {
		return s.end
	}
	return fmt.Sprintf("%v after %d failures", s.place, s.failures)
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

var everything = wire.Ranges{{End: math.MaxUint64}}

// among yields those of some offsets that are in one of the places.
func (a *account) among(offsets wire.Ranges, wanted ...place) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for offset := range offsets.Offsets {
			if offset >= uint64(len(a.standings)) || slices.Contains(wanted, a.standings[offset].place) && !yield(offset) {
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

// Purged records an operator's purge of some messages, for one app or for no name for the whole queue.
func (l *Ledger) Purged(app string, messages wire.Ranges) {
	defer l.queue.lock()()
	for _, a := range l.accountsOf(app) {
		for offset := range a.among(messages, unsettled, scheduled) {
			a.end(offset, "purged")
			l.messages[offset].purged = l.messages[offset].purged || app == ""
		}
	}
}

// PurgedDead is Purged for dead letters.
func (l *Ledger) PurgedDead(app string, messages wire.Ranges) {
	defer l.queue.lock()()
	for _, a := range l.accountsOf(app) {
		for offset := range a.among(messages, dead) {
			a.end(offset, "purged when dead")
		}
	}
}
