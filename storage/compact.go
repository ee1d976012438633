package storage

import (
	"fmt"
	"math"
	"slices"
)

// A segment below 1/smallSegmentShare of the full size is merged with its
// neighbours. It bounds both the file count and how much a merge copies again.
const smallSegmentShare = 8

// liveEstimate remembers how many bytes a segment's live entries took. Entries
// never come back to life, so it holds for as long as their count does.
type liveEstimate struct {
	entries int
	bytes   int64
}

// Compact frees the space of entries that are below both the given index and
// the checkpoint's index+1, and are not in live, which is sorted. It works on
// sealed segments that lie wholly below that limit: it deletes those without a
// live entry, rewrites those that are at least half dead, and merges small ones.
// The tail then begins after the last segment that it touched.
func (l *Log) Compact(below uint64, live []uint64) error {
	l.maintenanceMu.Lock()
	defer l.maintenanceMu.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	if !slices.IsSorted(live) {
		return fmt.Errorf("compact %s: the live indexes are not sorted", l.dir)
	}
	m := l.currentView().manifest
	candidates := m.sealed[:searchSegments(m.sealed, min(below, m.checkpoint.index+1))]
	err := l.compact(candidates, live)
	if isCorrupt(err) {
		// A segment that an Install has deleted meanwhile is no damage.
		gone := segmentsNotIn(candidates, l.currentView().manifest.sealed)
		if slices.ContainsFunc(gone, func(s segment) bool { return damagedPath(err) == segmentPath(l.dir, s.id) }) {
			return nil
		}
	}
	return l.maintenanceError(err)
}

// liveIn returns the part of live from first to last.
func liveIn(live []uint64, first, last uint64) []uint64 {
	from, _ := slices.BinarySearch(live, first)
	to, _ := slices.BinarySearch(live, last+1)
	return live[from:max(from, to)]
}

func (l *Log) compact(candidates []segment, live []uint64) error {
	holding := slices.DeleteFunc(slices.Clone(candidates), func(s segment) bool { return len(liveIn(live, s.first, s.last)) == 0 })
	// Deleting comes first, since it makes the room that rewriting needs.
	if dead := segmentsNotIn(candidates, holding); len(dead) > 0 {
		if err := l.swapSegments(dead, &builder{}); err != nil {
			return err
		}
	}
	groups, err := l.planRewrites(holding, live)
	if err != nil {
		return err
	}
	for _, group := range groups {
		var out builder
		if err := l.copyLive(&out, group, live); err != nil {
			_ = out.discard(l)
			return err
		}
		if err := l.swapSegments(group, &out); err != nil {
			return err
		}
	}
	return nil
}

// planRewrites returns runs of neighbours that should each become one segment.
func (l *Log) planRewrites(segments []segment, live []uint64) ([][]segment, error) {
	var groups [][]segment
	var group []segment
	var groupBytes int64
	var groupIsSparse bool
	endGroup := func() {
		if groupIsSparse || len(group) > 1 {
			groups = append(groups, group)
		}
		group, groupBytes, groupIsSparse = nil, 0, false
	}

	estimates := make(map[uint64]liveEstimate, len(segments))
	for _, s := range segments {
		estimate, err := l.estimateLive(s, liveIn(live, s.first, s.last))
		if err != nil {
			return nil, err
		}
		estimates[s.id] = estimate
		recordBytes := s.indexOffset - segmentHeaderBytes
		sparse := estimate.bytes*2 <= recordBytes
		if !sparse && recordBytes >= l.segmentBytes/smallSegmentShare {
			endGroup()
			continue
		}
		if groupBytes+estimate.bytes > l.segmentBytes {
			endGroup()
		}
		group = append(group, s)
		groupBytes += estimate.bytes
		groupIsSparse = groupIsSparse || sparse
	}
	endGroup()
	l.estimates = estimates
	return groups, nil
}

// estimateLive estimates the bytes of a segment's live entries from its index alone, taking a block's entries to be of one size.
func (l *Log) estimateLive(s segment, live []uint64) (liveEstimate, error) {
	if known := l.estimates[s.id]; known.entries == len(live) {
		return known, nil
	}
	if l.closing.Load() {
		return liveEstimate{}, ErrClosed
	}
	blocks, err := l.cache.index(s)
	if err != nil {
		return liveEstimate{}, err
	}
	estimate := liveEstimate{entries: len(live)}
	for i := range blocks.len() {
		b, last := blocks.at(i), s.last
		if i+1 < blocks.len() {
			last = blocks.at(i+1).first - 1
		}
		liveEntries := min(int64(len(liveIn(live, b.first, last))), b.entries)
		estimate.bytes += (b.end - b.offset) * liveEntries / b.entries
	}
	return estimate, nil
}

func (l *Log) copyLive(out *builder, group []segment, live []uint64) error {
	for _, s := range group {
		c := l.cache.cursor(s, copyReadAhead)
		for _, index := range liveIn(live, s.first, s.last) {
			if l.closing.Load() {
				return ErrClosed
			}
			if out.open != nil && out.open.last == index {
				continue
			}
			e, ok, err := c.seek(index)
			if err == nil && ok && e.Index == index {
				err = out.add(l, e, math.MaxInt64)
			}
			if err != nil {
				return err
			}
		}
	}
	return out.seal()
}

// swapSegments puts the builder's segments in place of old, and deletes
// whichever of the two ends up unused. It leaves old in place if an Install has
// changed the segments in its range.
func (l *Log) swapSegments(old []segment, replacement *builder) error {
	swapped := false
	err := l.amendManifest(func(_ view, next *manifest) bool {
		if len(segmentsNotIn(old, next.sealed)) > 0 {
			return false
		}
		kept := segmentsNotIn(next.sealed, old)
		at := searchSegments(kept, old[0].first)
		next.sealed = slices.Insert(kept, at, replacement.sealed...)
		next.first = max(next.first, old[len(old)-1].last+1)
		next.terms = next.terms.from(next.first - 1)
		swapped = next.consistent()
		return swapped
	})
	if err == nil && swapped {
		return l.removeSegments(old)
	}
	if l.failed() == nil {
		_ = replacement.discard(l)
	}
	return err
}
