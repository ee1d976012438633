package storage

import (
	"fmt"
	"slices"
)

// Append writes consecutive entries and a hard state; either may be absent. If
// the first entry is at or below the last index, it replaces that suffix, which
// must lie above the checkpoint. What it writes can be read at once, and is
// durable after Sync.
//
// The hard state is kept in step with the entries: its Commit is at most the
// last index, and its Term never falls and is at least that of every entry.
func (l *Log) Append(entries []Entry, hs *HardState) error {
	l.writerMu.Lock()
	defer l.writerMu.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	if err := l.makeWayFor(entries); err != nil {
		return err
	}
	return l.fail(l.writeRecords(entries, hs))
}

// makeWayFor checks entries, and durably drops the suffix that they replace. Doing so through the
// manifest keeps every segment ascending, and changes no byte under a reader.
func (l *Log) makeWayFor(entries []Entry) error {
	if len(entries) == 0 {
		return nil
	}
	if err := checkEntries(entries); err != nil {
		return fmt.Errorf("append to %s: %w", l.dir, err)
	}
	first, last := entries[0].Index, entries[len(entries)-1].Index
	if first > l.written.last+1 || last-first != uint64(len(entries)-1) {
		return fmt.Errorf("append to %s: %d entries from %d to %d would leave a hole in a log that ends at %d",
			l.dir, len(entries), first, last, l.written.last)
	}
	if first > l.written.last {
		return nil
	}
	l.manifestMu.Lock()
	defer l.manifestMu.Unlock()
	if covered := l.currentView().manifest.checkpoint.index; first <= covered {
		return fmt.Errorf("append to %s: entry %d cannot be replaced, the checkpoint is at %d", l.dir, first, covered)
	}
	return l.fail(l.roll(first - 1))
}

func checkEntries(entries []Entry) error {
	var previous uint64
	for _, e := range entries {
		if e.Index <= previous {
			return fmt.Errorf("entry %d does not ascend from %d", e.Index, previous)
		}
		if len(e.Data) > MaxEntryBytes {
			return fmt.Errorf("entry %d has %d bytes, and the limit is %d", e.Index, len(e.Data), MaxEntryBytes)
		}
		previous = e.Index
	}
	return nil
}

// merged returns the hard state that follows hs when the caller asks for
// wanted, which may be nil, and the log has entries of a term up to entryTerm.
func (hs HardState) merged(wanted *HardState, entryTerm uint64) HardState {
	if wanted != nil {
		hs.Commit = wanted.Commit
		if wanted.Term >= hs.Term {
			hs.Term, hs.Vote = wanted.Term, wanted.Vote
		}
	}
	if entryTerm > hs.Term {
		hs.Term, hs.Vote = entryTerm, 0
	}
	return hs
}

// writeRecords puts a new term before the entries and a new commit index after
// them, so that any prefix that survives a crash is consistent.
func (l *Log) writeRecords(entries []Entry, wanted *HardState) error {
	var entryTerm uint64
	for _, e := range entries {
		entryTerm = max(entryTerm, e.Term)
	}
	hs := l.written.hard.merged(wanted, entryTerm)
	hs.Commit = min(hs.Commit, l.written.last+uint64(len(entries)))

	if len(entries) > 0 {
		l.writeHardState(HardState{Term: hs.Term, Vote: hs.Vote, Commit: l.written.hard.Commit})
	} else if hs != l.written.hard {
		if err := l.makeRoom(0); err != nil {
			return err
		}
	}
	for _, e := range entries {
		if err := l.makeRoom(len(e.Data)); err != nil {
			return err
		}
		l.active.addEntry(e)
		l.written.last = e.Index
		l.written.terms = l.written.terms.extend(e.Index, e.Term)
	}
	l.writeHardState(hs)
	if err := l.active.flush(); err != nil {
		return err
	}
	if l.adopted.overtakenBy(hs.Commit) {
		if err := l.dropAdopted(); err != nil {
			return err
		}
	}
	l.publish(nil)
	return nil
}

func (l *Log) writeHardState(hs HardState) {
	if hs != l.written.hard {
		l.active.addHardState(hs)
		l.written.hard = hs
	}
}

// Sync makes everything appended so far durable, with at most one sync call.
func (l *Log) Sync() error {
	l.writerMu.Lock()
	defer l.writerMu.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	return l.fail(l.syncActive())
}

func (l *Log) syncActive() error {
	if l.active.synced == l.active.size() {
		return nil
	}
	if err := l.active.syncAndMark(); err != nil {
		return err
	}
	l.written.syncedLast = l.written.last
	l.publish(nil)
	return nil
}

// Seal ends the active segment unless it is small, so that compaction can free what is dead in it.
func (l *Log) Seal() error {
	l.writerMu.Lock()
	defer l.writerMu.Unlock()
	if err := l.writable(); err != nil || l.active.size() < l.segmentBytes/smallSegmentShare {
		return err
	}
	l.manifestMu.Lock()
	defer l.manifestMu.Unlock()
	return l.fail(l.roll(l.written.last))
}

func (l *Log) makeRoom(dataBytes int) error {
	if !l.active.overflows(dataBytes, l.segmentBytes) {
		return nil
	}
	l.manifestMu.Lock()
	defer l.manifestMu.Unlock()
	return l.roll(l.written.last)
}

// roll ends the active segment and begins one that follows the index last.
// The caller holds manifestMu.
func (l *Log) roll(last uint64) error {
	next := *l.currentView().manifest
	segments, obsolete, err := l.endActive(next.sealed)
	if err != nil {
		return err
	}
	next.sealed = clipSegments(segments, last)
	next.activeFirst = last + 1
	next.hard = l.written.hard
	next.hard.Commit = min(next.hard.Commit, last)
	next.terms = slices.Clone(next.terms)
	for _, run := range l.written.terms {
		next.terms = next.terms.extend(run.first, run.term)
	}
	next.terms = next.terms[:next.terms.upTo(last)]
	if err := l.beginActive(&next); err != nil {
		return err
	}
	return l.removeSegments(append(obsolete, segmentsNotIn(segments, next.sealed)...))
}

// endActive closes the active segment. It returns it after a copy of sealed if
// it has entries, and as obsolete if it has none.
func (l *Log) endActive(sealed []segment) (segments, obsolete []segment, err error) {
	segments = slices.Clone(sealed)
	if l.active.first == 0 {
		return segments, []segment{{id: l.active.id}}, l.active.close()
	}
	s, err := l.active.seal()
	return append(segments, s), nil, err
}

// beginActive gives next an empty active segment, and puts it into effect.
func (l *Log) beginActive(next *manifest) error {
	w, err := l.newSegment()
	if err != nil {
		return err
	}
	w.pending = append(l.active.pending[:0], w.pending...)
	l.active = w
	if err := w.sync(); err != nil {
		return err
	}
	next.activeID = w.id
	if err := l.storeManifest(next); err != nil {
		return err
	}
	last := next.activeFirst - 1
	l.written = tail{last: last, syncedLast: last, hard: next.hard, adoptedBytes: totalSize(l.adopted.segments())}
	l.publish(next)
	return nil
}
