package replica

import (
	"math"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// An operation may touch any number of messages and apps, and an entry must not hold up its partition for long.
// So from level 2 on, each entry has an allowance. An operation that outruns it stays pending in its queue, and each later
// OpStep goes on with it. The queue's further operations wait behind it, and its primary delivers nothing meanwhile,
// so consumers see it as one change. All other queues go on, and so do its puts, unless the primary has yet to open it.
//
// Every copy must stop at the same place. So the allowance counts what is the same in all of them, and how it counts
// is a part of the storage format: one for each run of offsets, batch or app, setCost for each look at all of an app's
// messages in a slice, entryCost for each entry that a state queue forgets, timedCost for each run that is given a time
// or loses one, and a 128th of it all for each slice.

const (
	setCost   = 32
	timedCost = 16
)

// DefaultStepSize is an allowance that takes a few milliseconds.
const DefaultStepSize = 1 << 15

// maxStepSize keeps a slice's offsets from overflowing.
const maxStepSize = 1 << 30

// step is the progress of applying one entry.
type step struct {
	now int64
	// level and ahead follow the state's, which an operation of the entry may change.
	level model.Level
	ahead time.Duration
	// size is the allowance, or 0 for no limit. spent counts against it.
	size, spent int
	// The present operation stops when spent reaches limit, and takes so many offsets in one slice.
	limit, sliceOffsets int
	// done is the entry's Applied.Ops.
	done []Op
}

// allow gives an operation the rest of the allowance, and in any case enough for a small one.
func (s *step) allow() {
	if s.size == 0 {
		s.limit, s.sliceOffsets = math.MaxInt, maxStepSize
		return
	}
	s.sliceOffsets = max(s.size-s.spent, s.sliceCost())
	s.limit = s.spent + s.sliceOffsets
}

func (s *step) sliceCost() int  { return s.size/128 + 1 }
func (s *step) spend(items int) { s.spent += items }
func (s *step) over() bool      { return s.spent >= s.limit }
func (s *step) report(op Op)    { s.done = append(s.done, op) }

// timedAtOnce is how many offsets one slice takes if each may have a time of its own.
func (s *step) timedAtOnce() int { return s.sliceOffsets/(2*timedCost) + 1 }

// pending has a queue's operations that are committed and not finished, oldest first, and how far the first has got.
type pending struct {
	ops []Op
	progress
	// outsider is the app that the operation is adding or removing, during the stages in which it is not in Queue.Apps.
	outsider *App
}

type progress struct {
	// Stage is a place in the operation's list of stages.
	Stage int `msgpack:"stage"`
	// App counts the apps that the stage has finished, and Offset is where it goes on with the next.
	App    int    `msgpack:"app"`
	Offset uint64 `msgpack:"offset"`
	// Behind is the queue's next offset when the operation began.
	Behind uint64 `msgpack:"behind"`
}

// Busy reports whether the queue has operations that need an OpStep.
func (q *Queue) Busy() bool { return len(q.pending.ops) > 0 }

// Seeking reports whether a seek of the app is pending. Another from the same generation will do nothing.
func (q *Queue) Seeking(app *App) bool {
	return slices.ContainsFunc(q.pending.ops, func(op Op) bool { return op.Kind == OpSeek && op.App == app.ID && op.Generation == app.Generation })
}

// begin does an operation as far as the allowance goes, unless it must wait for others.
func (q *Queue) begin(op Op, s *step) {
	if !q.Busy() {
		s.allow()
		if q.advance(&op, s) {
			return
		}
	}
	q.pending.ops = append(q.pending.ops, op)
}

// resume goes on with the pending operations.
func (q *Queue) resume(s *step) {
	p := &q.pending
	s.allow()
	for q.Busy() && !s.over() && q.advance(&p.ops[0], s) {
		p.ops[0] = Op{}
		p.ops = p.ops[1:]
		s.spend(1)
	}
	if !q.Busy() {
		p.ops = nil
	}
}

// advance runs an operation's stages as far as the allowance goes, and reports whether it is finished.
func (q *Queue) advance(op *Op, s *step) bool {
	p := &q.pending
	q.backlog = backlogSummary{}
	if p.progress == (progress{}) {
		p.Behind = q.Next
		if s.level >= model.Level5 && op.Kind.returnsMessages() {
			q.returns++
		}
	}
	if p.Stage > 0 || q.accepts(op) {
		for stages := q.stages(op.Kind); p.Stage < len(stages); p.Stage++ {
			if !stages[p.Stage](q, op, s) {
				return false
			}
			p.App, p.Offset = 0, 0
		}
	}
	p.progress, p.outsider = progress{}, nil
	return true
}

// accepts reports false for an operation on an app that has gone, or has moved on to another generation.
func (q *Queue) accepts(op *Op) bool {
	if !op.Kind.namesApp() || op.Kind.forAllApps() && op.App == 0 {
		return true
	}
	app := q.App(op.App)
	return app != nil && (!op.Kind.ofGeneration() || op.Generation == app.Generation)
}

// eachApp visits the apps that an operation is for, each until its visit reports that it is done.
func (q *Queue) eachApp(op *Op, s *step, visit func(*App) (done bool)) (done bool) {
	apps := q.Holders()
	p := &q.pending
	if op.App != 0 {
		place, found := q.placeOf(op.App)
		if !found {
			return true
		}
		apps = q.Apps[place : place+1]
	}
	for ; p.App < len(apps); p.App, p.Offset = p.App+1, 0 {
		if s.over() || !visit(apps[p.App]) {
			return false
		}
		s.spend(1)
	}
	return true
}

// eachSlice gives change the offsets of a range, a slice at a time, and skips those in which next finds nothing.
func (q *Queue) eachSlice(app *App, within wire.Range, s *step, next func(from uint64) (uint64, bool), change func(slice wire.Ranges)) (done bool) {
	for p := &q.pending; ; {
		first, found := next(max(p.Offset, within.First))
		if !found || first >= within.End {
			return true
		}
		if s.over() {
			return false
		}
		p.Offset = q.timedEnd(app, wire.Range{First: first, End: first + min(within.End-first, uint64(s.sliceOffsets))}, s)
		s.spend(s.sliceCost())
		change(wire.Ranges{{First: first, End: p.Offset}})
	}
}

// timedEnd returns where a slice of an app's messages must end, so that it has few with a time, which cost much more than the others.
func (q *Queue) timedEnd(app *App, slice wire.Range, s *step) uint64 {
	tables := [...]*offsets.Timetable{&q.schedule.delayed, &q.schedule.dated, &app.restarted, &app.died, nil}
	if len(q.standIn) > 0 {
		tables[len(tables)-1] = &q.standIn[0].restarted
	}
	for _, times := range tables {
		if times == nil || times.Empty() {
			continue
		}
		if timed := times.Members().First(s.timedAtOnce(), slice); timed.Len() == s.timedAtOnce() {
			slice.End = timed[len(timed)-1].End
		}
	}
	return slice.End
}

// cutSlice cuts the next slice from some messages of an app.
func (q *Queue) cutSlice(app *App, messages wire.Ranges, s *step) (slice, rest wire.Ranges) {
	slice, rest = messages.Cut(s.sliceOffsets)
	span := wire.Range{First: slice[0].First, End: slice[len(slice)-1].End}
	if slice.Len() <= s.timedAtOnce() {
		return slice, rest
	}
	if end := q.timedEnd(app, span, s); end < span.End {
		return messages.Cut(max(slice.Subtract(wire.Ranges{offsets.From(end)}).Len(), s.timedAtOnce()))
	}
	return slice, rest
}

// eachNamed gives change the operation's Offsets, a slice at a time.
func (q *Queue) eachNamed(op *Op, s *step, change func(slice wire.Ranges)) (done bool) {
	p := &q.pending
	for rest := op.Offsets.Subtract(offsets.Below(p.Offset)); len(rest) > 0; {
		if s.over() {
			return false
		}
		var slice wire.Ranges
		slice, rest = rest.Cut(s.timedAtOnce())
		p.Offset = slice[len(slice)-1].End
		s.spend(len(slice))
		change(slice)
	}
	return true
}
