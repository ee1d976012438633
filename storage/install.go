package storage

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// adoption holds the entries that wait for Install. Its segments may overlap,
// and then the later one wins.
type adoption struct {
	builder
	last uint64 // the highest index; zero when there is none
}

// overtakenBy reports whether the log has itself committed all that was adopted, which is then no longer needed.
func (a *adoption) overtakenBy(commit uint64) bool { return a.last != 0 && a.last <= commit }

func (l *Log) dropAdopted() error {
	err := l.adopted.discard(l)
	l.adopted, l.written.adoptedBytes = adoption{}, 0
	return err
}

// Adopt sets aside committed entries from a peer's transfer. They ascend within
// a call and may have holes; calls may overlap in any way. They have no effect
// until Install, and are lost if the log is closed or crashes before it.
// Entries at or below the commit index are ignored.
func (l *Log) Adopt(entries []Entry) error {
	l.writerMu.Lock()
	defer l.writerMu.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	if err := checkEntries(entries); err != nil {
		return fmt.Errorf("adopt into %s: %w", l.dir, err)
	}
	return l.fail(l.adopt(entries))
}

func (l *Log) adopt(entries []Entry) error {
	commit := l.HardState().Commit
	earlier := l.adopted.segments()
	for _, e := range entries {
		if e.Index <= commit {
			continue
		}
		if e.Index <= l.adopted.last {
			// A transfer that is begun again and again must not fill the disk.
			held, err := l.holds(earlier, e)
			if err != nil {
				return err
			}
			if held {
				continue
			}
		}
		if err := l.adopted.add(l, e, l.segmentBytes); err != nil {
			return err
		}
		l.adopted.last = max(l.adopted.last, e.Index)
	}
	if err := l.adopted.flush(); err != nil {
		return err
	}
	l.written.adoptedBytes = totalSize(l.adopted.segments())
	l.publish(nil)
	return nil
}

// holds reports whether the last of layers that has an entry at e's index has exactly e.
func (l *Log) holds(layers []segment, e Entry) (bool, error) {
	for _, s := range slices.Backward(layers) {
		if e.Index < s.first || e.Index > s.last {
			continue
		}
		held, err := l.readEntry(s, e.Index)
		if !errors.Is(err, ErrNotFound) {
			return err == nil && held.Term == e.Term && held.Kind == e.Kind && bytes.Equal(held.Data, e.Data), err
		}
	}
	return false, nil
}

// Install atomically and durably makes cp the checkpoint and empties the tail,
// so that the next index is cp.Index+1. Entries up to cp.Index stay readable,
// with adopted ones in place of the log's own; those above it are dropped. The
// commit index becomes cp.Index, and a nil hs keeps the term and vote. It
// refuses a checkpoint that is older than the current one.
func (l *Log) Install(cp Checkpoint, hs *HardState) error {
	l.writerMu.Lock()
	defer l.writerMu.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	l.manifestMu.Lock()
	defer l.manifestMu.Unlock()
	old := l.currentView().manifest
	if cp.Index < old.checkpoint.index {
		return fmt.Errorf("install into %s: checkpoint %d is older than the current one, %d",
			l.dir, cp.Index, old.checkpoint.index)
	}
	return l.fail(l.install(old, cp, hs))
}

func (l *Log) install(old *manifest, cp Checkpoint, hs *HardState) (err error) {
	next := manifest{
		activeFirst: cp.Index + 1,
		first:       cp.Index + 1,
		hard:        l.written.hard.merged(hs, cp.Term),
		terms:       termRuns{{first: cp.Index, term: cp.Term}},
	}
	next.hard.Commit = cp.Index
	if next.checkpoint, err = l.writeCheckpoint(cp.Index, cp.Term, cp.Write); err != nil {
		return err
	}
	if err := l.adopted.seal(); err != nil {
		return err
	}
	layers, obsolete, err := l.endActive(old.sealed)
	if err != nil {
		return err
	}
	layers = append(layers, l.adopted.sealed...)
	l.adopted = adoption{}
	if next.sealed, err = l.flatten(clipSegments(layers, cp.Index)); err != nil {
		return err
	}
	if err := l.beginActive(&next); err != nil {
		return err
	}
	if err := l.removeCheckpoint(old.checkpoint); err != nil {
		return err
	}
	return l.removeSegments(append(obsolete, segmentsNotIn(layers, next.sealed)...))
}

// layer is a segment that may overlap others. Where two have the same index, the entry of the higher rank counts.
type layer struct {
	*cursor
	rank int
}

// flatten turns segments that may overlap, of which the later override the earlier,
// into ascending, disjoint ones. Only those that overlap are rewritten.
func (l *Log) flatten(segments []segment) ([]segment, error) {
	layers := make([]layer, len(segments))
	for rank, s := range segments {
		layers[rank] = layer{cursor: l.cache.cursor(s, copyReadAhead), rank: rank}
	}
	slices.SortStableFunc(layers, func(a, b layer) int { return cmp.Compare(a.segment.first, b.segment.first) })

	var flat []segment
	for len(layers) > 0 {
		n, last := 1, layers[0].segment.last
		for ; n < len(layers) && layers[n].segment.first <= last; n++ {
			last = max(last, layers[n].segment.last)
		}
		if n == 1 {
			flat = append(flat, layers[0].segment)
		} else {
			merged, err := l.merge(layers[:n])
			if err != nil {
				return nil, err
			}
			flat = append(flat, merged...)
		}
		layers = layers[n:]
	}
	return flat, nil
}

// merge copies the winning entries of layers, which are sorted by first index.
// It clears each layer when it is spent, to let go of its index and buffer.
func (l *Log) merge(layers []layer) ([]segment, error) {
	var out builder
	defer out.close()
	for index := uint64(1); ; {
		var winner Entry
		var winnerRank int
		for i, candidate := range layers {
			if candidate.cursor == nil {
				continue
			}
			if winner.Index != 0 && candidate.segment.first > winner.Index {
				break
			}
			e, ok, err := candidate.seek(index)
			switch {
			case err != nil:
				return nil, err
			case !ok:
				layers[i] = layer{}
			case winner.Index == 0, e.Index < winner.Index, e.Index == winner.Index && candidate.rank > winnerRank:
				winner, winnerRank = e, candidate.rank
			}
		}
		if winner.Index == 0 {
			err := out.seal()
			return out.sealed, err
		}
		if err := out.add(l, winner, l.segmentBytes); err != nil {
			return nil, err
		}
		index = winner.Index + 1
	}
}
