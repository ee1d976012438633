package history

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// attempts is what a message has cost since it was stored, sought or redriven.
type attempts struct {
	failures uint32
	crashed  bool
	due      int64
	reason   string
	// charges is the broker's name for the attempt that it last dispatched.
	charges uint32
	// owedIn is the term whose primary has heard of a failure from the message's holder, and has not yet charged it; or 0.
	owedIn int
}

// Failure is a Release, a Reject or a Crash. Only the first two have a reason, and only the first a wait.
type Failure struct {
	Verdict wire.Verdict
	Wait    time.Duration
	Reason  string
}

// cause allows one charge: a verdict's of the attempt that it names, and a crash's of any.
type cause struct {
	Failure
	failures uint32
	charged  bool
}

// Fails records a consumer's verdict on the attempt that came after so many failures, or that a link was lost while
// a client held the message. However often the verdict is sent, it is recorded once.
func (a *App) Fails(offset uint64, failures uint32, how Failure) {
	defer a.queue.lock()()
	a.era.causes[offset] = append(a.era.causes[offset], cause{Failure: how, failures: failures})
}

// Tries records that a consumer means to give a suspect to its application.
func (a *App) Tries(offset uint64) {
	defer a.queue.lock()()
	a.era.tried[offset] = true
}

// Heard records that a primary has been told of a failure by the group that it gave the messages to.
// It may not deliver them again as if nothing had happened.
func (l *Ledger) Heard(term int, g *Group, s wire.Settlement) {
	defer l.queue.lock()()
	a := l.era(g.era(), nil).account()
	if a == nil || g.Interest.Dead {
		return
	}
	for offset := range g.Held.Offsets {
		// The blame for a crash may then fall on a suspect, or on all but the suspects.
		if s.Verdict == wire.Crash && a.standings[offset].crashed {
			return
		}
	}
	for offset := range s.Offsets.Offsets {
		if standing := &a.standings[offset]; s.Verdict == wire.Crash || standing.charges == s.Charges {
			standing.owedIn = term
		}
	}
}

// Failed records that messages are charged an attempt. Whether they die of it is the ledger's to say, and an audit's to compare.
func (l *Ledger) Failed(app string, offsets wire.Ranges, how Failure, now int64) {
	q := l.queue
	defer q.lock()()
	a, domain := l.account(app), l.domain()
	for offset := range offsets.Offsets {
		s, causes := &a.standings[offset], a.causes[offset]
		at := slices.IndexFunc(causes, func(c cause) bool {
			return !c.charged && c.Failure == how && (how.Verdict == wire.Crash || c.failures == s.failures)
		})
		if s.place != unsettled || at < 0 {
			q.report(Attempts, "offset %d is %v for app %s, and is charged for %+v, which is not among %+v", offset, s, app, how, causes)
			continue
		}
		causes[at].charged = true
		if how.Verdict == wire.Crash && !a.tried[offset] && l.alwaysSuspect(offset, s) {
			q.report(Attempts, "offset %d is %v for app %s, and is blamed for a crash without having been tried alone", offset, s, app)
		}
		wait := how.Wait
		if wait < 0 {
			wait = min(domain.RetryDelay<<min(s.failures, 20), 10*time.Minute)
		}
		s.attempts = attempts{failures: s.failures + 1, crashed: s.crashed || how.Verdict == wire.Crash, reason: how.Reason}
		if how.Verdict == wire.Reject || int64(s.failures) >= limit(domain.MaxAttempts) {
			s.place, s.born = dead, l.reborn(offset, now)
		} else if wait > 0 {
			s.due = now + int64(wait)
		}
	}
}

// suspect reports whether a message must be delivered alone: its consumer has crashed, and it is on its last two attempts.
func (s *standing) suspect(domain *model.Domain) bool {
	return s.crashed && int64(s.failures)+2 >= limit(domain.MaxAttempts)
}

func (l *Ledger) alwaysSuspect(offset uint64, s *standing) bool {
	return !slices.ContainsFunc(l.settings[l.messages[offset].settings:], func(d model.Domain) bool { return !s.suspect(&d) })
}

// Redriven records that an operator has revived those of some messages that are dead letters, of one app or for no name of all.
func (l *Ledger) Redriven(app string, messages wire.Ranges) {
	defer l.queue.lock()()
	line := l.nextLine()
	for _, a := range l.accountsOf(app) {
		for offset := range a.among(messages, dead) {
			s := a.move(offset, unsettled)
			s.line, s.born = line, l.reborn(offset, l.period.now)
		}
	}
}
