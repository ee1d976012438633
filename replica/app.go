package replica

import (
	"cmp"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// MaxApps is the number of apps that one queue may have.
const MaxApps = 10_000

const maxRetryDelay = 10 * time.Minute

// AppID names an app within its queue. It is never given out twice.
type AppID uint64

// App is one reader's place in a queue.
type App struct {
	ID           AppID
	Name, Filter string
	Unsettled    offsets.Set
	// Sifted is the offset below which all that is unsettled matches Filter.
	Sifted     uint64
	Attendance Attendance
	// Retries has the unsettled messages that have cost an attempt.
	Retries map[uint64]Retry
}

// Retry is the past of a message that was released, or whose consumer crashed.
type Retry struct {
	Failures uint32
	// Due is the time before which it is not delivered, in Unix nanoseconds.
	Due int64
}

// Attendance tells a new primary whom to wait for.
type Attendance struct {
	Attended bool
	// Top is the highest priority among the app's consumers.
	Top int32
}

func (a Attendance) encode(e *wire.Encoder) {
	e.Bool(a.Attended)
	e.Int(int64(a.Top))
}

func decodeAttendance(d *wire.Decoder) Attendance { return Attendance{d.Bool(), int32(d.Int())} }

// App finds an app by its ID, or returns nil.
func (q *Queue) App(id AppID) *App {
	if i, ok := slices.BinarySearchFunc(q.Apps, id, func(a *App, id AppID) int { return cmp.Compare(a.ID, id) }); ok {
		return q.Apps[i]
	}
	return nil
}

// AppNamed finds an app by its name, or returns nil.
func (q *Queue) AppNamed(name string) *App {
	if i := slices.IndexFunc(q.Apps, func(a *App) bool { return a.Name == name }); i >= 0 {
		return q.Apps[i]
	}
	return nil
}

// register starts a new app at the oldest kept message.
func (q *Queue) register(name, filter string) {
	if q.AppNamed(name) != nil || len(q.Apps) >= MaxApps {
		return
	}
	q.lastApp++
	app := &App{ID: q.lastApp, Name: name, Filter: filter}
	var kept wire.Ranges
	for b := range q.Batches(0) {
		b.unsettled += b.count
		kept = kept.Append(b.Offsets())
	}
	app.Unsettled.Add(kept)
	q.Apps, q.historyBytes = append(q.Apps, app), 0
}

// settle returns those of the offsets that were unsettled.
func (a *App) settle(offsets wire.Ranges) wire.Ranges {
	settled := a.Unsettled.Take(offsets)
	if len(a.Retries) > 0 {
		for offset := range settled.Offsets {
			delete(a.Retries, offset)
		}
	}
	return settled
}

func (q *Queue) applyToApp(app *App, op *Op, now int64) {
	switch op.Kind {
	case OpSettle, OpSift:
		app.Sifted = max(app.Sifted, op.Through)
		op.Offsets = app.settle(op.Offsets)
		q.countSettled(op.Offsets, now)
	case OpPurge:
		q.countSettled(app.settle(wire.Ranges{{End: op.Through}}), now)
	case OpFail:
		op.Offsets = app.Unsettled.Among(op.Offsets)
		if app.Retries == nil {
			app.Retries = map[uint64]Retry{}
		}
		for offset := range op.Offsets.Offsets {
			failures, wait := app.Retries[offset].Failures, op.Wait
			if wait < 0 {
				wait = min(q.Domain.RetryDelay<<min(failures, 20), maxRetryDelay)
			}
			app.Retries[offset] = Retry{failures + 1, now + int64(wait)}
		}
	case OpAttend:
		app.Attendance = op.Attendance
	}
}
