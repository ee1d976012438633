package storage_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

const (
	dataPath = "/data"
	logName  = "p0"
)

var errInjected = errors.New("injected failure")

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func seeded(seed int) *rand.Rand { return rand.New(rand.NewPCG(uint64(seed), 0)) }

// entry has data without zeros that depends on its index and term.
func entry(index, term uint64, size int) storage.Entry {
	e := storage.Entry{Index: index, Term: term, Kind: uint8(index * 37), Data: make([]byte, size)}
	for i := range e.Data {
		e.Data[i] = byte((uint64(i)+index*7+term*13)%255) + 1
	}
	return e
}

func entries(first, last, term uint64, size int) []storage.Entry {
	var list []storage.Entry
	for index := first; index <= last; index++ {
		list = append(list, entry(index, term, size))
	}
	return list
}

func sameEntry(a, b storage.Entry) bool {
	return a.Index == b.Index && a.Term == b.Term && a.Kind == b.Kind && bytes.Equal(a.Data, b.Data)
}

func sameCheckpoint(a, b storage.Checkpoint) bool {
	return a.Index == b.Index && a.Term == b.Term && bytes.Equal(a.Data, b.Data)
}

// fixture is one log in a data directory.
type fixture struct {
	*storage.Log
	t       testing.TB
	fs      storage.FS
	path    string
	options storage.Options
	dir     *storage.Dir
}

func onDisk(t testing.TB, segmentBytes int64) *fixture {
	return newFixture(t, storage.OS(), t.TempDir(), segmentBytes)
}

func inMemory(t testing.TB, segmentBytes int64) (*fixture, *memfs.FS) {
	disk := memfs.New()
	return newFixture(t, disk, dataPath, segmentBytes), disk
}

func newFixture(t testing.TB, fs storage.FS, path string, segmentBytes int64) *fixture {
	f := &fixture{t: t, fs: fs, path: path, options: storage.Options{SegmentBytes: segmentBytes}}
	must(t, f.open())
	t.Cleanup(func() {
		if f.dir != nil {
			f.dir.Close()
		}
	})
	return f
}

func (f *fixture) open() (err error) {
	if f.dir, err = storage.OpenDir(f.fs, f.path); err != nil {
		return err
	}
	if f.Log, err = f.dir.OpenLog(logName, f.options); err != nil {
		f.dir.Close()
	}
	return err
}

func (f *fixture) restart() {
	f.t.Helper()
	must(f.t, f.dir.Close())
	must(f.t, f.open())
}

// commit appends, commits and syncs.
func (f *fixture) commit(list []storage.Entry) {
	f.t.Helper()
	last := list[len(list)-1]
	must(f.t, f.Append(list, &storage.HardState{Term: last.Term, Vote: 1, Commit: last.Index}))
	must(f.t, f.Sync())
}

func (f *fixture) checkpoint(index uint64) {
	f.t.Helper()
	term, _ := f.Term(index)
	must(f.t, save(f.Log, storage.Checkpoint{Index: index, Term: term, Data: []byte("state")}))
}

func (f *fixture) wantBounds(first, last uint64) {
	f.t.Helper()
	if gotFirst, gotLast := f.Bounds(); gotFirst != first || gotLast != last {
		f.t.Fatalf("bounds are (%d, %d), want (%d, %d)", gotFirst, gotLast, first, last)
	}
}

func (f *fixture) wantEntries(list ...storage.Entry) {
	f.t.Helper()
	for _, want := range list {
		if got, err := f.Read(want.Index); err != nil || !sameEntry(got, want) {
			f.t.Fatalf("entry %d has term %d and %d bytes (error %v), want term %d and %d bytes",
				want.Index, got.Term, len(got.Data), err, want.Term, len(want.Data))
		}
	}
}

func (f *fixture) wantAbsent(indexes ...uint64) {
	f.t.Helper()
	for _, index := range indexes {
		if _, err := f.Read(index); !errors.Is(err, storage.ErrNotFound) {
			f.t.Fatalf("reading entry %d gave %v, want ErrNotFound", index, err)
		}
	}
}

func segmentFiles(disk *memfs.FS) []string {
	var files []string
	for _, file := range disk.Files() {
		if strings.HasSuffix(file, ".segment") {
			files = append(files, file)
		}
	}
	return files
}

func sizeOf(t testing.TB, fs storage.FS, path string) int64 {
	t.Helper()
	size, err := fs.Size(path)
	must(t, err)
	return size
}

func countOps(disk *memfs.FS, run func()) map[memfs.OpKind]int {
	counts := map[memfs.OpKind]int{}
	disk.SetHook(func(op memfs.Op) error {
		counts[op.Kind]++
		return nil
	})
	defer disk.SetHook(nil)
	run()
	return counts
}

func wantDamageIn(t testing.TB, path string, err error) {
	t.Helper()
	if corrupt, ok := errors.AsType[*storage.CorruptError](err); !ok || corrupt.Path != path {
		t.Fatalf("got %v, want a CorruptError that names %s", err, path)
	}
}

func save(log *storage.Log, cp storage.Checkpoint) error {
	return log.SaveCheckpoint(cp.Index, cp.Term, cp.Write)
}
