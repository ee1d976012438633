package storage

import "bytes"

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
