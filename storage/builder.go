package storage

import "slices"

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
