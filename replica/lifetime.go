package replica

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// A message's age runs from when it was stored, so what is too old is all that is below some offset. From level 5 on there are
// exceptions, which have a time of their own for each app: a message that has come due or been redriven, and a dead letter.
// A scheduled message has no age.

// deathPrecision is what times of death are rounded up to, so that neighbours which die together cost one entry.
const deathPrecision = int64(time.Second)

// aged returns the app's unsettled messages or its dead letters, and the times of those among them that have their own.
func (a *App) aged(dead bool) (*offsets.Set, *offsets.Timetable) {
	if dead {
		return &a.Dead, &a.died
	}
	return a.Unsettled(), &a.restarted
}

// OwnTimes has the times at which the ages of some unsettled messages, or of some dead letters, began. The caller must not change it.
func (a *App) OwnTimes(dead bool) *offsets.Timetable {
	_, times := a.aged(dead)
	return times
}

// startAges gives messages that have just become dead, or unsettled again, an age of 0.
func (a *App) startAges(messages wire.Ranges, dead bool, s *step) {
	if s.level < model.Level5 {
		return
	}
	a.forgetAges(messages, s)
	now := s.now
	if dead {
		now += deathPrecision - now%deathPrecision
	}
	for _, r := range messages {
		a.OwnTimes(dead).Set(r, now)
		s.spend(timedCost)
	}
}

func (a *App) forgetAges(messages wire.Ranges, s *step) {
	s.spend(timedCost * (a.restarted.Remove(messages) + a.died.Remove(messages)))
}

// inheritAges gives the first app of a queue the ages that some messages had for the stand-in.
func (a *App) inheritAges(standIn *App, messages wire.Ranges, s *step) {
	for run := range standIn.restarted.Runs(standIn.restarted.Among(messages)) {
		a.restarted.Set(run.Range, run.Value)
		s.spend(timedCost)
	}
}

// AgeBegan is when the age of an app's unsettled message began, by the partition's clock.
func (q *Queue) AgeBegan(app *App, offset uint64, packs Packs) int64 {
	if own := app.restarted.At(offset); own != 0 {
		return own
	}
	return q.StoredAt(offset, packs)
}

// lifetime is the age at which an app's unsettled messages expire, or its dead letters. It is 0 if they never do.
func (q *Queue) lifetime(app *App, dead bool) time.Duration {
	limit := q.Domain.TTL
	if dead {
		limit = q.Domain.DeadLetterTTL()
	}
	if app.MaxLag > 0 && (limit == 0 || app.MaxLag < limit) {
		return app.MaxLag
	}
	return limit
}

// Overdue returns the operation that ends those of an app's unsettled messages, or of its dead letters, that are too old, if any is.
func (s *State) Overdue(q *Queue, app *App, dead bool, now time.Time, packs Packs) (op Op, found bool) {
	limit := q.lifetime(app, dead)
	messages, times := app.aged(dead)
	if limit == 0 || messages.Empty() {
		return Op{}, false
	}
	before := now.UnixNano() - int64(limit)
	op = Op{Kind: OpLapse, Queue: q.ID, App: app.ID, OpRecord: OpRecord{Before: before, OfDead: dead}}
	if q.BatchAt(messages.Min()).Time < before && (times.Empty() || messages.Len() > times.Members().Len()) {
		old := wire.Range{End: q.storedFrom(before, packs)}
		if old.End > messages.Min() && (times.Empty() || messages.Count(old) > times.Members().Count(old)) {
			op.Through = old.End
		}
	}
	if s.level < model.Level5 {
		return Op{Kind: OpExpire, Queue: q.ID, App: app.ID, Through: op.Through}, op.Through > 0
	}
	earliest, timed := times.Earliest()
	return op, op.Through > 0 || timed && earliest < before
}

// lapseBelow is the first stage of an OpLapse. It ends the messages below its Through that have no time of their own.
func (q *Queue) lapseBelow(op *Op, s *step) bool {
	return q.eachApp(op, s, func(app *App) bool {
		messages, times := app.aged(op.OfDead)
		did := op.reportFor(app)
		done := q.eachSlice(wire.Range{End: op.Through}, s, messages.Next, func(slice wire.Ranges) {
			old := messages.Among(slice)
			spared := times.Among(slice)
			s.spend(len(spared))
			did.note(q.change(app, op, old.Subtract(spared), s))
		})
		s.report(did)
		return done
	})
}

// lapseTimed is the second. It ends those whose own time is before the operation's.
func (q *Queue) lapseTimed(op *Op, s *step) bool {
	return q.eachApp(op, s, func(app *App) bool {
		for !s.over() {
			old := app.OwnTimes(op.OfDead).Before(op.Before, s.timedAtOnce())
			if len(old) == 0 {
				return true
			}
			did := op.reportFor(app)
			did.note(q.change(app, op, old, s))
			s.report(did)
		}
		return false
	})
}
