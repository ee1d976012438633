package memfs_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func write(file storage.File, text string, offset int64) error {
	_, err := file.WriteAt([]byte(text), offset)
	return err
}

func durableFile(t *testing.T, disk *memfs.FS, name, text string) storage.File {
	t.Helper()
	file, err := disk.Create(name)
	must(t, err)
	must(t, write(file, text, 0), file.Sync(), disk.SyncDir("/"))
	return file
}

func contents(t *testing.T, disk *memfs.FS, name string) string {
	t.Helper()
	size, err := disk.Size(name)
	must(t, err)
	file, err := disk.Open(name)
	must(t, err)
	data := make([]byte, size)
	_, err = file.ReadAt(data, 0)
	must(t, err, file.Close())
	return string(data)
}

func TestCrashUndoesAllThatWasNotSynced(t *testing.T) {
	disk := memfs.New()
	file := durableFile(t, disk, "/a", "synced")
	durableFile(t, disk, "/b", "kept")
	unnamed, err := disk.Create("/c")
	must(t, err)
	must(t, unnamed.Sync(), file.Truncate(2), write(file, "changed and longer", 1), disk.Rename("/b", "/a"))
	disk.Crash(nil)
	if files := disk.Files(); !slices.Equal(files, []string{"/a", "/b"}) || contents(t, disk, "/a") != "synced" {
		t.Fatalf("the files are %v, and /a holds %q", files, contents(t, disk, "/a"))
	}
}

func TestKillKeepsDataButEndsLocksHandlesAndProcesses(t *testing.T) {
	disk := memfs.New()
	process := disk.Process()
	file := durableFile(t, disk, "/a", "old")
	_, err := disk.Lock("/lock")
	must(t, err, write(file, "new", 0))
	if _, err := disk.Lock("/lock"); !errors.Is(err, storage.ErrLocked) {
		t.Fatalf("a second lock gave %v", err)
	}
	disk.Kill()
	_, err = disk.Lock("/lock")
	must(t, err)
	if !errors.Is(file.Sync(), memfs.ErrCrashed) || !errors.Is(process.Remove("/a"), memfs.ErrCrashed) {
		t.Fatal("the dead process still works")
	}
	if got := contents(t, disk, "/a"); got != "new" {
		t.Fatalf("the file holds %q", got)
	}
}

func TestSeededCrashIsRepeatableAndLosesSectorsOutOfOrder(t *testing.T) {
	crashed := func(seed uint64) string {
		disk := memfs.New()
		must(t, write(durableFile(t, disk, "/a", "synced"), string(bytes.Repeat([]byte("x"), 4000)), 6))
		disk.Crash(rand.New(rand.NewPCG(seed, 0)))
		return contents(t, disk, "/a")
	}
	sawHole := false
	for seed := range uint64(30) {
		got := crashed(seed)
		if got != crashed(seed) || got[:6] != "synced" {
			t.Fatalf("seed %d left %q", seed, got)
		}
		sawHole = sawHole || bytes.Contains([]byte(got), []byte("\x00x"))
	}
	if !sawHole {
		t.Fatal("no sector outlived an earlier one")
	}
}

func TestCapacityCutsAWriteShort(t *testing.T) {
	disk := memfs.New()
	disk.SetCapacity(5)
	file := durableFile(t, disk, "/a", "abc")
	if err := write(file, "CDEFG", 2); !errors.Is(err, syscall.ENOSPC) || contents(t, disk, "/a") != "abCDE" {
		t.Fatalf("got %v and %q", err, contents(t, disk, "/a"))
	}
	must(t, disk.Remove("/a"))
	if free, _ := disk.FreeBytes("/"); free != 5 {
		t.Fatalf("%d bytes are free", free)
	}
}

func TestDamageOutlivesACrash(t *testing.T) {
	disk := memfs.New()
	file := durableFile(t, disk, "/a", "abcd")
	must(t, disk.Truncate("/a", 3), write(file, "X", 0), disk.FlipBit("/a", 8))
	disk.Crash(nil)
	if got := contents(t, disk, "/a"); got != "acc" {
		t.Fatalf("the file holds %q", got)
	}
}
