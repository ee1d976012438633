package replica

import (
	"cmp"
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// An entry of a partition's log is one put, the operations that gathered while the last such entry was committed, a pack, or an expiry.
//
//	put:        | entryPut | time | queue | producer | seq | count | marked | refusal | batch |
//	operations: | entryOps | time | count | { kind | queue | app | generation | the fields of that kind } |
//	pack:       | entryPack | time | packRecord | messages |
//	expiry:     | entryExpiry | time | queue | offsets that expire | a delete for each |
//
// The primary stamps the time, so that applying an entry never reads a clock. A later level may add kinds of entry
// and of operation. A copy stops at one that it does not know.
const (
	entryPut = iota + 1
	entryOps
	entryPack
	entryExpiry
)

// Put is a producer's batch. With a Refusal, or as the repeat of a stored batch, it has no bytes.
// A put to a state queue may have both a Refusal and bytes, and then that refuses only a message that would make the queue grow.
type Put struct {
	Queue    model.QueueID
	Producer wire.ProducerID
	Seq      uint64
	Count    int
	// Marked says that some message has an ID, is urgent or is scheduled.
	// Applying any other batch does not read its messages, except in a state queue.
	Marked  bool
	Refusal *model.Error
	Batch   []byte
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
	e.Bool(put.Marked)
	e.Error(put.Refusal)
	e.Sized(put.Batch)
	return e.Bytes()
}

// reader decodes an entry or a checkpoint. It tells what only a later version knows from bytes that are malformed.
type reader struct {
	wire.Decoder
	// level is that of a checkpoint.
	level model.Level
	// later is the first thing that only a later version knows.
	later error
}

// stopAt ends the reading if there is an error.
func (r *reader) stopAt(err error) {
	if err != nil && r.Err() == nil {
		r.later = err
		r.Require(false)
	}
}

// finish requires that all has been read, and returns the first error.
func (r *reader) finish() error {
	r.End()
	return cmp.Or(r.later, r.Err())
}

// entry is a decoded entry. Of put, ops and pack, only the one of its kind is set.
type entry struct {
	kind uint64
	time int64
	put  Put
	ops  []Op
	pack *pack
	// An expiry has its deletes in put, and here the messages that they are for.
	expired wire.Ranges
}

func decodeEntry(data []byte) (e entry, err error) {
	r := reader{Decoder: *wire.NewDecoder(data)}
	e.kind = r.Uint()
	switch e.kind {
	case entryPut:
		e.time = r.Int()
		e.put = Put{model.QueueID(r.Uint()), r.Producer(), r.Uint(), r.UpTo(wire.MaxBatchMessages), r.Bool(), r.Error(), r.Sized()}
		r.Require(e.put.Count > 0 || len(e.put.Batch) == 0)
	case entryPack:
		e.time = r.Int()
		e.pack = r.pack()
	case entryExpiry:
		e.time = r.Int()
		e.put, e.expired = r.expiry()
	case entryOps:
		e.time = r.Int()
		e.ops = wire.DecodeList(&r.Decoder, r.op)
	default:
		r.stopAt(fmt.Errorf("it is of kind %d, %w", e.kind, wire.ErrLaterVersion))
	}
	return e, r.finish()
}

// BatchBytes is the size of the batch with which the entry of a put ends. It is 0 for any other entry.
func BatchBytes(entry wire.Entry) int {
	if len(entry.Data) == 0 || entry.Data[0] != entryPut {
		return 0
	}
	e, _ := decodeEntry(entry.Data)
	return len(e.put.Batch)
}

// EntryLevel is the level that is needed to read an entry, as far as this build knows it.
func EntryLevel(data []byte) (level model.Level) {
	e, _ := decodeEntry(data)
	switch {
	case e.kind == entryExpiry, e.kind == entryPack && len(e.pack.Sparse) > 0:
		return model.Level3
	case e.kind == entryPack:
		return model.Level2
	}
	for _, op := range e.ops {
		switch {
		case op.Kind >= OpExpireAged, op.Kind == OpDeclare && op.Declared.Domain.HasDeadTTL:
			level = max(level, model.Level5)
		case op.Kind == OpDeclare && op.Declared.Domain.Mode.Followed():
			level = max(level, model.Level3)
		case op.Kind >= OpLevel:
			level = max(level, model.Level2, min(op.Level, model.LatestLevel))
		}
	}
	return level
}

// BatchOf finds the messages in the entry of a put.
func BatchOf(data []byte) ([]byte, bool) {
	e, err := decodeEntry(data)
	return e.put.Batch, err == nil && e.kind == entryPut
}

// OpsOf returns the operations of an entry as they were logged. Applied.Ops has only what they changed.
func OpsOf(data []byte) []Op {
	e, _ := decodeEntry(data)
	return e.ops
}

// An entry takes no more operations at this size or number, since it is applied in one piece.
const (
	fullOpsBytes = 64 << 10
	fullOps      = 256
)

// EncodeOps makes the entry of as many of the first operations as fit one, and returns the rest.
func EncodeOps(now time.Time, ops []Op) (data []byte, rest []Op) {
	var head, list wire.Encoder
	count := 0
	for ; count < min(len(ops), fullOps) && list.Len() < fullOpsBytes; count++ {
		ops[count].encode(&list)
	}
	head.Uint(entryOps)
	head.Int(now.UnixNano())
	head.Count(count)
	return append(head.Bytes(), list.Bytes()...), ops[count:]
}
