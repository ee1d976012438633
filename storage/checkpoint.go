package storage

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
)

// Checkpoint reads the checkpoint from disk. It is zero if there is none.
func (l *Log) Checkpoint() (Checkpoint, error) {
	return readView(l, func(v *view) (Checkpoint, error) {
		return l.readCheckpoint(v.manifest.checkpoint)
	})
}

func (l *Log) readCheckpoint(ref checkpointRef) (Checkpoint, error) {
	if ref.id == 0 {
		return Checkpoint{}, nil
	}
	path := checkpointPath(l.dir, ref.id)
	data, err := readFramedFile(l.fs, path)
	if err != nil {
		return Checkpoint{}, err
	}
	if frameHeaderBytes+int64(len(data)) != ref.size {
		return Checkpoint{}, corruptf(path, "it is not the checkpoint that the manifest names")
	}
	return Checkpoint{Index: ref.index, Term: ref.term, Data: data}, nil
}

// writeCheckpoint writes a file that has no effect until a manifest names it.
func (l *Log) writeCheckpoint(index, term uint64, write func(io.Writer) error) (ref checkpointRef, err error) {
	ref = checkpointRef{id: l.lastFileID.Add(1), index: index, term: term}
	err = createSyncedFile(l.fs, checkpointPath(l.dir, ref.id), func(file File) error {
		payload, sum := io.NewOffsetWriter(file, frameHeaderBytes), crc32.New(castagnoli)
		buffer := bufio.NewWriterSize(io.MultiWriter(payload, sum), checkpointBufferBytes)
		if err := cmp.Or(write(buffer), buffer.Flush()); err != nil {
			return err
		}
		size, _ := payload.Seek(0, io.SeekCurrent)
		ref.size = frameHeaderBytes + size
		_, err := file.WriteAt(frameHeaderOf(size, sum.Sum32()), 0)
		return err
	})
	return ref, err
}

const checkpointBufferBytes = 64 << 10

// Write writes the checkpoint's data.
func (cp Checkpoint) Write(w io.Writer) error {
	_, err := w.Write(cp.Data)
	return err
}

func (l *Log) removeCheckpoint(ref checkpointRef) error {
	if ref.id == 0 {
		return nil
	}
	return removeIfPresent(l.fs, checkpointPath(l.dir, ref.id))
}

// SaveCheckpoint atomically and durably replaces the checkpoint by what write
// writes, unless the index is older than the current one's. It must be committed and synced.
func (l *Log) SaveCheckpoint(index, term uint64, write func(io.Writer) error) error {
	l.maintenanceMu.Lock()
	defer l.maintenanceMu.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	v := l.currentView()
	if index < v.manifest.checkpoint.index {
		return nil
	}
	if !v.hasSynced(index, term) {
		return fmt.Errorf("checkpoint of %s: the log has no synced entry %d of term %d", l.dir, index, term)
	}
	ref, err := l.writeCheckpoint(index, term, write)
	if err != nil {
		return l.maintenanceError(err)
	}
	obsolete := ref
	err = l.amendManifest(func(v view, next *manifest) bool {
		// The writer may have installed a newer one in the meantime.
		if index < next.checkpoint.index || !v.hasSynced(index, term) {
			return false
		}
		obsolete, next.checkpoint = next.checkpoint, ref
		return true
	})
	if err == nil {
		err = l.removeCheckpoint(obsolete)
	} else if l.failed() == nil {
		_ = l.removeCheckpoint(ref)
	}
	return l.maintenanceError(err)
}

func (v *view) hasSynced(index, term uint64) bool {
	found, ok := v.term(index)
	return ok && found == term && index <= v.syncedLast
}

// amendManifest stores and publishes a manifest with the same active segment,
// unless amend returns false.
func (l *Log) amendManifest(amend func(v view, next *manifest) bool) error {
	l.manifestMu.Lock()
	defer l.manifestMu.Unlock()
	v := l.currentView()
	next := *v.manifest
	if !amend(v, &next) {
		return nil
	}
	if err := l.storeManifest(&next); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.view.manifest = &next
	return nil
}

// maintenanceError returns the error of a checkpoint or a compaction, and makes it the log's lasting failure unless later
// writes are still safe. They are after a full disk, since a file that found no room is thrown away and never written again.
func (l *Log) maintenanceError(err error) error {
	err = markDiskFull(err)
	if errors.Is(err, ErrDiskFull) || errors.Is(err, ErrClosed) || isCorrupt(err) {
		return err
	}
	return l.fail(err)
}

// CheckpointPieces is a log's checkpoint, to be read a piece at a time. It holds no descriptor.
type CheckpointPieces struct {
	Index uint64
	// Size is that of the checkpoint's data.
	Size int64

	log        *Log
	id         uint64
	pieceBytes int64
	// sums has the checksum of each piece, since the file has only that of the whole.
	sums []uint32
}

// CheckpointPieces prepares to read the checkpoint in pieces of a size. It checks the whole file, and keeps only checksums.
func (l *Log) CheckpointPieces(pieceBytes int) (*CheckpointPieces, error) {
	return readView(l, func(v *view) (*CheckpointPieces, error) {
		ref := v.manifest.checkpoint
		c := &CheckpointPieces{Index: ref.index, Size: ref.size - frameHeaderBytes, log: l, id: ref.id, pieceBytes: int64(pieceBytes)}
		var whole uint32
		for number := 0; int64(number)*c.pieceBytes < c.Size; number++ {
			piece, err := c.read(number)
			if err != nil {
				return nil, err
			}
			c.sums = append(c.sums, checksum(piece))
			whole = extendChecksum(whole, piece)
		}
		header, err := c.readAt(0, frameHeaderBytes)
		if err == nil && !bytes.Equal(header, frameHeaderOf(c.Size, whole)) {
			err = corruptf(c.path(), "its length or checksum does not match its contents")
		}
		return c, err
	})
}

// Piece reads the piece with a number, from 0. It returns ErrNotFound beyond the last, and once the log has another checkpoint.
func (c *CheckpointPieces) Piece(number int) ([]byte, error) {
	return readView(c.log, func(v *view) ([]byte, error) {
		if v.manifest.checkpoint.id != c.id || number < 0 || number >= len(c.sums) {
			return nil, ErrNotFound
		}
		piece, err := c.read(number)
		if err == nil && checksum(piece) != c.sums[number] {
			return nil, corruptf(c.path(), "it has changed while it was being sent")
		}
		return piece, err
	})
}

func (c *CheckpointPieces) path() string { return checkpointPath(c.log.dir, c.id) }

func (c *CheckpointPieces) read(number int) ([]byte, error) {
	from := int64(number) * c.pieceBytes
	return c.readAt(frameHeaderBytes+from, min(c.pieceBytes, c.Size-from))
}

func (c *CheckpointPieces) readAt(offset, size int64) ([]byte, error) {
	data, err := readFileAt(c.log.fs, c.path(), offset, size)
	return data, damageIfLost(c.path(), err)
}
