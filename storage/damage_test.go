package storage_test

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

// everyKindOfFile leaves a killed process's directory, with a small file, a
// checkpoint, and a rewritten, a sealed and an active segment.
func everyKindOfFile(t *testing.T) (*fixture, *memfs.FS) {
	f, disk := inMemory(t, 100)
	must(t, f.dir.WriteFile("identity", []byte("node 7")))
	must(t, f.Append(nil, &storage.HardState{Term: 1, Vote: 1}))
	f.commit(entries(1, 8, 1, 10))
	f.checkpoint(3)
	must(t, f.Compact(4, []uint64{2}))
	disk.Kill()
	return f, disk
}

func readEverything(f *fixture) error {
	if err := f.open(); err != nil {
		return err
	}
	defer f.dir.Close()
	_, err := f.dir.ReadFile("identity")
	for _, index := range []uint64{2, 4, 5, 6, 7, 8} {
		if err == nil {
			_, err = f.Read(index)
		}
	}
	return err
}

func TestDamageToAnyFileIsNoticedAndNamed(t *testing.T) {
	t.Parallel()
	f, whole := everyKindOfFile(t)
	files := slices.DeleteFunc(whole.Files(), func(path string) bool { return path == dataPath+"/ramify.lock" || strings.HasSuffix(path, ".spare") })
	if len(files) != 7 {
		t.Fatalf("the files are %v", files)
	}
	for _, path := range files {
		try := func(damage func(*memfs.FS) error) {
			t.Helper()
			f, disk := everyKindOfFile(t)
			must(t, damage(disk))
			if name, small := strings.CutPrefix(path, dataPath+"/"); small && !strings.Contains(name, "/") {
				must(t, readEverything(f))
				// The file has been mended, so it can now stand in for its spare.
				must(t, errors.Join(disk.Remove(dataPath+"/."+name+".spare"), readEverything(f)))
				must(t, errors.Join(disk.Remove(dataPath+"/."+name+".spare"), damage(disk)))
			}
			used := disk.UsedBytes()
			err := readEverything(f)
			wantDamageIn(t, path, err)
			if errors.Is(err, fs.ErrNotExist) || disk.UsedBytes() != used {
				t.Fatalf("after %v the disk went from %d to %d bytes", err, used, disk.UsedBytes())
			}
		}
		try(func(disk *memfs.FS) error { return disk.Remove(path) })
		for offset := range sizeOf(t, whole, path) {
			try(func(disk *memfs.FS) error { return disk.Truncate(path, offset) })
			try(func(disk *memfs.FS) error { return disk.FlipBit(path, offset*8+offset%8) })
		}
	}
	must(t, readEverything(f))
}

func TestLostLogIsNotFoundedAgainUntilRemoved(t *testing.T) {
	f, disk := inMemory(t, 0)
	must(t, f.Close())
	dir := dataPath + "/groups/" + logName
	must(t, errors.Join(disk.Remove(segmentFiles(disk)[0]), disk.Remove(dir+"/manifest"), disk.Remove(dir)))
	_, err := f.dir.OpenLog(logName, f.options)
	wantDamageIn(t, dir+"/manifest", err)
	must(t, f.dir.RemoveLog(logName))
	f.restart()
	f.wantBounds(1, 0)
}

func TestRotIsNoticedByTheNextRead(t *testing.T) {
	f, disk := inMemory(t, 0)
	f.commit(entries(1, 1, 1, 100))
	f.wantEntries(entry(1, 1, 100))
	path := segmentFiles(disk)[0]
	must(t, disk.FlipBit(path, 80*8))
	_, err := f.ReadRange(1, 2, 0)
	wantDamageIn(t, path, err)
}

// A power cut may lose the header's note of the last sync, though not its data.
func TestFlippedBitInTheLastSyncIsNotTakenForATornTail(t *testing.T) {
	t.Parallel()
	f, disk := inMemory(t, 0)
	f.commit(entries(1, 1, 1, 10))
	path := segmentFiles(disk)[0]
	start := sizeOf(t, disk, path)
	f.commit(entries(2, 4, 1, 150))
	disk.Crash(nil)
	for bit := start * 8; bit < sizeOf(t, disk, path)*8; bit++ {
		must(t, disk.FlipBit(path, bit))
		wantDamageIn(t, path, f.open())
		must(t, disk.FlipBit(path, bit))
	}
	must(t, f.open())
	f.wantBounds(1, 4)
}

func overwrite(t *testing.T, disk *memfs.FS, path string, offset int64, data []byte) {
	t.Helper()
	file, err := disk.Open(path)
	must(t, err)
	_, err = file.WriteAt(data, offset)
	must(t, errors.Join(err, file.Close()))
}

func TestBlankSectorIsATornTailOnlyIfUnsynced(t *testing.T) {
	for _, synced := range []bool{false, true} {
		f, disk := inMemory(t, 0)
		f.commit(entries(1, 1, 1, 10))
		must(t, f.Append(entries(2, 9, 1, 600), nil))
		if synced {
			must(t, f.Close())
			disk.Crash(nil)
		}
		disk.Kill()
		path := segmentFiles(disk)[0]
		overwrite(t, disk, path, 2*storage.SectorBytes, make([]byte, storage.SectorBytes))
		if synced {
			wantDamageIn(t, path, f.open())
			continue
		}
		must(t, f.open())
		f.wantBounds(1, 2)
		// The sound records after the hole must not come back behind a new one.
		must(t, f.Append(entries(3, 3, 1, 600), nil))
		f.restart()
		f.wantBounds(1, 3)
	}
}

func TestRecoveryWritesAgainWhatAFailedSyncMayHaveDropped(t *testing.T) {
	f, disk := inMemory(t, 0)
	must(t, f.Append(entries(1, 3, 1, 10), nil))
	interruptWrite(disk, 1, func() error { return errInjected })
	if err := f.Sync(); !errors.Is(err, errInjected) {
		t.Fatalf("Sync gave %v", err)
	}
	if ops := countOps(disk, f.restart); ops[memfs.OpWrite] != 2 {
		t.Fatalf("recovery took %v, want a write of the records and one of the header", ops)
	}
}

func TestNoiseAfterTheLastRecordIsCut(t *testing.T) {
	f, disk := inMemory(t, 0)
	f.commit(entries(1, 3, 1, 10))
	disk.Kill()
	path := segmentFiles(disk)[0]
	size := sizeOf(t, disk, path)
	overwrite(t, disk, path, size, entry(9, 9, 700).Data)
	must(t, f.open())
	f.wantBounds(1, 3)
	if got := sizeOf(t, disk, path); got != size {
		t.Fatalf("the segment has %d bytes, want %d", got, size)
	}
}

func TestTornLargeEntryIsCut(t *testing.T) {
	t.Parallel()
	list := []storage.Entry{entry(1, 1, 33), entry(2, 1, 1<<20+100), entry(3, 1, 33)}
	for seed := range 20 {
		f, disk := inMemory(t, 0)
		f.commit(list[:1])
		must(t, f.Append(list[1:], nil))
		disk.Crash(seeded(seed))
		must(t, f.open())
		_, last := f.Bounds()
		f.wantEntries(list[:max(last, 1)]...)
	}
}
