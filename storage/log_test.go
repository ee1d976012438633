package storage_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

func TestNewLogIsEmpty(t *testing.T) {
	f := onDisk(t, 0)
	f.wantBounds(1, 0)
	f.wantAbsent(0, 1)
	cp, err := f.Checkpoint()
	must(t, err)
	if term, ok := f.Term(0); !ok || term != 0 || cp.Index != 0 || f.HardState() != (storage.HardState{}) {
		t.Fatalf("term (%d, %t), checkpoint %v, hard state %v", term, ok, cp, f.HardState())
	}
}

func TestLifeOfALogOnDisk(t *testing.T) {
	t.Parallel()
	f := onDisk(t, 4000)
	f.commit(entries(1, 30, 1, 500))
	must(t, f.Append(entries(31, 40, 1, 500), nil))
	f.commit(entries(35, 36, 2, 100))
	f.restart()
	f.wantBounds(1, 36)
	f.wantEntries(append(entries(1, 34, 1, 500), entries(35, 36, 2, 100)...)...)

	f.checkpoint(34)
	must(t, f.Compact(100, []uint64{9}))
	must(t, f.Adopt([]storage.Entry{entry(50, 3, 10), entry(70, 3, 10)}))
	f.wantAbsent(1, 8, 10, 37, 50)
	must(t, f.Install(storage.Checkpoint{Index: 80, Term: 3}, nil))
	f.restart()
	f.wantBounds(81, 80)
	f.wantEntries(entry(9, 1, 500), entry(36, 2, 100), entry(50, 3, 10), entry(70, 3, 10))
}

func TestLargeEntriesExceedASegment(t *testing.T) {
	t.Parallel()
	f := onDisk(t, 1<<20)
	largest := storage.Entry{Index: 3, Term: 1, Data: make([]byte, storage.MaxEntryBytes+1)}
	list := []storage.Entry{entry(1, 1, 3), entry(2, 1, 1<<20+77), largest}
	if f.Append(list, nil) == nil {
		t.Fatal("an entry above the limit was accepted")
	}
	list[2].Data = largest.Data[1:]
	f.commit(list)
	f.restart()
	f.wantEntries(list...)
}

func TestBadCallsAreRefusedAndHarmNothing(t *testing.T) {
	f, _ := inMemory(t, 0)
	f.commit(entries(1, 5, 1, 10))
	f.checkpoint(3)
	must(t, f.Append(entries(6, 6, 1, 10), nil))
	for name, err := range map[string]error{
		"index zero":               f.Append(entries(0, 1, 1, 1), nil),
		"hole before":              f.Append(entries(8, 9, 1, 1), nil),
		"hole within":              f.Append([]storage.Entry{entry(7, 1, 1), entry(9, 1, 1)}, nil),
		"replacing the checkpoint": f.Append(entries(3, 4, 2, 1), nil),
		"descending adoption":      f.Adopt([]storage.Entry{entry(9, 1, 1), entry(8, 1, 1)}),
		"older install":            f.Install(storage.Checkpoint{Index: 2, Term: 1}, nil),
		"unsynced checkpoint":      save(f.Log, storage.Checkpoint{Index: 6, Term: 1}),
		"checkpoint of wrong term": save(f.Log, storage.Checkpoint{Index: 4, Term: 2}),
		"unsorted live indexes":    f.Compact(9, []uint64{2, 1}),
	} {
		if err == nil {
			t.Errorf("%s was accepted", name)
		}
	}
	must(t, save(f.Log, storage.Checkpoint{Index: 2, Term: 1}))
	f.commit(entries(7, 7, 1, 10))
	f.wantEntries(entries(1, 7, 1, 10)...)
	if cp, err := f.Checkpoint(); err != nil || cp.Index != 3 {
		t.Fatalf("the checkpoint is at %d (error %v), want 3", cp.Index, err)
	}
}

func TestHardStateStaysInStepWithTheEntries(t *testing.T) {
	f, _ := inMemory(t, 0)
	want := func(hs storage.HardState) {
		t.Helper()
		f.restart()
		if got := f.HardState(); got != hs {
			t.Fatalf("hard state is %v, want %v", got, hs)
		}
	}
	must(t, f.Append(entries(1, 4, 2, 1), &storage.HardState{Term: 2, Vote: 7, Commit: 9}))
	want(storage.HardState{Term: 2, Vote: 7, Commit: 4})
	must(t, f.Append(entries(3, 3, 5, 1), nil))
	want(storage.HardState{Term: 5, Commit: 2})
	f.checkpoint(3)
	want(storage.HardState{Term: 5, Commit: 3})
}

func TestReplacedTermsAreForgotten(t *testing.T) {
	f, _ := inMemory(t, 1)
	must(t, f.Append([]storage.Entry{entry(1, 1, 1), entry(2, 1, 1), entry(3, 2, 1), entry(4, 3, 1)}, nil))
	f.commit(entries(2, 6, 4, 1))
	f.restart()
	for index, want := range []uint64{0, 1, 4, 4, 4, 4, 4} {
		if term, _ := f.Term(uint64(index)); term != want {
			t.Errorf("entry %d has term %d, want %d", index, term, want)
		}
	}
}

func TestReadRangeKeepsToItsLimitButReturnsOne(t *testing.T) {
	f, _ := inMemory(t, 350)
	f.commit(entries(1, 10, 1, 100))
	for maxBytes, want := range map[int]int{0: 1, 199: 1, 200: 2, 550: 5, 5000: 7} {
		if got, err := f.ReadRange(2, 9, maxBytes); err != nil || len(got) != want || got[0].Index != 2 {
			t.Errorf("%d bytes gave %d entries (error %v), want %d", maxBytes, len(got), err, want)
		}
	}
	for _, r := range [][2]uint64{{0, 2}, {5, 5}, {5, 12}} {
		if _, err := f.ReadRange(r[0], r[1], 100); !errors.Is(err, storage.ErrNotFound) {
			t.Errorf("range %v gave %v", r, err)
		}
	}
}

func TestSmallEntriesAreGatheredAndCheap(t *testing.T) {
	const count, size = 10000, 20
	f, disk := inMemory(t, 0)
	ops := countOps(disk, func() { f.commit(entries(1, count, 1, size)) })
	if ops[memfs.OpWrite] != 2 || ops[memfs.OpSync] != 1 || len(ops) != 2 {
		t.Errorf("an append and a sync took %v, want the records, one sync and the header", ops)
	}
	if ops := countOps(disk, func() { must(t, f.Sync()) }); len(ops) != 0 {
		t.Errorf("a sync with nothing to do took %v", ops)
	}
	if overhead := disk.UsedBytes()/count - size; overhead > 15 {
		t.Errorf("an entry costs %d bytes beyond its data", overhead)
	}
}

func TestLongLogCostsLittleToOpenAndFewDescriptors(t *testing.T) {
	f, disk := inMemory(t, 1)
	f.commit(entries(1, 200, 1, 10))
	if ops := countOps(disk, f.restart); ops[memfs.OpOpen] > 4 {
		t.Errorf("start-up opened %d files", ops[memfs.OpOpen])
	}
	f.wantEntries(entries(1, 200, 1, 10)...)
	if n := disk.OpenHandles(); n > 10 {
		t.Errorf("%d files are open", n)
	}
}

func TestRepeatedTransfersDoNotGrowAndAbandonedOnesGo(t *testing.T) {
	f, disk := inMemory(t, 1000)
	transfer := entries(5, 20, 1, 200)
	must(t, f.Adopt(transfer))
	once := disk.UsedBytes()
	must(t, f.Adopt(transfer[:9]))
	must(t, f.Adopt(transfer))
	if disk.UsedBytes() != once {
		t.Errorf("the disk went from %d to %d bytes", once, disk.UsedBytes())
	}
	f.commit(entries(1, 20, 1, 0))
	if files := segmentFiles(disk); len(files) != 1 {
		t.Errorf("the segments are %v", files)
	}
}

func TestFullDiskFailsTheWriterButNotReads(t *testing.T) {
	f, disk := inMemory(t, 0)
	f.commit(entries(1, 3, 1, 100))
	disk.SetCapacity(disk.UsedBytes() + 50)
	if err := f.Append(entries(4, 4, 1, 100), nil); !errors.Is(err, storage.ErrDiskFull) {
		t.Fatalf("Append gave %v", err)
	}
	if err := f.Sync(); !errors.Is(err, storage.ErrDiskFull) {
		t.Fatalf("Sync gave %v", err)
	}
	f.wantEntries(entries(1, 3, 1, 100)...)
	f.restart()
	f.wantBounds(1, 3)
}

func TestClosedLogRefusesCalls(t *testing.T) {
	f, _ := inMemory(t, 0)
	must(t, f.Close())
	must(t, f.Close())
	_, err := f.Read(1)
	if !errors.Is(err, storage.ErrClosed) || !errors.Is(f.Sync(), storage.ErrClosed) {
		t.Fatalf("Read gave %v and Sync %v", err, f.Sync())
	}
}

func BenchmarkAppend(b *testing.B) {
	for _, shape := range []struct {
		count, size int
		sync        bool
	}{{1, 20, true}, {256, 20, false}, {16, 64 << 10, false}, {16, 64 << 10, true}} {
		b.Run(fmt.Sprintf("entries=%d/bytes=%d/sync=%t", shape.count, shape.size, shape.sync), func(b *testing.B) {
			f := onDisk(b, 0)
			batch := entries(1, uint64(shape.count), 1, shape.size)
			hs := storage.HardState{Term: 1}
			b.SetBytes(int64(shape.count * shape.size))
			b.ReportAllocs()
			for b.Loop() {
				for i := range batch {
					hs.Commit++
					batch[i].Index = hs.Commit
				}
				must(b, f.Append(batch, &hs))
				if shape.sync {
					must(b, f.Sync())
				}
			}
		})
	}
}
