package replica

import (
	"math"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// OpKind says what an Op does, and so which of its fields count.
type OpKind uint8

// The operations.
const (
	// OpDeclare makes a queue from Declared, or gives it newer settings.
	OpDeclare OpKind = iota + 1
	// OpConfigure gives the domain of Declared to every queue that has older settings of it.
	OpConfigure
	// OpSweep drops a queue's history, producers and message IDs that are too old.
	OpSweep
	// OpDelete ends a queue for ever.
	OpDelete
	// OpRetire deletes a queue if it is Disposable, and lists it as Retired until OpForget.
	OpRetire
	OpForget

	// OpRegister adds the app of that Name, with a Filter and a MaxLag of Wait, at the offset From.
	OpRegister
	// OpUnregister removes an App.
	OpUnregister
	// OpLimitLag sets an App's MaxLag to Wait.
	OpLimitLag

	// These take what is below Through from an App or, if that is 0, from all. OpPurge ends what is unsettled,
	// and for all apps also keeps it from replay. OpPurgeDead ends dead letters, and OpRedrive makes them unsettled.
	// OpExpire ends both.
	OpPurge
	OpPurgeDead
	OpRedrive
	OpExpire

	// The rest do nothing unless Generation is the App's.

	// OpSeek moves an App to the offset From, and starts its next generation.
	OpSeek
	// OpSettle ends Offsets, unsettled or dead.
	OpSettle
	// OpSift ends the Offsets that an App's filter does not match, and says that none is left below Through.
	OpSift
	// OpFail charges Offsets an attempt. Those that do not die of it, for its Cause and Reason,
	// are due again after Wait or, if that is negative, the domain's delay.
	OpFail
	// OpAttend records an App's Attendance.
	OpAttend
)

func (k OpKind) ofGeneration() bool { return k >= OpSeek }
func (k OpKind) forAllApps() bool   { return k >= OpPurge && k <= OpExpire }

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
	Queue                wire.QueueID
	App                  AppID
	Generation           uint64
	Declared             *wire.Queue
	Name, Filter, Reason string
	Offsets              wire.Ranges
	From, Through        uint64
	Wait                 time.Duration
	Cause                Cause
	Attendance           Attendance
	// Dead is set by Apply, to the dead letters that the operation made, ended or revived.
	Dead wire.Ranges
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
		e.Int(int64(op.Wait))
	case OpLimitLag:
		e.Int(int64(op.Wait))
	case OpPurge, OpPurgeDead, OpRedrive, OpExpire:
		e.Uint(op.Through)
	case OpSeek:
		e.Uint(op.From)
	case OpSettle:
		e.Ranges(op.Offsets)
	case OpSift:
		e.Ranges(op.Offsets)
		e.Uint(op.Through)
	case OpFail:
		e.Ranges(op.Offsets)
		e.Int(int64(op.Wait))
		e.Uint(uint64(op.Cause))
		e.Text(op.Reason)
	case OpAttend:
		op.Attendance.encode(e)
	}
}

func decodeOp(d *wire.Decoder) Op {
	op := Op{Kind: OpKind(d.UpTo(int(OpAttend))), Queue: wire.QueueID(d.Uint()), App: AppID(d.Uint()), Generation: d.Uint()}
	switch d.Require(op.Kind != 0); op.Kind {
	case OpDeclare, OpConfigure:
		op.Declared = new(wire.Queue)
		wire.DecodeJSON(d, op.Declared)
	case OpRegister:
		op.Name, op.Filter, op.From, op.Wait = d.Text(), d.Text(), d.Uint(), time.Duration(d.Int())
	case OpLimitLag:
		op.Wait = time.Duration(d.Int())
	case OpPurge, OpPurgeDead, OpRedrive, OpExpire:
		op.Through = d.Uint()
	case OpSeek:
		op.From = d.Uint()
	case OpSettle:
		op.Offsets = d.Ranges(math.MaxInt)
	case OpSift:
		op.Offsets, op.Through = d.Ranges(math.MaxInt), d.Uint()
	case OpFail:
		op.Offsets, op.Wait, op.Cause, op.Reason = d.Ranges(math.MaxInt), time.Duration(d.Int()), Cause(d.UpTo(int(Rejected))), d.Text()
	case OpAttend:
		op.Attendance = decodeAttendance(d)
	}
	return op
}

func (a Attendance) encode(e *wire.Encoder) {
	e.Bool(a.Attended)
	e.Int(int64(a.Top))
	e.Count(a.Consumers)
	e.Seat(a.Active)
	e.Uint(a.Epoch)
}

func decodeAttendance(d *wire.Decoder) Attendance {
	return Attendance{d.Bool(), int32(d.Int()), d.UpTo(math.MaxInt), d.Seat(), d.Uint()}
}
