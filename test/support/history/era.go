package history

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// era is all that an app's consumers have been sent, and have said, in one Era.
type era struct {
	Era
	ledger *Ledger
	app    *App
	// begun says that the app has been in this era.
	begun bool
	sent  map[delivery]bool
	// causes has, by offset, the reasons for which an attempt may be charged.
	causes map[uint64][]cause
	tried  map[uint64]bool
}

func (l *Ledger) era(name Era, filter Filter) *era {
	e := l.eras[name]
	if e == nil {
		e = &era{Era: name, ledger: l, sent: map[delivery]bool{}, causes: map[uint64][]cause{}, tried: map[uint64]bool{}}
		e.app = &App{queue: l.queue, name: name.App, era: e}
		l.eras[name] = e
	}
	if filter != nil {
		e.app.filter = filter
	}
	return e
}

// App is what the consumers of an era record into. An app has the same filter in all its eras.
func (l *Ledger) App(name Era, filter Filter) *App {
	defer l.queue.lock()()
	return l.era(name, filter).app
}

func (e *era) acked(offset uint64) bool {
	at, known := e.ledger.queue.byOffset[offset]
	return known && e.app.of(at).acked
}

// account is nil unless the era is its app's present one.
func (e *era) account() *account {
	if a := e.ledger.account(e.App); a != nil && a.era == e {
		return a
	}
	return nil
}

// committed holds the broker's confirmation of an ack against the log.
func (e *era) committed(offset uint64) {
	if a := e.account(); a != nil && a.standings[offset].place != gone {
		e.ledger.queue.report(AckUndone, "an ack of offset %d by app %s is confirmed, and it is %v", offset, e.App, &a.standings[offset])
	}
}

// Has reports whether an app is registered.
func (l *Ledger) Has(app string) bool {
	defer l.queue.lock()()
	return l.account(app) != nil
}

// EverRemoved reports whether an app of that name has been removed.
func (l *Ledger) EverRemoved(app string) bool {
	defer l.queue.lock()()
	return l.removed[app]
}

// Registered records a new app, which starts at an offset.
func (l *Ledger) Registered(first Era, filter Filter, from uint64, now int64) {
	defer l.queue.lock()()
	a := l.newAccount(first, filter)
	l.begin(a, from, now)
	if standIn := l.account(""); standIn != nil {
		a.inherit(standIn)
	}
	l.accounts = append(slices.DeleteFunc(l.accounts, func(a *account) bool { return a.App == "" }), a)
}

// inherit lets the messages that came due before a queue had any app keep their ages, and their places among their keys.
func (a *account) inherit(standIn *account) {
	for offset := range a.among(everything, unsettled) {
		if before := &standIn.standings[offset]; before.place == unsettled {
			a.standings[offset].born, a.standings[offset].line = before.born, before.line
		}
	}
}

// Removed records the end of an app.
func (l *Ledger) Removed(app string) {
	defer l.queue.lock()()
	l.removed[app] = true
	l.accounts = slices.DeleteFunc(l.accounts, func(a *account) bool { return a.App == app })
	if len(l.accounts) == 0 {
		l.accounts = []*account{l.newAccount(Era{}, nil)}
	}
}

// Sought records a seek that was asked for in one era, and begins that of the next generation.
func (l *Ledger) Sought(asked Era, next, from uint64, now int64) {
	defer l.queue.lock()()
	a := l.account(asked.App)
	if a.Era != asked {
		l.queue.report(Unaccounted, "a seek of app %s from generation %d takes effect in %d", a.App, asked.Generation, a.Generation)
	}
	for offset := range a.among(wire.Ranges{{End: from}}, unsettled) {
		a.end(offset, "passed over by a seek")
	}
	a.era = l.era(Era{a.App, next}, a.filter)
	l.begin(a, from, now)
}

// begin owes an app all that is kept from an offset on.
func (l *Ledger) begin(a *account, from uint64, now int64) {
	if a.begun {
		l.queue.report(Unaccounted, "app %s has generation %d for the second time", a.App, a.Generation)
	}
	a.begun = true
	// An operation that takes several steps may have begun under earlier settings.
	keepsHistory := slices.ContainsFunc(l.settings[l.audited:], func(d model.Domain) bool { return d.Retain > 0 || d.RetainBytes > 0 })
	for offset := from; offset < uint64(len(l.messages)); offset++ {
		purged, held := l.messages[offset].purged, l.heldForAny(offset)
		// What an earlier seek has left optional stays so, since no audit may have come between the two.
		own := &a.standings[offset]
		switch {
		case own.place != gone && !own.optional || !purged && (l.surelyHeld(offset) || l.retained(offset, now)):
			l.renew(a, offset)
		case held || keepsHistory && !purged:
			l.renew(a, offset).optional = true
		}
	}
}

// renew makes a message untried for an app. One that is unsettled keeps its age, and a dead letter starts it again.
// One that the app had settled is as it would be for a new app.
func (l *Ledger) renew(a *account, offset uint64) *standing {
	born := a.standings[offset].born
	switch a.standings[offset].place {
	case gone, scheduled:
		return l.give(a, offset)
	case dead:
		born = l.reborn(offset, l.period.began)
	}
	s := a.move(offset, unsettled)
	s.born = born
	return s
}

func (l *Ledger) surelyHeld(offset uint64) bool {
	return slices.ContainsFunc(l.accounts, func(a *account) bool { return a.standings[offset].place != gone && !a.standings[offset].optional })
}

// retained reports whether retention has covered a message at every moment since it was stored.
func (l *Ledger) retained(offset uint64, now int64) bool {
	m := &l.messages[offset]
	age, bytes := time.Duration(now-m.time), int64(0)
	for i := len(l.messages) - 1; i >= 0 && l.messages[i].time >= m.time; i-- {
		bytes += int64(l.messages[i].Size)
	}
	return !m.purged && offset >= l.trimmed && !slices.ContainsFunc(l.settings[m.settings:], func(d model.Domain) bool {
		return d.Retain == 0 && d.RetainBytes == 0 || int64(age) > limit(d.Retain) || bytes > limit(d.RetainBytes)
	})
}
