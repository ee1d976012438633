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

// Restarted has the times at which unsettled messages came due or were redriven. The caller must not change it.
func (a *App) Restarted() *offsets.Timetable { return &a.restarted }

// Died has the times at which dead letters died, from level 5 on. The caller must not change it.
func (a *App) Died() *offsets.Timetable { return &a.died }

// restartAges gives messages that have become unsettled again an age of 0.
func (a *App) restartAges(messages wire.Ranges, s *step) {
	a.setTimes(&a.restarted, messages, s.now, s)
}

// noteDeaths does the same for new dead letters.
func (a *App) noteDeaths(letters wire.Ranges, s *step) {
	a.setTimes(&a.died, letters, s.now+deathPrecision-s.now%deathPrecision, s)
}

func (a *App) setTimes(times *offsets.Timetable, messages wire.Ranges, time int64, s *step) {
	if s.level < model.Level5 {
		return
	}
	a.forgetAges(messages, s)
	for _, r := range messages {
		times.Set(r, time)
		s.spend(timedCost)
	}
}

func (a *App) forgetAges(messages wire.Ranges, s *step) {
	s.spend(timedCost * (a.restarted.Remove(messages) + a.died.Remove(messages)))
}

// inherit gives the first app of a queue the ages, and the places among their keys, that messages got by coming due for the stand-in.
func (a *App) inherit(standIn *App, messages wire.Ranges, s *step) {
	cameDue := standIn.restarted.Among(messages)
	for run := range standIn.restarted.Runs(cameDue) {
		a.restarted.Set(run.Range, run.Value)
		s.spend(timedCost)
	}
	for run := range standIn.retries.Runs(cameDue) {
		a.retries.Set(run.Range, run.Value)
	}
}

// AgeBegan is when the age of an app's unsettled message began, by the partition's clock.
func (q *Queue) AgeBegan(app *App, offset uint64, packs Packs) int64 {
	if own := app.restarted.At(offset); own != 0 {
		return own
	}
	return q.StoredAt(offset, packs)
}

// Oldest returns the unsettled message whose age began first. The app must have some.
func (q *Queue) Oldest(app *App, packs Packs) uint64 {
	unsettled := app.Unsettled()
	earliest, anyRestarted := app.restarted.Earliest()
	if !anyRestarted {
		return unsettled.Min()
	}
	if first, found := unsettled.FirstOutside(app.restarted.Members()); found && q.StoredAt(first, packs) <= earliest {
		return first
	}
	return app.restarted.Before(earliest+1, 1)[0].First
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
	op = Op{Kind: OpExpireAged, Queue: q.ID, App: app.ID, OpRecord: OpRecord{Before: before, OfDead: dead}}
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

// expireBelow is the first stage of an OpExpireAged. It ends the messages below its Through that have no time of their own.
func (q *Queue) expireBelow(op *Op, s *step) bool {
	return q.eachApp(op, s, func(app *App) bool {
		messages, times := app.aged(op.OfDead)
		did := op.reportFor(app)
		done := q.eachSlice(app, wire.Range{End: op.Through}, s, messages.Next, func(slice wire.Ranges) {
			old := messages.Among(slice)
			spared := times.Among(slice)
			s.spend(len(spared))
			did.note(q.change(app, op, old.Subtract(spared), s))
		})
		s.report(did)
		return done
	})
}

// expireTimed is the second. It ends those whose own time is before the operation's.
func (q *Queue) expireTimed(op *Op, s *step) bool {
	return q.eachApp(op, s, func(app *App) bool {
		for !s.over() {
			_, times := app.aged(op.OfDead)
			old := times.Before(op.Before, s.timedAtOnce())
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
