package storage_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

func TestCompactDeletesADeadSegmentInTheMiddle(t *testing.T) {
	f, disk := inMemory(t, 1)
	f.commit(entries(1, 6, 1, 100))
	f.checkpoint(4)
	before := segmentFiles(disk)
	must(t, f.Compact(100, []uint64{1, 3, 4}))
	f.wantAbsent(2)
	f.wantBounds(3, 6)
	f.wantEntries(entry(1, 1, 100), entry(5, 1, 100))
	if got, want := segmentFiles(disk), slices.Delete(before, 1, 2); !slices.Equal(got, want) {
		t.Fatalf("the segments are %v, want %v", got, want)
	}
}

func TestNoDescriptorKeepsADeletedSegmentOnTheDisk(t *testing.T) {
	f, disk := inMemory(t, 1)
	f.commit(entries(1, 4, 1, 100))
	f.checkpoint(3)
	idle := disk.OpenHandles()
	f.wantEntries(entries(1, 3, 1, 100)...)
	must(t, f.Compact(4, nil))
	if n := disk.OpenHandles(); n != idle {
		t.Fatalf("%d files are open, want %d", n, idle)
	}
}

func TestOldLiveEntriesPinOnlyThemselves(t *testing.T) {
	const segmentBytes, size, perRound = 32 << 10, 200, 200
	f, disk := inMemory(t, segmentBytes)
	var live []uint64
	for round := range uint64(40) {
		first, last := round*perRound+1, (round+1)*perRound
		f.commit(entries(first, last, 1, size))
		live = append(live, first+7)
		f.checkpoint(last)
		must(t, f.Compact(last+1, live))
		if used, limit := disk.UsedBytes(), int64(segmentBytes+len(live)*(size+30)+1000); used > limit {
			t.Fatalf("round %d uses %d bytes, want at most %d", round, used, limit)
		}
	}
	if files := segmentFiles(disk); len(files) > 4 {
		t.Fatalf("the segments are %v", files)
	}
	for _, index := range live {
		f.wantEntries(entry(index, 1, size))
	}
	if ops := countOps(disk, func() { must(t, f.Compact(1<<40, live)) }); ops[memfs.OpWrite] != 0 {
		t.Fatalf("compacting again took %v", ops)
	}
}

func TestCompactWeighsBytesNotEntries(t *testing.T) {
	f, disk := inMemory(t, 100<<10)
	f.commit(append(entries(1, 5, 1, 10), entry(6, 1, 90<<10), entry(7, 1, 20<<10)))
	f.checkpoint(7)
	must(t, f.Compact(8, []uint64{1, 2, 3, 4, 5}))
	if used := disk.UsedBytes(); used > 21<<10 {
		t.Fatalf("%d bytes are in use", used)
	}
}

func TestMaintenanceWithoutRoomLeavesTheLogWorking(t *testing.T) {
	f, disk := inMemory(t, 10000)
	f.commit(entries(1, 12, 1, 1000))
	f.checkpoint(11)
	used := disk.UsedBytes()
	disk.SetCapacity(used + 500)
	for _, err := range []error{
		save(f.Log, storage.Checkpoint{Index: 12, Term: 1, Data: make([]byte, 1000)}),
		save(f.Log, storage.Checkpoint{Index: 12, Term: 1, Data: make([]byte, 480)}),
		f.Compact(12, []uint64{3}),
	} {
		if !errors.Is(err, storage.ErrDiskFull) || disk.UsedBytes() != used {
			t.Fatalf("got %v, and the disk went from %d to %d bytes", err, used, disk.UsedBytes())
		}
	}
	f.commit(entries(13, 13, 1, 20))
	must(t, f.Compact(12, nil))
	f.commit(entries(14, 14, 1, 5000))
}
