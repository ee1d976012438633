package storage

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

const (
	// MaxEntryBytes is the most data that one entry may hold.
	MaxEntryBytes = 80 << 20

	// DefaultSegmentBytes stands for an Options.SegmentBytes of zero.
	DefaultSegmentBytes = 32 << 20
	// maxSegmentBytes keeps a segment's index small enough to load at once.
	maxSegmentBytes = 1 << 30
)

// Options tune a log. They may differ from one opening to the next.
type Options struct {
	// SegmentBytes is the size at which a segment is sealed; a larger entry
	// gets one to itself. More than 1 GiB means 1 GiB.
	SegmentBytes int64
}

// Entry is one entry of the log. Indexes begin at 1.
type Entry struct {
	Index, Term uint64
	Kind        uint8
	Data        []byte
}

// HardState is what a Raft member must remember besides its entries.
type HardState struct{ Term, Vote, Commit uint64 }

// Checkpoint is the state that the entries up to Index produce.
type Checkpoint struct {
	Index, Term uint64
	Data        []byte
}

// Log is the log of one Raft group. It has three kinds of calls, which may run
// beside each other: the writer's (Append, Sync, Adopt, Install), maintenance
// (SaveCheckpoint, Compact), and the rest, which are safe from any goroutine.
//
// After a failed write or sync, every writer and maintenance call returns that
// failure until the log is opened again; reads go on. The one exception is
// maintenance that finds no room for a new file: it returns ErrDiskFull and
// leaves the log as it was. No call keeps the slices that it is given.
type Log struct {
	fs           FS
	dir          string
	segmentBytes int64
	cache        segmentCache
	lastFileID   atomic.Uint64
	closing      atomic.Bool
	onClose      func()

	// Locks are taken in the order in which they are declared.

	writerMu sync.Mutex
	active   *segmentWriter
	written  tail // runs ahead of view.tail during a call
	adopted  adoption
	closed   bool

	maintenanceMu sync.Mutex
	estimates     map[uint64]liveEstimate // by segment id

	// manifestMu is held from reading the manifest to publishing its successor.
	manifestMu sync.Mutex

	mu      sync.Mutex // never held during I/O
	view    view
	failure error
}

// tail is the state that the active segment adds to the manifest's.
type tail struct {
	last, syncedLast uint64
	hard             HardState
	terms            termRuns // of the active segment's entries
	blocks           blockIndex
	activeBytes      int64
	adoptedBytes     int64
}

// view is the log at one moment. A copy stays consistent without a lock, though
// its files may be deleted once a newer manifest is published.
type view struct {
	manifest *manifest
	tail
}

func (l *Log) currentView() view {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.view
}

// publish shows readers what the writer has flushed, together with a new
// manifest if there is one.
func (l *Log) publish(m *manifest) {
	l.written.blocks = l.active.blocks
	l.written.activeBytes = l.active.written
	l.mu.Lock()
	defer l.mu.Unlock()
	l.view.tail = l.written
	if m != nil {
		l.view.manifest = m
	}
}

// storeManifest makes m durable. The caller holds manifestMu. If it returns an
// error and the log has not failed, the old manifest is certain to stand.
func (l *Log) storeManifest(m *manifest) error {
	if err := l.failed(); err != nil {
		return err
	}
	if err := m.draft(l.fs, l.dir); err != nil {
		return err
	}
	return l.fail(promoteManifest(l.fs, l.dir))
}

// fail makes a non-nil err the log's lasting failure, unless it has one.
func (l *Log) fail(err error) error {
	if err == nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failure == nil {
		l.failure = fmt.Errorf("log %s takes no more writes: %w", l.dir, markDiskFull(err))
	}
	return l.failure
}

func (l *Log) failed() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.failure
}

func (l *Log) writable() error {
	if l.closing.Load() {
		return ErrClosed
	}
	return l.failed()
}

// removeSegments deletes files that the durable manifest does not name. The
// directory is not synced: a file that a crash brings back is swept at start-up.
func (l *Log) removeSegments(segments []segment) error {
	for _, s := range segments {
		err := removeIfPresent(l.fs, segmentPath(l.dir, s.id))
		l.cache.evict(s.id)
		if err != nil {
			return err
		}
	}
	return nil
}

// Close waits for the writer, interrupts compaction, syncs the log and closes
// its files. Entries that were adopted but not installed are dropped. An
// earlier failure is not reported again, and a second Close does nothing.
func (l *Log) Close() error {
	l.closing.Store(true)
	l.writerMu.Lock()
	defer l.writerMu.Unlock()
	l.maintenanceMu.Lock()
	defer l.maintenanceMu.Unlock()
	if l.closed {
		return nil
	}
	l.closed = true
	defer l.onClose()

	var err error
	if l.failed() == nil {
		err = l.syncForClose()
	}
	l.cache.close()
	return markDiskFull(errors.Join(err, l.adopted.close(), l.active.close()))
}

// syncForClose syncs the header too, which leaves no byte whose loss could be
// taken for a torn tail.
func (l *Log) syncForClose() error {
	if err := l.syncActive(); err != nil {
		return err
	}
	if err := l.active.sync(); err != nil {
		return err
	}
	return l.dropAdopted()
}
