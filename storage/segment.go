package storage

import (
	"fmt"
	"path/filepath"
	"slices"
	"sort"
)

// A segment file is a header, then records, then, once sealed, an index record.
//
//	0        4      12         20        24
//	+--------+------+----------+---------+---------+-------+
//	| "RMSG" | id   | synced   | CRC-32C | records | index |
//	+--------+------+----------+---------+---------+-------+
//
// Synced is a length of this file that is known to be durable. It is the only
// thing that is ever overwritten: after each sync, so that the next sync
// carries it to the disk.
const (
	segmentMagic       = "RMSG"
	segmentHeaderBytes = 24

	segmentSuffix    = ".segment"
	checkpointSuffix = ".checkpoint"
)

func segmentHeader(id uint64, synced int64) []byte {
	header := append(make([]byte, 0, segmentHeaderBytes), segmentMagic...)
	header = byteOrder.AppendUint64(header, id)
	header = byteOrder.AppendUint64(header, uint64(synced))
	return byteOrder.AppendUint32(header, checksum(header))
}

func readSegmentHeader(file File, path string, id uint64) (synced int64, err error) {
	header, err := readAt(file, 0, segmentHeaderBytes)
	if err != nil {
		return 0, damageIfLost(path, err)
	}
	synced = int64(byteOrder.Uint64(header[12:]))
	if string(header) != string(segmentHeader(id, synced)) {
		return 0, corruptf(path, "its header is not that of segment %d", id)
	}
	return synced, nil
}

func numberedName(id uint64, suffix string) string { return fmt.Sprintf("%012d%s", id, suffix) }

func segmentPath(dir string, id uint64) string {
	return filepath.Join(dir, numberedName(id, segmentSuffix))
}

// segment describes a file of ascending entries, perhaps with holes.
type segment struct {
	id uint64
	// Entries in the file above last were replaced and do not count.
	first, last uint64
	indexOffset int64
	size        int64
	// unsealed locates the entries while the file has no index record.
	unsealed *blockIndex
}

func readSegmentIndex(file File, path string, s segment) (*blockIndex, error) {
	if _, err := readSegmentHeader(file, path, s.id); err != nil {
		return nil, err
	}
	buf, err := readAt(file, s.indexOffset, s.size-s.indexOffset)
	if err != nil {
		return nil, damageIfLost(path, err)
	}
	if r, ok := decodeRecord(buf); ok && r.typ == indexRecord {
		if blocks, ok := decodeBlockIndex(r.body, s.indexOffset); ok {
			return blocks, nil
		}
	}
	return nil, corruptf(path, "its index at byte %d fails its check", s.indexOffset)
}

// searchSegments returns the position of the first of the ascending, disjoint
// segments that reaches index.
func searchSegments(segments []segment, index uint64) int {
	return sort.Search(len(segments), func(i int) bool { return segments[i].last >= index })
}

// clipSegments returns a copy of segments without the entries above last.
func clipSegments(segments []segment, last uint64) []segment {
	var kept []segment
	for _, s := range segments {
		if s.first <= last {
			s.last = min(s.last, last)
			kept = append(kept, s)
		}
	}
	return kept
}

// segmentsNotIn returns those of segments whose files kept does not use.
func segmentsNotIn(segments, kept []segment) []segment {
	used := make(map[uint64]bool, len(kept))
	for _, s := range kept {
		used[s.id] = true
	}
	return slices.DeleteFunc(slices.Clone(segments), func(s segment) bool { return used[s.id] })
}

func totalSize(segments []segment) (size int64) {
	for _, s := range segments {
		size += s.size
	}
	return size
}
