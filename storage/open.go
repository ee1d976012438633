package storage

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
)

// createLog writes an empty log into dir, which has no manifest.
func createLog(fsys FS, dir string) error {
	if err := makeDir(fsys, dir); err != nil {
		return err
	}
	m := manifest{activeID: 1, activeFirst: 1, first: 1, terms: termRuns{{}}}
	header := segmentHeader(m.activeID, segmentHeaderBytes)
	if err := writeSyncedFile(fsys, segmentPath(dir, m.activeID), header); err != nil {
		return err
	}
	if err := m.draft(fsys, dir); err != nil {
		return err
	}
	return promoteManifest(fsys, dir)
}

// openLog recovers the log in dir. It changes nothing if it finds damage.
func openLog(fsys FS, dir string, o Options) (*Log, error) {
	m, err := readManifest(fsys, dir)
	if err != nil {
		return nil, err
	}
	l := &Log{
		fs:           fsys,
		dir:          dir,
		segmentBytes: min(cmp.Or(o.SegmentBytes, DefaultSegmentBytes), maxSegmentBytes),
		cache:        segmentCache{fs: fsys, dir: dir},
	}
	if _, err := l.readCheckpoint(m.checkpoint); err != nil {
		return nil, err
	}
	if err := l.checkSealedSizes(m); err != nil {
		return nil, err
	}
	if err := l.recoverActive(m); err != nil {
		return nil, err
	}
	if err := l.sweep(m); err != nil {
		return nil, errors.Join(err, l.active.close())
	}
	l.publish(m)
	return l, nil
}

func (l *Log) checkSealedSizes(m *manifest) error {
	for _, s := range m.sealed {
		path := segmentPath(l.dir, s.id)
		size, err := l.fs.Size(path)
		if err != nil {
			return damageIfLost(path, err)
		}
		if size != s.size {
			return corruptf(path, "it has %d bytes and should have %d", size, s.size)
		}
	}
	return nil
}

// sweep deletes what interrupted calls left behind, and sets the next file id.
func (l *Log) sweep(m *manifest) error {
	// A killed process may have left the manifest renamed but not durable.
	if err := l.fs.SyncDir(l.dir); err != nil {
		return err
	}
	named := map[string]bool{
		numberedName(m.activeID, segmentSuffix):         true,
		numberedName(m.checkpoint.id, checkpointSuffix): true,
	}
	lastID := max(m.activeID, m.checkpoint.id)
	for _, s := range m.sealed {
		named[numberedName(s.id, segmentSuffix)] = true
		lastID = max(lastID, s.id)
	}
	l.lastFileID.Store(lastID)

	names, err := l.fs.List(l.dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		ours := strings.HasSuffix(name, segmentSuffix) || strings.HasSuffix(name, checkpointSuffix) ||
			name == draftPath(manifestName)
		if ours && !named[name] {
			if err := l.fs.Remove(filepath.Join(l.dir, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// recoverActive replays the active segment, cuts off a torn tail, and makes
// what is left durable.
func (l *Log) recoverActive(m *manifest) (err error) {
	path := segmentPath(l.dir, m.activeID)
	size, err := l.fs.Size(path)
	if err != nil {
		return damageIfLost(path, err)
	}
	file, err := l.fs.Open(path)
	if err != nil {
		return damageIfLost(path, err)
	}
	defer func() {
		if err != nil {
			file.Close()
		}
	}()
	synced, err := readSegmentHeader(file, path, m.activeID)
	if err != nil {
		return err
	}
	if size < synced {
		return corruptf(path, "it has %d bytes, and %d were synced", size, synced)
	}

	l.active = &segmentWriter{file: file, id: m.activeID, written: segmentHeaderBytes, synced: synced}
	l.written = tail{last: m.activeFirst - 1, hard: m.hard}
	if err := l.replay(path, size); err != nil {
		return err
	}
	end := l.active.written
	rest, err := readAt(file, end, size-end)
	if err != nil {
		return err
	}
	if end < synced || changedAfterWriting(rest, end) {
		return corruptf(path, "the record at byte %d fails its check", end)
	}
	if l.written.last < m.checkpoint.index {
		return corruptf(path, "it ends at entry %d, before the checkpoint at %d", l.written.last, m.checkpoint.index)
	}
	l.written.syncedLast = l.written.last
	if size == synced {
		return nil
	}
	return l.active.cutTornTail()
}

// replay applies the active segment's records, up to the first that fails its check.
// An index record ends it too: the segment was being sealed, and the crash came before the manifest said so.
func (l *Log) replay(path string, size int64) error {
	w := l.active
	reader := bufio.NewReaderSize(io.NewSectionReader(w.file, w.written, size-w.written), copyReadAhead)
	var buf []byte
	for size-w.written >= recordHeaderBytes {
		header, err := reader.Peek(recordHeaderBytes)
		if err != nil {
			return err
		}
		n, ok := recordSize(header)
		if !ok || n > size-w.written {
			return nil
		}
		buf = slices.Grow(buf[:0], int(n))[:n]
		if _, err := io.ReadFull(reader, buf); err != nil {
			return err
		}
		r, ok := decodeRecord(buf)
		switch {
		case !ok || r.typ == indexRecord:
			return nil
		case r.typ == hardStateRecord:
			l.written.hard = r.hard
		case r.entry.Index != l.written.last+1:
			return corruptf(path, "entry %d follows entry %d", r.entry.Index, l.written.last)
		default:
			w.noteEntry(r.entry.Index, w.written, w.written+n)
			l.written.last = r.entry.Index
			l.written.terms = l.written.terms.extend(r.entry.Index, r.entry.Term)
		}
		w.written += n
	}
	return nil
}

// cutTornTail ends the file at the last sound record and makes it durable. What was
// not known to be synced is written again, because after a failed sync the
// kernel may show data that it no longer means to write.
func (w *segmentWriter) cutTornTail() error {
	if err := w.file.Truncate(w.written); err != nil {
		return err
	}
	from := io.NewSectionReader(w.file, w.synced, w.written-w.synced)
	if _, err := io.Copy(io.NewOffsetWriter(w.file, w.synced), from); err != nil {
		return err
	}
	return w.syncAndMark()
}

// changedAfterWriting tells corruption from a torn write in rest, the end of a file from offset on, which may not have been synced.
// It is true if the first record is all there, but wrong in a way that no lost write explains. Random bytes count as a torn write.
func changedAfterWriting(rest []byte, offset int64) bool {
	if _, sound := decodeRecord(rest); sound {
		return false
	}
	size, ok := recordSize(rest)
	if !ok {
		size, ok = sizeButForOneBit(rest)
	}
	return ok && size <= int64(len(rest)) && !touchesBlankSector(rest, offset, size)
}

// sizeButForOneBit returns the size of a record that would be sound if one bit
// of its length or guard were flipped.
func sizeButForOneBit(rest []byte) (int64, bool) {
	for bit := range 8 * min(recordGuardedBytes, len(rest)) {
		rest[bit/8] ^= 1 << (bit % 8)
		r, ok := decodeRecord(rest)
		rest[bit/8] ^= 1 << (bit % 8)
		if ok {
			return r.size, true
		}
	}
	return 0, false
}

// touchesBlankSector says whether the first size bytes of rest reach into a
// sector that has only zeros from there on, as a lost write leaves it.
func touchesBlankSector(rest []byte, offset, size int64) bool {
	for start := int64(0); start < size; {
		end := min(start+SectorBytes-(offset+start)%SectorBytes, int64(len(rest)))
		if len(bytes.TrimLeft(rest[start:end], "\x00")) == 0 {
			return true
		}
		start = end
	}
	return false
}
