package replica

import (
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// A stage is a part of an operation on a queue. It is called until it reports that it is done.
type stage func(*Queue, *Op, *step) (done bool)

// stagesOf has the stages of each operation on a queue. Their effect is a part of the storage format, and must never change:
// see docs/storage-format.md.
var stagesOf = [opKinds][]stage{
	OpSweep:      {(*Queue).trim},
	OpTrim:       {(*Queue).trim},
	OpRegister:   {(*Queue).prepareApp, (*Queue).fillApp, (*Queue).addApp, (*Queue).releaseOutsider, (*Queue).trimExcess},
	OpUnregister: {(*Queue).removeApp, (*Queue).releaseOutsider, (*Queue).trimExcess},
	OpPurge:      {(*Queue).markPurged, (*Queue).changeBelow},
	OpPurgeDead:  {(*Queue).changeBelow},
	OpRedrive:    {(*Queue).changeBelow},
	OpExpire:     {(*Queue).changeBelow},
	OpSeek:       {(*Queue).rewind, (*Queue).skip, (*Queue).trimExcess, (*Queue).nextGeneration},
	OpSettle:     {(*Queue).changeNamed, (*Queue).trimExcess},
	OpFilterOut:  {(*Queue).changeNamed, (*Queue).trimExcess},
	OpFail:       {(*Queue).changeNamed},
	OpAttend:     {(*Queue).attend},

	OpExpireAged:     {(*Queue).expireBelow, (*Queue).expireTimed, (*Queue).trimExcess},
	OpPurgeNamed:     {(*Queue).markNamedPurged, (*Queue).changeNamedForEach, (*Queue).trimExcess},
	OpPurgeDeadNamed: {(*Queue).changeNamedForEach, (*Queue).trimExcess},
	OpRedriveNamed:   {(*Queue).changeNamedForEach},
	OpDue:            {(*Queue).changeNamedForEach, (*Queue).unschedule},
	OpRetry:          {(*Queue).changeNamedForEach, (*Queue).unschedule},
}

// settle lets go of messages that have been taken out of the app's sets.
func (q *Queue) settle(app *App, taken wire.Ranges, s *step) {
	s.spend(app.forgetRetries(taken))
	app.forgetAges(taken, s)
	q.hold(taken, -1, s)
}

// nextKept returns the first offset from one on that is in a kept batch.
func (q *Queue) nextKept(from uint64) (offset uint64, found bool) {
	if b := q.BatchAt(from); b != nil {
		return max(from, b.Offset), true
	}
	return 0, false
}

// prepareApp makes the app of a registration, as the outsider, unless the name is taken or the queue has too many.
func (q *Queue) prepareApp(op *Op, _ *step) bool {
	if q.AppNamed(op.Name) == nil && len(q.Apps) < MaxApps {
		q.pending.outsider = q.newApp(op.Name, op.Filter)
	}
	return true
}

// fillApp gives the kept messages to the new app. It ends only at the queue's last message,
// so that the app joins in the same step and misses none.
func (q *Queue) fillApp(op *Op, s *step) bool {
	app := q.pending.outsider
	return app == nil || q.eachSlice(app, offsets.From(op.From), s, q.nextKept, func(slice wire.Ranges) {
		kept := q.kept(slice[0], s)
		app.take(kept, q)
		for _, standIn := range q.standIn {
			app.inherit(standIn, kept, s)
		}
		q.hold(kept, 1, s)
	})
}

// addApp puts the new app among the queue's. If there was a stand-in, that becomes the outsider, to be released next.
func (q *Queue) addApp(op *Op, s *step) bool {
	if newcomer := q.pending.outsider; newcomer != nil {
		q.pending.outsider = nil
		for _, standIn := range q.standIn {
			standIn.unfollow()
			q.pending.outsider = standIn
		}
		q.standIn = nil
		q.join(newcomer)
	}
	if app := q.AppNamed(op.Name); app != nil && op.MaxLag != nil && app.Accepts(op.Filter) {
		app.MaxLag = *op.MaxLag
	}
	s.report(*op)
	return true
}

func (q *Queue) removeApp(op *Op, s *step) bool {
	q.generation++
	q.pending.outsider = q.App(op.App)
	q.leave(q.pending.outsider)
	s.report(*op)
	return true
}

// releaseOutsider lets go of all that was held for an app or a stand-in that has left.
func (q *Queue) releaseOutsider(_ *Op, s *step) bool {
	app := q.pending.outsider
	return app == nil || q.eachSlice(app, offsets.Everything, s, app.nextHeld, func(slice wire.Ranges) {
		q.hold(app.release(slice, s), -1, s)
	})
}

// markPurged marks the messages that a purge of the whole queue will end, so that no seek and no later app can reach them.
func (q *Queue) markPurged(op *Op, s *step) bool {
	return op.App != 0 || q.eachApp(op, s, func(app *App) bool {
		return q.eachSlice(app, wire.Range{End: op.Through}, s, app.nextAlive, func(slice wire.Ranges) { q.markPurgedOf(app, slice, s) })
	})
}

// markNamedPurged is markPurged for an operation's Offsets.
func (q *Queue) markNamedPurged(op *Op, s *step) bool {
	return op.App != 0 || q.eachApp(op, s, func(app *App) bool {
		return q.eachNamed(op, s, func(slice wire.Ranges) { q.markPurgedOf(app, slice, s) })
	})
}

func (q *Queue) markPurgedOf(app *App, messages wire.Ranges, s *step) {
	purged := app.Unsettled().Among(messages).Union(app.Scheduled().Among(messages))
	q.history.purged.Add(purged)
	s.spend(len(purged))
}

// changeBelow applies an operation to the messages below its Through.
func (q *Queue) changeBelow(op *Op, s *step) bool {
	return q.eachApp(op, s, func(app *App) bool {
		next := app.Dead.Next
		switch op.Kind {
		case OpPurge:
			next = app.nextAlive
		case OpExpire:
			next = app.nextHeld
		}
		did := op.reportFor(app)
		done := q.eachSlice(app, wire.Range{End: op.Through}, s, next, func(slice wire.Ranges) { did.note(q.change(app, op, slice, s)) })
		s.report(did)
		return done && q.trimExcess(op, s)
	})
}

// changeNamed applies an operation to the messages in its Offsets. It removes from that list those that it has done.
func (q *Queue) changeNamed(op *Op, s *step) bool {
	return q.eachApp(op, s, func(app *App) bool {
		did := op.reportFor(app)
		for len(op.Offsets) > 0 && !s.over() {
			var slice wire.Ranges
			slice, op.Offsets = q.cutSlice(app, op.Offsets, s)
			s.spend(len(slice))
			did.note(q.change(app, op, slice, s))
		}
		s.report(did)
		if len(op.Offsets) == 0 {
			app.FilteredTo = max(app.FilteredTo, op.Through)
		}
		return len(op.Offsets) == 0
	})
}

// changeNamedForEach is changeNamed for an operation that may be for several apps, and so leaves its Offsets as they are.
func (q *Queue) changeNamedForEach(op *Op, s *step) bool {
	return q.eachApp(op, s, func(app *App) bool {
		did := op.reportFor(app)
		done := q.eachNamed(op, s, func(slice wire.Ranges) {
			if op.Kind == OpRetry {
				did.Undelayed = did.Undelayed.Union(app.endDelays(slice, s))
			}
			did.note(q.change(app, op, slice, s))
		})
		s.report(did)
		return done
	})
}

// change does an operation to some of an app's messages. It returns those that it has changed, with the dead letters apart.
func (q *Queue) change(app *App, op *Op, messages wire.Ranges, s *step) (alive, dead wire.Ranges) {
	switch op.Kind {
	case OpFail:
		return app.fail(op, messages, &q.Domain, s)
	case OpRedrive, OpRedriveNamed:
		return nil, q.redrive(app, messages, s)
	case OpDue, OpRetry:
		return q.makeDue(app, messages, s), nil
	}
	return q.end(app, op, messages, s)
}

// end is change for the operations after which the app no longer holds the messages.
func (q *Queue) end(app *App, op *Op, messages wire.Ranges, s *step) (alive, dead wire.Ranges) {
	purgesAlive := op.Kind == OpPurge || op.Kind == OpPurgeNamed
	if op.Kind != OpPurgeDead && op.Kind != OpPurgeDeadNamed {
		alive = app.Unsettled().Take(messages)
	}
	if purgesAlive || op.Kind == OpFilterOut {
		alive = alive.Union(app.Scheduled().Take(messages))
	}
	if !purgesAlive {
		dead = app.Dead.Take(messages)
	}
	ended := alive.Union(dead)
	q.settle(app, ended, s)
	if expires := op.Kind == OpExpire || op.Kind == OpExpireAged; expires && app.ID == 0 {
		q.Expired += uint64(ended.Len())
	} else if expires {
		app.Expired += uint64(ended.Len())
	}
	return alive, dead
}

// rewind makes all that is kept from a seek's offset on unsettled and untried, unless it is not due yet.
// A dead letter starts its age again, as in a redrive.
func (q *Queue) rewind(op *Op, s *step) bool {
	return q.eachApp(op, s, func(app *App) bool {
		return q.eachSlice(app, offsets.From(op.From), s, q.nextKept, func(slice wire.Ranges) {
			held := app.held(slice)
			letters := app.Dead.Take(slice)
			settled := q.kept(slice[0], s).Subtract(held)
			app.Unsettled().Add(letters)
			app.restartAges(letters, s)
			q.hold(settled, 1, s)
			app.take(settled, q)
			s.spend(len(held) + app.forgetRetries(slice))
		})
	})
}

// skip settles what is unsettled before a seek's offset. Dead letters and scheduled messages there stay.
func (q *Queue) skip(op *Op, s *step) bool {
	return q.eachApp(op, s, func(app *App) bool {
		return q.eachSlice(app, wire.Range{End: min(op.From, q.pending.Behind)}, s, app.Unsettled().Next, func(slice wire.Ranges) {
			q.settle(app, app.Unsettled().Take(slice), s)
		})
	})
}

func (q *Queue) nextGeneration(op *Op, s *step) bool {
	return q.eachApp(op, s, func(app *App) bool {
		q.generation++
		app.Generation = q.generation
		unfiltered, anyUnfiltered := app.Scheduled().Next(app.FilteredTo)
		app.FilteredTo = op.From
		if anyUnfiltered {
			app.FilteredTo = min(op.From, unfiltered)
		}
		s.report(*op)
		return true
	})
}

func (q *Queue) attend(op *Op, s *step) bool {
	q.App(op.App).Attendance = op.Attendance
	s.report(*op)
	return true
}
