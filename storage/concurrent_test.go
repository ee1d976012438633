package storage_test

import (
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

// interleave runs other in the middle of the next operation of a kind on a
// file with the suffix. It deadlocks if that operation holds a lock that other needs.
func interleave(t *testing.T, disk *memfs.FS, kind memfs.OpKind, suffix string, other func()) {
	ran := false
	disk.SetHook(func(op memfs.Op) error {
		if op.Kind == kind && strings.HasSuffix(op.Path, suffix) {
			disk.SetHook(nil)
			other()
			ran = true
		}
		return nil
	})
	t.Cleanup(func() {
		if !ran {
			t.Errorf("there was no %s of %s", kind, suffix)
		}
	})
}

func TestReadersDoNotWaitForASync(t *testing.T) {
	f, disk := inMemory(t, 0)
	interleave(t, disk, memfs.OpSync, ".segment", func() {
		f.wantBounds(1, 2)
		f.wantEntries(entry(2, 1, 10))
	})
	f.commit(entries(1, 2, 1, 10))
}

func TestWriterDoesNotWaitForARewrite(t *testing.T) {
	f, disk := inMemory(t, 1000)
	f.commit(entries(1, 20, 1, 100))
	f.checkpoint(20)
	interleave(t, disk, memfs.OpSync, ".segment", func() { f.commit(entries(21, 40, 1, 100)) })
	must(t, f.Compact(21, []uint64{2}))
	f.restart()
	f.wantAbsent(1, 3)
	f.wantEntries(append(entries(21, 40, 1, 100), entry(2, 1, 100))...)
}

func TestReadFollowsAnEntryThatIsMovedUnderIt(t *testing.T) {
	f, disk := inMemory(t, 1000)
	f.commit(entries(1, 20, 1, 100))
	f.checkpoint(20)
	interleave(t, disk, memfs.OpOpen, ".segment", func() { must(t, f.Compact(21, []uint64{2})) })
	f.wantEntries(entry(2, 1, 100))
}

func TestInstallOvertakesACheckpointThatIsBeingSaved(t *testing.T) {
	f, disk := inMemory(t, 0)
	f.commit(entries(1, 5, 1, 10))
	interleave(t, disk, memfs.OpSync, ".checkpoint", func() {
		must(t, f.Install(storage.Checkpoint{Index: 9, Term: 2}, nil))
	})
	f.checkpoint(5)
	f.restart()
	if cp, err := f.Checkpoint(); err != nil || cp.Index != 9 {
		t.Fatalf("the checkpoint is at %d (error %v), want 9", cp.Index, err)
	}
}

func TestInstallOvertakesARewrite(t *testing.T) {
	for _, kind := range []memfs.OpKind{memfs.OpOpen, memfs.OpSync} {
		f, disk := inMemory(t, 1000)
		must(t, f.Adopt([]storage.Entry{entry(3, 1, 100), entry(30, 1, 100)}))
		f.commit(entries(1, 10, 1, 100))
		f.checkpoint(10)
		interleave(t, disk, kind, ".segment", func() {
			must(t, f.Install(storage.Checkpoint{Index: 30, Term: 1}, nil))
		})
		must(t, f.Compact(11, []uint64{2}))
		f.restart()
		f.wantEntries(entry(2, 1, 100), entry(30, 1, 100))
	}
}

func TestInstallFillsAHoleThatAMergeSpans(t *testing.T) {
	f, disk := inMemory(t, 1000)
	must(t, f.Adopt([]storage.Entry{entry(12, 1, 900), entry(40, 1, 900)}))
	f.commit(entries(1, 30, 1, 100))
	f.checkpoint(30)
	interleave(t, disk, memfs.OpSync, ".segment", func() {
		must(t, f.Install(storage.Checkpoint{Index: 40, Term: 1}, nil))
	})
	must(t, f.Compact(31, []uint64{2, 20}))
	f.restart()
	f.wantEntries(entry(2, 1, 100), entry(20, 1, 100), entry(40, 1, 900))
}

func TestWriterMaintenanceAndReadersRunTogether(t *testing.T) {
	t.Parallel()
	const last, size, liveStep = 1500, 100, 10
	f, _ := inMemory(t, 2000)
	var synced atomic.Uint64
	var others sync.WaitGroup
	repeat := func(step func(upTo uint64) error) {
		others.Go(func() {
			for {
				runtime.Gosched()
				upTo := synced.Load()
				if upTo < liveStep {
					continue
				}
				if err := step(upTo); err != nil {
					if !errors.Is(err, storage.ErrClosed) {
						t.Error(err)
					}
					return
				}
			}
		})
	}
	repeat(func(upTo uint64) error {
		var live []uint64
		for index := uint64(liveStep); index <= upTo; index += liveStep {
			live = append(live, index)
		}
		return errors.Join(save(f.Log, storage.Checkpoint{Index: upTo, Term: 1}), f.Compact(upTo, live))
	})
	rng := seeded(1)
	repeat(func(upTo uint64) error {
		index := (1 + rng.Uint64N(upTo/liveStep)) * liveStep
		e, err := f.Read(index)
		if err == nil && !sameEntry(e, entry(index, 1, size)) {
			t.Errorf("entry %d differs", index)
		}
		return err
	})
	repeat(func(uint64) error {
		first, last := f.Bounds()
		if _, err := f.ReadRange(first, last+1, 1000); err != nil && !errors.Is(err, storage.ErrNotFound) {
			return err
		}
		_, err := f.Checkpoint()
		return err
	})
	for index := uint64(1); index < last; index += 3 {
		f.commit(entries(index, index+2, 1, size))
		synced.Store(index + 2)
		runtime.Gosched()
	}
	must(t, f.Close())
	others.Wait()
}
