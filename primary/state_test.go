package primary

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// putEntries puts one batch with a message of some size for each key from first up to end.
func (p *peer) putEntries(first, end, size int) {
	var messages []wire.Message
	for key := first; key < end; key++ {
		messages = append(messages, wire.Message{Key: fmt.Append(nil, key), Body: make([]byte, size)})
	}
	p.put(messages...)
	p.bench.turns(2)
}

func (b *bench) wantKeptOffsets(want ...uint64) {
	b.Helper()
	if got := b.queue().Kept(offsets.Everything); !slices.Equal(got, wire.RangesOf(want...)) {
		b.Fatalf("the queue keeps %v, want %v", got, want)
	}
}

func TestOneLiveEntryDoesNotKeepItsBatchAndStillExpiresOnTime(t *testing.T) {
	b := newBench(t, DefaultSizes)
	p := b.attach(b.open(model.Domain{Mode: model.State, TTL: 10 * time.Second}))
	p.putEntries(0, 3, 10_000)
	b.pass(5 * time.Second)
	p.putEntries(1, 3, 10)
	b.failOver(0)
	b.pass(4 * time.Second)
	b.wantKeptOffsets(0, 3, 4)
	if b.queue().Bytes > 11_000 {
		t.Fatalf("the queue's batches have %d bytes", b.queue().Bytes)
	}
	b.pass(2200 * time.Millisecond)
	b.wantKeptOffsets(3, 4, 5)
	b.pass(5 * time.Second)
	b.wantKeptOffsets(5, 6, 7)
}

func TestAFullDiskRefusesAllButDeletesAndAFullDomainOnlyGrowth(t *testing.T) {
	b := newBench(t, DefaultSizes)
	p := b.attach(b.open(model.Domain{Mode: model.State, MaxDomainBytes: 1 << 20}))
	p.putEntries(0, 2, 10)
	b.SetFullDomains([]string{"d"})
	p.putEntries(0, 1, 10)
	b.diskFull = true
	p.put(wire.Message{Key: []byte("1"), Extension: wire.Extension(nil).Deleting()})
	p.putEntries(0, 1, 5)
	b.wantKeptOffsets(2, 3)
	if refusal := p.receipts[len(p.receipts)-1].Error; refusal == nil || refusal.Code != model.CodeDiskFull {
		t.Fatalf("a put on a full disk gave %v", refusal)
	}
}

func TestAPinKeepsReplacedBatchesUntilItsBackupEndsOrADiskIsFull(t *testing.T) {
	b := newBench(t, DefaultSizes)
	p := b.attach(b.open(model.Domain{Mode: model.State}))
	expect := func(when string, want int) {
		t.Helper()
		frozen := b.State().Freeze()
		b.KeepPinned(frozen)
		frozen.Take(new(work.Unlimited()))
		if got := len(frozen.Live()); got != want {
			t.Fatalf("%s, a checkpoint keeps %d batches, want %d", when, got, want)
		}
	}
	p.putEntries(0, 1, 10)
	for id := range uint64(2) {
		b.Pin(id + 1)
		p.putEntries(0, 1, 10)
	}
	b.RenewPin(1, true)
	expect("with two pins", 3)
	b.pass(finishedPinLife + time.Second)
	expect("after one backup", 2)
	b.diskFull = true
	expect("on a full disk", 1)
	if b.Pinned(2) != nil {
		t.Error("a backup is not told that its pin has ended")
	}
}
