package replica

import (
	"fmt"
	"math"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// OpKind says what an Op does, and so which of its fields count.
type OpKind uint8

// The operations. Their numbers, and the fields of each, are in logs: a later version may only add kinds at the end.
const (
	// OpBarrier changes nothing. Its commit shows that its proposer was still the primary.
	OpBarrier OpKind = iota + 1

	// OpDeclare makes a queue from Declared, or gives it newer settings.
	OpDeclare
	// OpConfigure gives the domain of Declared to every queue that has older settings of it. It is only in logs
	// of the first release, since nothing bounds its work. A primary now declares those queues again, a few at a time.
	OpConfigure
	// OpSweep drops a queue's history, producers and message IDs that are too old.
	OpSweep
	// OpDelete ends a queue for ever.
	OpDelete
	// OpRetire deletes a queue if it is Disposable, and lists it as Retired until OpForget.
	OpRetire
	OpForget

	// OpRegister adds the app of that Name, with a Filter, at the offset From, unless it exists.
	// Then it sets the app's MaxLag, if that is given and Filter is empty or the app's own.
	OpRegister
	// OpUnregister removes an App.
	OpUnregister

	// These take what is below Through from an App or, if that is 0, from all. OpPurge ends what is unsettled or scheduled,
	// and for all apps also keeps it from replay. OpPurgeDead ends dead letters, and OpRedrive makes them unsettled.
	// OpExpire ends both. In a stream or a state queue, OpPurge ends all that is below Through, and starts the queue's next generation.
	OpPurge
	OpPurgeDead
	OpRedrive
	OpExpire

	// These do nothing unless Generation is the App's.

	// OpSeek moves an App to the offset From, and starts its next generation.
	OpSeek
	// OpSettle is an ack. It ends Offsets, unsettled or dead.
	OpSettle
	// OpFilterOut ends the Offsets that an App's filter does not match, and says that none is left below Through.
	OpFilterOut
	// OpFail charges Offsets an attempt. Those that do not die of it, for its Cause and Reason,
	// are due again after Wait or, if that is negative, the domain's delay.
	OpFail
	// OpAttend records an App's Attendance.
	OpAttend

	// These are of level 2.

	// OpLevel takes the partition to a Level, with a StepSize.
	OpLevel
	// OpClock says how far the partition's clock is Ahead of the true date from now on.
	OpClock
	// OpStep goes on with a queue's pending operations.
	OpStep
	// OpTrim drops the history that a queue's retention has ended for, and at least so many Bytes of it, oldest first.
	OpTrim

	// These are of level 5. Each is for an App or, if that is 0, for all.

	// OpExpireAged takes the place of OpExpire. It ends unsettled messages or, with OfDead, dead letters: those whose own time is Before one,
	// and those below Through that have none.
	OpExpireAged
	// These three do to the Offsets what OpPurge, OpPurgeDead and OpRedrive do to all that is below Through.
	OpPurgeNamed
	OpPurgeDeadNamed
	OpRedriveNamed
	// OpDue makes those of the Offsets that are scheduled unsettled. OpRetry also ends the wait of those that are delayed.
	OpDue
	OpRetry

	opKinds = int(iota) + 1
)

func (k OpKind) namesApp() bool     { return OpUnregister <= k && k <= OpAttend || k.forAllApps() }
func (k OpKind) ofGeneration() bool { return OpSeek <= k && k <= OpAttend }
func (k OpKind) forAllApps() bool {
	return OpPurge <= k && k <= OpExpire || OpExpireAged <= k && k <= OpRetry
}

// returnsMessages reports whether the operation may give messages a new place in the order of their keys.
func (k OpKind) returnsMessages() bool {
	return k == OpRedrive || k == OpRedriveNamed || k == OpDue || k == OpRetry
}

// Cause is why an attempt failed.
type Cause uint8

// The causes.
const (
	Released Cause = iota
	Crashed
	Rejected
)

// Op is a change other than a put.
type Op struct {
	Kind                 OpKind
	Queue                model.QueueID
	App                  AppID
	Generation           uint64
	Declared             *model.Queue
	Name, Filter, Reason string
	Offsets              wire.Ranges
	From, Through        uint64
	Wait                 time.Duration
	Cause                Cause
	Attendance           Attendance
	MaxLag               *time.Duration
	// Change, unless 0, makes an OpRegister, a purge, a redrive or a retry do nothing if one with the same has been applied.
	Change wire.ChangeID
	OpRecord
	// Dead is set by Apply, to the dead letters that the operation made, ended or revived.
	Dead wire.Ranges
	// Undelayed is set by Apply too, to the messages whose delay an OpRetry ended. Offsets then has those that were scheduled.
	Undelayed wire.Ranges
}

// OpRecord has the fields of the operations of level 2 and later.
type OpRecord struct {
	Level    model.Level   `msgpack:"level"`
	StepSize int           `msgpack:"step_size"`
	Ahead    time.Duration `msgpack:"ahead"`
	Bytes    int64         `msgpack:"bytes"`
	Before   int64         `msgpack:"before"`
	OfDead   bool          `msgpack:"of_dead"`
}

// reportFor returns the element of Applied.Ops for what the operation does to an app in one step, as yet without messages.
func (op *Op) reportFor(app *App) Op {
	did := *op
	did.App = app.ID
	did.Offsets = nil
	return did
}

// note adds messages to such a report. They must come after all that it has.
func (op *Op) note(unsettled, dead wire.Ranges) {
	extend := func(all, more wire.Ranges) wire.Ranges {
		if len(all) == 0 {
			return more
		}
		for _, r := range more {
			all = all.Append(r)
		}
		return all
	}
	op.Offsets = extend(op.Offsets, unsettled)
	op.Dead = extend(op.Dead, dead)
}

func (op *Op) encode(e *wire.Encoder) {
	e.Uint(uint64(op.Kind))
	e.Uint(uint64(op.Queue))
	e.Uint(uint64(op.App))
	e.Uint(op.Generation)
	switch op.Kind {
	case OpDeclare, OpConfigure:
		wire.EncodeJSON(e, op.Declared)
	case OpRegister:
		e.Text(op.Name)
		e.Text(op.Filter)
		e.Uint(op.From)
		e.Uint(uint64(op.Change))
		e.Bool(op.MaxLag != nil)
		if op.MaxLag != nil {
			e.Int(int64(*op.MaxLag))
		}
	case OpPurge, OpPurgeDead, OpRedrive:
		e.Uint(op.Through)
		e.Uint(uint64(op.Change))
	case OpExpire:
		e.Uint(op.Through)
	case OpSeek:
		e.Uint(op.From)
	case OpSettle:
		e.Ranges(op.Offsets)
	case OpFilterOut:
		e.Ranges(op.Offsets)
		e.Uint(op.Through)
	case OpFail:
		e.Ranges(op.Offsets)
		e.Int(int64(op.Wait))
		e.Uint(uint64(op.Cause))
		e.Text(op.Reason)
	case OpAttend:
		op.Attendance.encode(e)
	case OpLevel, OpClock, OpStep, OpTrim:
		wire.EncodeRecord(e, &op.OpRecord)
	case OpExpireAged:
		e.Uint(op.Through)
		wire.EncodeRecord(e, &op.OpRecord)
	case OpPurgeNamed, OpPurgeDeadNamed, OpRedriveNamed, OpDue, OpRetry:
		e.Ranges(op.Offsets)
		e.Uint(uint64(op.Change))
	}
}

func (r *reader) op() Op {
	op := Op{Kind: OpKind(r.UpTo(math.MaxUint8)), Queue: model.QueueID(r.Uint()), App: AppID(r.Uint()), Generation: r.Uint()}
	switch op.Kind {
	case OpBarrier, OpSweep, OpDelete, OpRetire, OpForget, OpUnregister:
	case OpDeclare, OpConfigure:
		op.Declared = new(model.Queue)
		r.stopAt(wire.UnmarshalStored(r.Sized(), op.Declared))
		r.Require(op.Kind != OpDeclare || op.Declared.ID == op.Queue)
	case OpRegister:
		op.Name, op.Filter, op.From, op.Change = r.Text(), r.Text(), r.Uint(), wire.ChangeID(r.Uint())
		if r.Bool() {
			op.MaxLag = new(time.Duration(r.Int()))
		}
	case OpPurge, OpPurgeDead, OpRedrive:
		op.Through, op.Change = r.Uint(), wire.ChangeID(r.Uint())
	case OpExpire:
		op.Through = r.Uint()
	case OpSeek:
		op.From = r.Uint()
	case OpSettle:
		op.Offsets = r.Ranges(math.MaxInt)
	case OpFilterOut:
		op.Offsets, op.Through = r.Ranges(math.MaxInt), r.Uint()
	case OpFail:
		op.Offsets, op.Wait, op.Cause, op.Reason = r.Ranges(math.MaxInt), time.Duration(r.Int()), Cause(r.UpTo(int(Rejected))), r.Text()
	case OpAttend:
		op.Attendance = r.attendance()
	case OpLevel, OpClock, OpStep, OpTrim:
		err := wire.DecodeStoredRecord(&r.Decoder, &op.OpRecord)
		if op.Level > model.LatestLevel {
			err = fmt.Errorf("it is of level %d, %w", op.Level, wire.ErrLaterVersion)
		}
		r.stopAt(err)
		r.Require(0 <= op.StepSize && op.StepSize <= maxStepSize)
	case OpExpireAged:
		op.Through = r.Uint()
		r.stopAt(wire.DecodeStoredRecord(&r.Decoder, &op.OpRecord))
	case OpPurgeNamed, OpPurgeDeadNamed, OpRedriveNamed, OpDue, OpRetry:
		op.Offsets, op.Change = r.Ranges(math.MaxInt), wire.ChangeID(r.Uint())
	default:
		r.stopAt(fmt.Errorf("it has an operation of kind %d, %w", op.Kind, wire.ErrLaterVersion))
	}
	return op
}

func (a Attendance) encode(e *wire.Encoder) {
	e.Bool(a.Attended)
	e.Int(int64(a.Top))
	e.Count(a.Consumers)
	e.ConsumerID(a.Active)
	e.Uint(a.Epoch)
}

func (r *reader) attendance() Attendance {
	return Attendance{r.Bool(), int32(r.Int()), r.UpTo(math.MaxInt), r.ConsumerID(), r.Uint()}
}
