package replica

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// A scheduled message is stored like any other, but each app holds it apart from its unsettled ones. When it is due,
// the primary logs an OpDue, which makes it unsettled as a redrive does a dead letter. So it joins the order of its key
// at a place in the log, which every later primary finds again.

// schedule has the kept messages that are not due yet, also those that no app holds, since a seek or a new app may reach them.
type schedule struct {
	// delayed has times of the partition's clock, and dated has dates. So a correction of the date moves only the latter.
	delayed, dated offsets.Timetable
}

// add notes a message that has just been stored, unless it is due already.
func (sc *schedule) add(offset uint64, when wire.Schedule, now, date int64) {
	message := wire.Range{First: offset, End: offset + 1}
	switch {
	case when.Delay > 0:
		sc.delayed.Set(message, now+int64(when.Delay))
	case when.NotBefore != 0 && when.NotBefore > date:
		sc.dated.Set(message, when.NotBefore)
	}
}

func (sc *schedule) among(messages wire.Ranges) wire.Ranges {
	return sc.delayed.Among(messages).Union(sc.dated.Among(messages))
}

// remove forgets some messages, and counts the runs that it had of them.
func (sc *schedule) remove(messages wire.Ranges) (runs int) {
	return sc.delayed.Remove(messages) + sc.dated.Remove(messages)
}

// times cuts scheduled messages into runs, each with its due time by a clock that is so far ahead of the date.
func (sc *schedule) times(messages wire.Ranges, ahead time.Duration) (runs []offsets.Run[int64]) {
	for run := range sc.delayed.Runs(sc.delayed.Among(messages)) {
		runs = append(runs, run)
	}
	for run := range sc.dated.Runs(sc.dated.Among(messages)) {
		run.Value += int64(ahead)
		runs = append(runs, run)
	}
	return runs
}

// noteSchedule is called for each message that a put stores.
func (s *State) noteSchedule(q *Queue, m *wire.Message, offset uint64) {
	if s.level >= model.Level5 && q.Domain.Mode.Acked() {
		q.schedule.add(offset, m.Schedule(), s.now, s.Date(s.now))
	}
}

// NextDue returns when the queue's first scheduled message is due, by a clock that is so far ahead of the date.
func (q *Queue) NextDue(ahead time.Duration) (due int64, found bool) {
	due, found = q.schedule.delayed.Earliest()
	if date, dated := q.schedule.dated.Earliest(); dated && (!found || date+int64(ahead) < due) {
		return date + int64(ahead), true
	}
	return due, found
}

// DueAt returns when one of the queue's scheduled messages is due, by the same clock.
func (q *Queue) DueAt(offset uint64, ahead time.Duration) int64 {
	if date := q.schedule.dated.At(offset); date != 0 {
		return date + int64(ahead)
	}
	return q.schedule.delayed.At(offset)
}

// Due returns the scheduled messages whose time has come. If there are more than limit, it returns the earliest.
func (q *Queue) Due(now int64, ahead time.Duration, limit int) wire.Ranges {
	sc := &q.schedule
	if !sc.delayed.Empty() && !sc.dated.Empty() {
		// Neither table may get ahead of the other, so both stop at the time at which one has its share.
		limit /= 2
		if last, full := sc.delayed.Nth(limit); full {
			now = min(now, last)
		}
		if last, full := sc.dated.Nth(limit); full {
			now = min(now, last+int64(ahead))
		}
	}
	return sc.delayed.Before(now+1, limit).Union(sc.dated.Before(now+1-int64(ahead), limit))
}

// makeDue makes those of some messages unsettled that the app has as scheduled, and returns them.
// Their age begins at their due time, or now if that is sooner.
func (q *Queue) makeDue(app *App, messages wire.Ranges, s *step) wire.Ranges {
	due := app.Scheduled().Take(messages)
	for _, run := range q.schedule.times(due, s.ahead) {
		// A correction of the date may have put the due time before the put.
		app.restarted.Set(run.Range, min(max(run.Value, q.BatchAt(run.First).Time), s.now))
		s.spend(timedCost)
	}
	for _, r := range due {
		app.retries.Set(r, Retry{Behind: q.pending.Behind, Return: q.returns})
	}
	app.Unsettled().Add(due)
	return due
}

// unschedule is the last stage of an operation that has made messages due for all apps.
func (q *Queue) unschedule(op *Op, s *step) bool {
	return op.App != 0 || q.eachNamed(op, s, func(slice wire.Ranges) { s.spend(timedCost * q.schedule.remove(slice)) })
}
