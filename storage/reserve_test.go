package storage_test

import (
	"errors"
	"testing"

	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

func TestAReserveCarriesWritesPastAFullDiskAndIsTakenAgain(t *testing.T) {
	disk := memfs.New()
	disk.SetCapacity(100_000)
	reserve := storage.NewReserve(disk, 10_000)
	wantRoom := func(want bool) {
		t.Helper()
		if room, err := reserve.Refill("/data"); err != nil || room != want {
			t.Fatalf("room is %v, %v; want %v", room, err, want)
		}
	}
	dir, err := storage.OpenDir(reserve, "/data")
	must(t, err)
	defer dir.Close()
	log, err := dir.OpenLog("log", storage.Options{})
	must(t, err)
	wantRoom(true)

	disk.SetCapacity(disk.UsedBytes() + 10_000)
	wantRoom(false)
	must(t, errors.Join(log.Append(entries(1, 5, 1, 1000), nil), log.Sync()))
	wantRoom(false)
	if !reserve.Spent() {
		t.Fatal("the reserve is in use, and does not say so")
	}
	disk.SetCapacity(100_000)
	wantRoom(true)

	disk.SetCapacity(disk.UsedBytes() + 10_000)
	if err := log.Append(entries(6, 6, 1, 20_000), nil); !errors.Is(err, storage.ErrDiskFull) {
		t.Fatalf("a write beyond the reserve gave %v", err)
	}
}

func TestAReserveOnARealDiskLeavesNoFile(t *testing.T) {
	path := t.TempDir()
	reserve := storage.NewReserve(storage.OS(), 1<<20)
	defer reserve.Release()
	room, err := reserve.Refill(path)
	must(t, err)
	if names, _ := reserve.List(path); !room || len(names) > 0 {
		t.Fatalf("room is %v, and the directory holds %v", room, names)
	}
}
