package storage_test

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

// workload makes the same random calls to a log and to its twin.
type workload struct {
	*fixture
	disk *memfs.FS
	twin *twin
	rng  *rand.Rand
}

func newWorkload(t *testing.T, seed int, segmentBytes int64) *workload {
	f, disk := inMemory(t, segmentBytes)
	return &workload{fixture: f, disk: disk, twin: newTwin(), rng: seeded(seed)}
}

func (w *workload) between(lo, hi uint64) uint64 { return lo + w.rng.Uint64N(hi-lo+1) }

func (w *workload) entry(index, term uint64) storage.Entry {
	e := entry(index, term, []int{0, 1, 20, 20, 20, 300, 1500, 5000}[w.rng.IntN(8)])
	if w.rng.IntN(8) == 0 {
		clear(e.Data)
	}
	return e
}

func (w *workload) calls() []func() error {
	return []func() error{
		w.append, w.append, w.sync, w.append, w.replace, w.vote, w.saveCheckpoint,
		w.append, w.compact, w.adopt, w.adopt, w.install, w.append, w.saveCheckpoint, w.compact, w.reopen,
	}
}

func (w *workload) write(from, count uint64, hs storage.HardState) error {
	var list []storage.Entry
	for i := range count {
		list = append(list, w.entry(from+i, hs.Term))
	}
	hs.Commit = w.between(w.twin.commit(), from+count-1)
	w.twin.append(list, hs)
	// Abandoned transfers go once the log has committed past them.
	if len(w.twin.adopted) > 0 && slices.Max(slices.Collect(maps.Keys(w.twin.adopted))) <= hs.Commit {
		clear(w.twin.adopted)
	}
	return w.Append(list, &hs)
}

func (w *workload) nextTerm() storage.HardState {
	return storage.HardState{Term: w.twin.now().hard.Term + 1, Vote: w.between(0, 3)}
}

func (w *workload) append() error {
	return w.write(w.twin.now().last+1, w.between(0, 7), w.twin.now().hard)
}

func (w *workload) replace() error {
	return w.write(w.between(w.twin.commit()+1, w.twin.now().last+1), w.between(1, 4), w.nextTerm())
}

func (w *workload) vote() error { return w.write(w.twin.now().last+1, 0, w.nextTerm()) }

func (w *workload) sync() error {
	err := w.Sync()
	if err == nil {
		w.twin.synced()
	}
	return err
}

func (w *workload) saveCheckpoint() error {
	now := w.twin.now()
	durable := w.twin.possible[0].hard.Commit
	if durable <= now.checkpoint.Index {
		return w.sync()
	}
	index := w.between(now.checkpoint.Index+1, durable)
	cp := storage.Checkpoint{Index: index, Term: now.entries[index].Term, Data: w.entry(index, 0).Data}
	saved := w.twin.saveCheckpoint(cp)
	err := save(w.Log, cp)
	if err == nil {
		saved()
	}
	return err
}

func (w *workload) compact() error {
	last := w.twin.now().last
	var live []uint64
	for index := range last + 1 {
		if !w.twin.mayGo[index] && w.rng.IntN(3) > 0 {
			live = append(live, index)
		}
	}
	below := w.between(last/2, last+5)
	w.twin.compact(below, live)
	return w.Compact(below, live)
}

func (w *workload) adopt() error {
	var list []storage.Entry
	index := w.twin.commit()
	for range w.between(1, 6) {
		index += w.between(1, 3)
		e := entry(index, w.twin.now().hard.Term, 100*int(w.between(1, 2)))
		list, w.twin.adopted[index] = append(list, e), e
	}
	return w.Adopt(list)
}

func (w *workload) install() error {
	hs := w.nextTerm()
	hs.Commit = w.twin.commit() + w.between(1, 15)
	cp := storage.Checkpoint{Index: hs.Commit, Term: hs.Term, Data: w.entry(hs.Commit, 0).Data}
	w.twin.install(cp, hs)
	err := w.Install(cp, &hs)
	if err == nil {
		w.twin.synced()
		w.twin.minFirst = cp.Index + 1
	}
	return err
}

func (w *workload) reopen() error {
	if err := w.Close(); err != nil {
		return err
	}
	w.twin.synced()
	clear(w.twin.adopted)
	l, err := w.dir.OpenLog(logName, w.options)
	if err == nil {
		w.Log = l
	}
	return err
}

// recover opens the log after a Kill or Crash, and checks what it holds.
func (w *workload) recover() {
	w.t.Helper()
	must(w.t, w.open())
	must(w.t, w.twin.recovered(w.Log))
	w.checkBytes()
}

// checkBytes also shows that no file is left over.
func (w *workload) checkBytes() {
	w.t.Helper()
	if got, want := w.Bytes(), w.disk.UsedBytes()-2*sizeOf(w.t, w.disk, dataPath+"/FORMAT"); got != want {
		w.t.Fatalf("Bytes is %d, and the files hold %d: %v", got, want, w.disk.Files())
	}
}

func TestLogAgreesWithItsNaiveTwin(t *testing.T) {
	t.Parallel()
	for seed := range 60 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newWorkload(t, seed, []int64{1, 200, 3000, 20000, 0}[seed%5])
			calls := w.calls()
			for range 80 {
				must(t, calls[w.rng.IntN(len(calls))]())
				w.checkBytes()
				switch w.rng.IntN(16) {
				case 0:
					w.disk.Crash(w.rng)
					w.recover()
				case 1:
					w.disk.Kill()
					w.recover()
				case 2, 3, 4:
					must(t, w.twin.compare(w.Log, w.twin.now()))
				}
			}
			must(t, w.dir.Close())
			if n := w.disk.OpenHandles(); n != 0 {
				t.Fatalf("%d files are still open", n)
			}
		})
	}
}

// interruptWrite has fault decide the nth write from now, and counts all writes.
func interruptWrite(disk *memfs.FS, n int, fault func() error) (writes *int) {
	writes = new(int)
	disk.SetHook(func(op memfs.Op) error {
		if op.Writes() {
			*writes++
			if *writes == n {
				return fault()
			}
		}
		return nil
	})
	return writes
}

func (w *workload) runAllCalls() error {
	for _, call := range slices.Repeat(w.calls(), 2) {
		if err := call(); err != nil {
			return err
		}
	}
	return nil
}

// atEveryWrite interrupts one workload at each of its writes in turn.
func atEveryWrite(t *testing.T, seed int, fault func(*workload) error, after func(w *workload, err error)) {
	for n := 1; ; n++ {
		w := newWorkload(t, seed, 6000)
		writes := interruptWrite(w.disk, n, func() error { return fault(w) })
		err := w.runAllCalls()
		if *writes < n {
			must(t, err)
			return
		}
		w.disk.SetHook(nil)
		w.rng = seeded(n)
		after(w, err)
		must(t, w.append())
		must(t, w.sync())
		w.disk.Crash(nil)
		w.recover()
	}
}

func TestPowerCutAtEveryWriteLosesNothingSynced(t *testing.T) {
	t.Parallel()
	for seed := range 3 {
		cut := func(w *workload) error {
			if seed == 0 {
				w.disk.Crash(nil)
			} else {
				w.disk.Crash(w.rng)
			}
			return nil
		}
		atEveryWrite(t, seed, cut, func(w *workload, _ error) { w.recover() })
	}
}

func TestPowerCutDuringRecoveryFromAKill(t *testing.T) {
	t.Parallel()
	kill := func(w *workload) error {
		w.disk.Kill()
		return nil
	}
	atEveryWrite(t, 3, kill, func(w *workload, _ error) {
		interruptWrite(w.disk, 1+w.rng.IntN(14), func() error {
			w.disk.Crash(w.rng)
			return nil
		})
		err := w.open()
		w.disk.SetHook(nil)
		if err == nil {
			// What a recovery has shown must outlive a power cut.
			must(t, w.twin.recovered(w.Log))
		}
		w.disk.Crash(w.rng)
		w.recover()
	})
}

func TestFailureAtEveryWriteIsReportedAndNeverRetried(t *testing.T) {
	t.Parallel()
	atEveryWrite(t, 4, func(*workload) error { return errInjected }, func(w *workload, err error) {
		if !errors.Is(err, errInjected) {
			t.Fatalf("the workload ended with %v", err)
		}
		writes := interruptWrite(w.disk, 0, nil)
		var none storage.Checkpoint
		for _, err := range []error{
			w.Append(nil, nil), w.Sync(), w.Adopt(nil), w.Install(none, nil), save(w.Log, none), w.Compact(0, nil),
		} {
			if !errors.Is(err, errInjected) && !errors.Is(err, storage.ErrClosed) {
				t.Fatalf("a call after the failure returned %v", err)
			}
		}
		must(t, w.dir.Close())
		if *writes != 0 || w.disk.OpenHandles() != 0 {
			t.Fatalf("after the failure came %d writes, and %d files stayed open", *writes, w.disk.OpenHandles())
		}
		if w.rng.IntN(2) == 0 {
			w.disk.Crash(w.rng)
		}
		w.recover()
	})
}
