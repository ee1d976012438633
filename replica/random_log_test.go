package replica

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// randomLog draws entries, of level 1 unless it is told otherwise, for one fan-out queue, from what a state says of it.
type randomLog struct {
	*rand.Rand
	now     time.Time
	version uint64
	// producer and seq are those of the last put.
	producer, seq uint64
	level5        bool
}

func newRandomLog(seed uint64) *randomLog {
	return &randomLog{Rand: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(1000, 0), producer: 1}
}

func oneOf[T any](l *randomLog, choices ...T) T { return choices[l.IntN(len(choices))] }

func (l *randomLog) domain() model.Domain {
	l.version++
	return model.Domain{Mode: model.Fanout, Version: l.version, Apps: oneOf(l, nil, nil, []string{"a", "d"}), MaxAttempts: 3, RetryDelay: time.Second,
		Retain: oneOf(l, 0, time.Minute), RetainBytes: oneOf[int64](l, 0, 300), MaxMessages: oneOf[int64](l, 0, 0, 60),
		MaxBytes: oneOf[int64](l, 0, 0, 900), Dedup: time.Minute}
}

// next needs to be told whether the last put was refused.
func (l *randomLog) next(q *Queue, refused bool) []byte {
	l.now = l.now.Add(time.Duration(l.IntN(2000)) * time.Millisecond)
	if refused {
		l.producer, l.seq = l.producer+1, 0
	}
	if q != nil && l.IntN(2) == 0 {
		return l.put()
	}
	op := Op{Kind: OpDeclare, Queue: 1}
	if q != nil {
		op = l.op(q)
	}
	if op.Kind == OpDeclare || op.Kind == OpConfigure {
		op.Declared = &model.Queue{ID: 1, Domain: l.domain()}
	}
	entry, _ := EncodeOps(l.now, []Op{op})
	return entry
}

func (l *randomLog) put() []byte {
	l.seq++
	put := Put{Queue: 1, Producer: wire.ProducerID{l.producer}, Seq: l.seq, Count: oneOf(l, 1, 1, 2, 7), Marked: l.IntN(4) == 0 || l.level5 && l.IntN(2) == 0}
	for range put.Count {
		m := wire.Message{Body: fmt.Append(nil, l.IntN(1<<l.IntN(40)))}
		if put.Marked {
			m.ID, m.Urgent = fmt.Append(nil, l.IntN(30)), l.IntN(3) == 0
		}
		if l.level5 && put.Marked {
			m.Extension = m.Extension.Scheduling(l.schedule())
		}
		put.Batch = m.Append(put.Batch)
	}
	return EncodePut(l.now, put)
}

func (l *randomLog) op(q *Queue) Op {
	somewhere := func() uint64 { return q.Next - l.Uint64N(min(q.Next, 80)+1) }
	op := Op{Queue: 1, Kind: oneOf(l, OpSettle, OpSettle, OpSettle, OpSettle, OpFilterOut, OpFail, OpFail, OpFail, OpRegister, OpUnregister, OpPurge,
		OpPurgeDead, OpRedrive, OpExpire, OpSeek, OpSweep, OpDeclare, OpConfigure),
		Name: oneOf(l, "a", "b", "c"), From: somewhere(), Through: somewhere(), Wait: -1, Cause: oneOf(l, Released, Crashed, Rejected), Reason: oneOf(l, "x", "y")}
	if len(q.Apps) > 0 && (l.IntN(3) > 0 || op.Kind >= OpSeek) {
		app := oneOf(l, q.Apps...)
		op.App, op.Generation = app.ID, app.Generation
	}
	for offset := somewhere(); offset < q.Next; offset += uint64(oneOf(l, 1, 1, 1, 3)) {
		op.Offsets = op.Offsets.Add(offset)
	}
	if l.level5 && (op.Kind == OpExpire || l.IntN(2) == 0) {
		return l.level5Op(q, op)
	}
	return op
}

// TestLevel1IsAppliedAsTheFirstReleaseDoes holds receipts and checkpoints to what that release makes of the same logs.
// Its nodes and ours must agree on every entry during an upgrade.
func TestLevel1IsAppliedAsTheFirstReleaseDoes(t *testing.T) {
	const recorded = "737c8e828ef3c0a420a76e520c6b66750158c11401e4a02c2857e4db06a7f52d"
	digest := sha256.New()
	for seed := range uint64(150) {
		s, log, refused := NewState(), newRandomLog(seed), false
		for index := range uint64(300) {
			applied, err := s.Apply(index+1, log.next(s.Queue(1), refused))
			if err != nil {
				t.Fatal(err)
			}
			refused = applied.Receipt != nil && applied.Receipt.Outcome == wire.Refused
			if applied.Receipt != nil {
				var e wire.Encoder
				e.Frame(applied.Receipt)
				digest.Write(e.Bytes())
			}
			if index%10 == 9 {
				digest.Write(s.Checkpoint())
			}
		}
	}
	if got := fmt.Sprintf("%x", digest.Sum(nil)); got != recorded {
		t.Fatalf("the digest is %s", got)
	}
}
