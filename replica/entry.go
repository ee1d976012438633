package replica

import (
	"math"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// An entry of a partition's log is one put, or the operations that gathered while the last such entry was committed.
//
//	put:        | entryPut | time | queue | producer | seq | count | refusal | batch |
//	operations: | entryOps | time | count | { kind | queue | app | the fields of that kind } |
//
// The primary stamps the time, so that applying an entry never reads a clock.
const (
	entryPut = iota + 1
	entryOps
)

// Put is a producer's batch. With a Refusal, or as the repeat of a stored batch, it has no bytes.
type Put struct {
	Queue    wire.QueueID
	Producer wire.ProducerID
	Seq      uint64
	Count    int
	Refusal  *wire.Error
	Batch    []byte
}

// OpKind says what an Op does, and so which of its fields count.
type OpKind uint8

// The operations.
const (
	// OpDeclare makes a queue from Declared, or gives it newer settings.
	OpDeclare OpKind = iota + 1
	// OpRegister adds the app of that Name, with a Filter.
	OpRegister
	// OpSettle ends Offsets for an App.
	OpSettle
	// OpSift ends the Offsets that an App's filter does not match, and says that none is left below Through.
	OpSift
	// OpFail charges Offsets an attempt for an App. They are due again after Wait, or if that is negative the domain's delay.
	OpFail
	// OpAttend records an App's Attendance.
	OpAttend
	// OpSweep drops, in every queue, the history and the producers that are too old.
	OpSweep
	// OpPurge ends all that is unsettled below Through for an App or, if that is 0, drops it from the queue.
	OpPurge
	// OpDelete ends a queue for ever.
	OpDelete
)

// Op is a change other than a put.
type Op struct {
	Kind         OpKind
	Queue        wire.QueueID
	App          AppID
	Declared     *wire.Queue
	Name, Filter string
	Offsets      wire.Ranges
	Through      uint64
	Wait         time.Duration
	Attendance   Attendance
}

// EncodePut makes the entry of a put.
func EncodePut(now time.Time, put Put) []byte {
	var e wire.Encoder
	e.Uint(entryPut)
	e.Int(now.UnixNano())
	e.Uint(uint64(put.Queue))
	e.Producer(put.Producer)
	e.Uint(put.Seq)
	e.Count(put.Count)
	e.Error(put.Refusal)
	e.Sized(put.Batch)
	return e.Bytes()
}

func decodePut(d *wire.Decoder) Put {
	return Put{wire.QueueID(d.Uint()), d.Producer(), d.Uint(), d.UpTo(wire.MaxBatchMessages), d.Error(), d.Sized()}
}

// BatchOf finds the messages in the entry of a put.
func BatchOf(entry []byte) ([]byte, bool) {
	d := wire.NewDecoder(entry)
	d.Require(d.Uint() == entryPut)
	d.Int()
	put := decodePut(d)
	return put.Batch, d.Err() == nil
}

// EncodeOps makes the entry of some operations.
func EncodeOps(now time.Time, ops []Op) []byte {
	var e wire.Encoder
	e.Uint(entryOps)
	e.Int(now.UnixNano())
	wire.EncodeList(&e, ops, func(op Op) { op.encode(&e) })
	return e.Bytes()
}

func (op *Op) encode(e *wire.Encoder) {
	e.Uint(uint64(op.Kind))
	e.Uint(uint64(op.Queue))
	e.Uint(uint64(op.App))
	switch op.Kind {
	case OpDeclare:
		wire.EncodeJSON(e, op.Declared)
	case OpRegister:
		e.Text(op.Name)
		e.Text(op.Filter)
	case OpSettle:
		e.Ranges(op.Offsets)
	case OpSift:
		e.Ranges(op.Offsets)
		e.Uint(op.Through)
	case OpFail:
		e.Ranges(op.Offsets)
		e.Int(int64(op.Wait))
	case OpPurge:
		e.Uint(op.Through)
	case OpAttend:
		op.Attendance.encode(e)
	}
}

func decodeOp(d *wire.Decoder) Op {
	op := Op{Kind: OpKind(d.Uint()), Queue: wire.QueueID(d.Uint()), App: AppID(d.Uint())}
	switch op.Kind {
	case OpDeclare:
		op.Declared = new(wire.Queue)
		wire.DecodeJSON(d, op.Declared)
	case OpRegister:
		op.Name, op.Filter = d.Text(), d.Text()
	case OpSettle:
		op.Offsets = d.Ranges(math.MaxInt)
	case OpSift:
		op.Offsets, op.Through = d.Ranges(math.MaxInt), d.Uint()
	case OpFail:
		op.Offsets, op.Wait = d.Ranges(math.MaxInt), time.Duration(d.Int())
	case OpPurge:
		op.Through = d.Uint()
	case OpAttend:
		op.Attendance = decodeAttendance(d)
	default:
		d.Require(op.Kind == OpSweep || op.Kind == OpDelete)
	}
	return op
}
