package history

import (
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Group is some consumers as the frames between them and a hop show them.
type Group struct {
	Interest wire.Interest
	Filter   Filter
	Attended bool
	Held     wire.Ranges
}

func (g *Group) era() Era { return Era{g.Interest.App, g.Interest.Generation} }

// Dispatch is a primary giving a message to a group.
type Dispatch struct {
	// Term names the primary. It is 0 for one that lacks some of what the ledger has, and so cannot be blamed for much.
	Term   int
	Now    int64
	Offset uint64
	Stamp  wire.Stamp
	// To does not hold the message yet. Groups is all that the primary has for the queue.
	To     *Group
	Groups []*Group
}

// delivery is what no hop may change.
type delivery struct {
	offset     uint64
	stamp      wire.Stamp
	dead       bool
	consumerID wire.ConsumerID
}

// served is which consumers of an app have been served, and with what.
type served struct {
	epoch       uint64
	consumerIDs map[uint64]wire.ConsumerID
	// heads has the message of each key that was last dispatched by one primary under the same settings.
	heads          map[string]uint64
	term, settings int
}

// Dispatched judges a dispatch.
func (l *Ledger) Dispatched(d Dispatch) {
	q, interest := l.queue, &d.To.Interest
	defer q.lock()()
	e := l.era(d.To.era(), nil)
	e.sent[delivery{d.Offset, d.Stamp, interest.Dead, interest.ConsumerID}] = true
	a := e.account()
	if a == nil {
		if d.Term != 0 {
			q.report(Returned, "offset %d goes to app %s in generation %d, which is over", d.Offset, e.App, e.Generation)
		}
		return
	}
	if d.Stamp.Epoch != 0 {
		l.checkEpoch(a, &d)
	}
	if d.Term != 0 && l.checkStanding(a, &d) {
		a.standings[d.Offset].charges = d.Stamp.Charges
		l.checkRivals(a, &d)
		if !interest.Dead && l.domain().Ordered {
			l.checkKey(a, &d)
		}
	}
	a.standings[d.Offset].dispatched = true
}

// Stamped records what a consumer with an interest was told of a message.
func (a *App) Stamped(interest wire.Interest, offset uint64, stamp wire.Stamp) {
	defer a.queue.lock()()
	if !a.era.sent[delivery{offset, stamp, interest.Dead, interest.ConsumerID}] {
		a.queue.report(Invented, "a consumer with %+v got offset %d with %+v, which no primary sent", interest, offset, stamp)
	}
}

func (l *Ledger) checkStanding(a *account, d *Dispatch) (held bool) {
	q, s, domain := l.queue, &a.standings[d.Offset], l.domain()
	letter := d.To.Interest.Dead
	switch {
	case s.place == scheduled:
		q.report(Early, "offset %d is dispatched to app %s, and has not come due", d.Offset, a.App)
		return false
	case s.place == gone || letter != (s.place == dead):
		q.report(Returned, "offset %d is %v for app %s, and is dispatched (as dead: %v)", d.Offset, s, a.App, letter)
		return false
	case l.tooOld(a, d.Offset, d.Now):
		q.report(Returned, "offset %d is dispatched to app %s at the age of %v", d.Offset, a.App, time.Duration(d.Now-s.born.latest))
	case letter:
		if d.Stamp.Failures+1 != s.failures || d.Stamp.Reason == "" || !strings.Contains(d.Stamp.Reason, s.reason) {
			q.report(Attempts, "offset %d is %v for app %s because of %q, and is dispatched with %+v", d.Offset, s, a.App, s.reason, d.Stamp)
		}
	case d.Stamp.Failures != s.failures || s.suspect(domain) && !d.Stamp.Suspect || d.Stamp.Suspect && !s.crashed:
		q.report(Attempts, "offset %d is %v for app %s (crashed: %v), and is dispatched with %+v", d.Offset, s, a.App, s.crashed, d.Stamp)
	case s.owedIn == d.Term:
		q.report(Attempts, "offset %d has failed for app %s, and is dispatched again at no cost", d.Offset, a.App)
	case d.Now < s.due:
		q.report(Attempts, "offset %d is dispatched to app %s %v before its delay ends", d.Offset, a.App, time.Duration(s.due-d.Now))
	}
	return true
}

func (l *Ledger) checkEpoch(a *account, d *Dispatch) {
	t, epoch, consumerID := &a.served, d.Stamp.Epoch, d.To.Interest.ConsumerID
	if first, used := t.consumerIDs[epoch]; used && first != consumerID || consumerID == (wire.ConsumerID{}) {
		l.queue.report(TwoActive, "epoch %d of app %s is given to %v, and then to %v", epoch, a.App, first, consumerID)
	} else if d.Term != 0 && epoch < t.epoch {
		l.queue.report(TwoActive, "the epoch of app %s falls from %d to %d", a.App, t.epoch, epoch)
	}
	t.consumerIDs[epoch] = consumerID
	t.epoch = max(t.epoch, epoch)
}

// checkRivals holds a dispatch against the app's other groups.
func (l *Ledger) checkRivals(a *account, d *Dispatch) {
	q, domain, to := l.queue, l.domain(), &d.To.Interest
	exclusive := domain.Exclusive && !to.Dead
	top := true
	if exclusive != (d.Stamp.Epoch != 0) {
		q.report(TwoActive, "offset %d goes to app %s with epoch %d (exclusive: %v)", d.Offset, a.App, d.Stamp.Epoch, exclusive)
	}
	for _, g := range d.Groups {
		if g.era() != a.Era || g.Interest.Dead != to.Dead {
			continue
		}
		higher := g.Attended && g.Interest.Priority > to.Priority
		top = top && !higher
		switch {
		case g.Held.Has(d.Offset):
			q.report(Repeated, "offset %d is dispatched to app %s, which holds it", d.Offset, a.App)
		case exclusive && g.Interest.ConsumerID != to.ConsumerID && len(g.Held) > 0:
			q.report(TwoActive, "offset %d goes to %v of app %s, while %v holds %v", d.Offset, to.ConsumerID, a.App, g.Interest.ConsumerID, g.Held)
		case higher && !exclusive && !domain.Spill && g.Filter.matches(l.messages[d.Offset].Message):
			q.report(Unwanted, "offset %d goes to priority %d of app %s, and %d wants it", d.Offset, to.Priority, a.App, g.Interest.Priority)
		}
	}
	if top && !to.Dead && !domain.Ordered && !l.messages[d.Offset].Urgent {
		l.checkUrgency(a, d)
	}
}

// checkUrgency finds an urgent message that a dispatch has overtaken. Only one that has never been dispatched is known to be waiting.
func (l *Ledger) checkUrgency(a *account, d *Dispatch) {
	for _, offset := range l.urgent {
		s, m := &a.standings[offset], l.messages[offset].Message
		if s.place == unsettled && !s.dispatched && s.behind == 0 && a.filter.matches(m) && d.To.Filter.matches(m) && !l.mayExpire(a, offset, d.Now) {
			l.queue.report(Reordered, "offset %d goes to app %s before the urgent offset %d", d.Offset, a.App, offset)
		}
	}
}
