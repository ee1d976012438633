package storage

import (
	"errors"
	"slices"
)

// gatherBytes is how much is buffered before a write call is made unasked.
const gatherBytes = 1 << 20

// segmentWriter appends records to one file. Its first error sticks, so
// callers add records freely and hear of a failure from flush, sync or seal.
//
// Every write ends at the end of a record or of a sector. Recovery counts on
// it: a lost write then leaves zeros from one of those two places onward.
type segmentWriter struct {
	file        File
	id          uint64
	first, last uint64 // zero while it has no entry
	blocks      blockIndex
	written     int64  // the length of the file
	synced      int64  // the durable length of the file
	pending     []byte // follows written
	head        []byte // scratch space
	err         error
}

func (l *Log) newSegment() (*segmentWriter, error) {
	id := l.lastFileID.Add(1)
	file, err := l.fs.Create(segmentPath(l.dir, id))
	if err != nil {
		return nil, err
	}
	return &segmentWriter{file: file, id: id, pending: segmentHeader(id, segmentHeaderBytes)}, nil
}

func (w *segmentWriter) size() int64 { return w.written + int64(len(w.pending)) }

// overflows says whether a record with this much data belongs in a new segment.
func (w *segmentWriter) overflows(dataBytes int, limit int64) bool {
	return w.size() > segmentHeaderBytes && w.size()+recordHeaderBytes+int64(dataBytes) > limit
}

func (w *segmentWriter) addEntry(e Entry) {
	offset := w.size()
	w.head = appendEntryHead(w.head[:0], e)
	w.addRecord(entryRecord, w.head, e.Data)
	w.noteEntry(e.Index, offset, w.size())
}

func (w *segmentWriter) noteEntry(index uint64, offset, end int64) {
	if w.first == 0 {
		w.first = index
	}
	w.last = index
	w.blocks.add(index, offset, end)
}

func (w *segmentWriter) addHardState(hs HardState) {
	w.head = appendHardState(w.head[:0], hs)
	w.addRecord(hardStateRecord, w.head, nil)
}

func (w *segmentWriter) addRecord(typ recordType, head, data []byte) {
	w.pending = appendRecordHead(w.pending, typ, head, data)
	if len(data) >= gatherBytes {
		// The whole sectors of a large entry go out without being copied.
		lead := -w.size() & (SectorBytes - 1)
		end := lead + (int64(len(data))-lead)&^(SectorBytes-1)
		w.pending = append(w.pending, data[:lead]...)
		_ = w.flush()
		w.write(data[lead:end])
		data = data[end:]
	}
	w.pending = append(w.pending, data...)
	if len(w.pending) >= gatherBytes {
		_ = w.flush()
	}
}

func (w *segmentWriter) write(data []byte) {
	if w.err == nil && len(data) > 0 {
		_, w.err = w.file.WriteAt(data, w.written)
	}
	w.written += int64(len(data))
}

func (w *segmentWriter) flush() error {
	w.write(w.pending)
	w.pending = w.pending[:0]
	return w.err
}

func (w *segmentWriter) sync() error {
	if w.flush() == nil {
		w.err = w.file.Sync()
		if w.err == nil {
			w.synced = w.written
		}
	}
	return w.err
}

// syncAndMark syncs, then records in the header how much is durable.
func (w *segmentWriter) syncAndMark() error {
	if w.sync() == nil {
		_, w.err = w.file.WriteAt(segmentHeader(w.id, w.synced), 0)
	}
	return w.err
}

// readable describes what has been flushed.
func (w *segmentWriter) readable() segment {
	blocks := w.blocks
	return segment{id: w.id, first: w.first, last: w.last, size: w.written, unsealed: &blocks}
}

// seal appends the index, syncs and closes the file.
func (w *segmentWriter) seal() (segment, error) {
	s := segment{id: w.id, first: w.first, last: w.last, indexOffset: w.size()}
	w.addRecord(indexRecord, nil, w.blocks.encode())
	s.size = w.size()
	return s, errors.Join(w.sync(), w.close())
}

func (w *segmentWriter) close() error {
	file := w.file
	if file == nil {
		return nil
	}
	w.file = nil
	if w.err == nil {
		w.err = ErrClosed
	}
	return file.Close()
}

// builderSyncBytes bounds a builder's unsynced data, which on some file systems
// the writer's next sync would have to wait for.
const builderSyncBytes = 8 << 20

// builder writes entries into new segments that no manifest names yet.
type builder struct {
	sealed []segment
	open   *segmentWriter // nil between segments
}

// add appends an entry. It first begins a new segment if e does not ascend, or would take the open one past limit bytes.
func (b *builder) add(l *Log, e Entry, limit int64) (err error) {
	if b.open != nil && (e.Index <= b.open.last || b.open.overflows(len(e.Data), limit)) {
		if err := b.seal(); err != nil {
			return err
		}
	}
	if b.open == nil {
		if b.open, err = l.newSegment(); err != nil {
			return err
		}
	}
	b.open.addEntry(e)
	if b.open.size()-b.open.synced >= builderSyncBytes {
		return b.open.sync()
	}
	return b.open.err
}

func (b *builder) flush() error {
	if b.open == nil {
		return nil
	}
	return b.open.flush()
}

func (b *builder) seal() error {
	if b.open == nil {
		return nil
	}
	s, err := b.open.seal()
	b.sealed = append(b.sealed, s)
	b.open = nil
	return err
}

// segments describes all that has been flushed, oldest first.
func (b *builder) segments() []segment {
	if b.open == nil {
		return b.sealed
	}
	return append(slices.Clip(b.sealed), b.open.readable())
}

func (b *builder) close() error {
	if b.open == nil {
		return nil
	}
	return b.open.close()
}

// discard deletes the builder's files.
func (b *builder) discard(l *Log) error {
	_ = b.close()
	return l.removeSegments(b.segments())
}
