package replica

import (
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

func BenchmarkACheckpointOf10000DrainedQueues(b *testing.B) {
	s, now, index := NewState(), time.Unix(1000, 0), uint64(0)
	apply := func(entry []byte, _ []Op) {
		index++
		if _, err := s.Apply(index, entry); err != nil {
			b.Fatal(err)
		}
	}
	for id := model.QueueID(1); id <= 10_000; id++ {
		queue := model.Queue{ID: id, Name: fmt.Sprint("priority/", id), Domain: model.Domain{Name: "priority", Mode: model.Priority}}
		apply(EncodeOps(now, []Op{{Kind: OpDeclare, Queue: id, Declared: &queue}}))
		apply(EncodePut(now, Put{Queue: id, Seq: 1, Count: 1, Batch: make([]byte, 100)}), nil)
		apply(EncodeOps(now, []Op{{Kind: OpSettle, Queue: id, App: 1, Offsets: wire.RangesOf(0)}}))
	}
	b.ReportAllocs()
	for b.Loop() {
		s.Checkpoint()
	}
}
