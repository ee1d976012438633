package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// On a single stream the two lanes are interleaved in chunks:
//
//	| lane: 1 byte | length: 3 bytes, big-endian, 1 to maxChunkBytes | payload |
const (
	chunkHeaderBytes = 4
	maxChunkBytes    = 64 << 10

	// idleReadBytes is the size of the small buffer that an idle connection reads into.
	idleReadBytes = 2 << 10
)

var errBadChunk = errors.New("the peer does not speak Ramify's protocol")

type chunkHeader [chunkHeaderBytes]byte

func (h *chunkHeader) set(lane Lane, length int) {
	binary.BigEndian.PutUint32(h[:], uint32(lane)<<24|uint32(length))
}

func (h *chunkHeader) get() (Lane, int) {
	return Lane(h[0]), int(binary.BigEndian.Uint32(h[:]) & 0xffffff)
}

// chunkParser passes on payload as it arrives, without waiting for the end of its chunk.
type chunkParser struct {
	header     chunkHeader
	headerRead int // bytes of an unfinished header
	lane       Lane
	owed       int // bytes of the current chunk's payload still to come
}

func (c *chunkParser) feed(p []byte, handle func(Lane, []byte) error) error {
	for len(p) > 0 {
		if c.owed > 0 {
			n := min(c.owed, len(p))
			if err := handle(c.lane, p[:n:n]); err != nil {
				return err
			}
			c.owed -= n
			p = p[n:]
			continue
		}
		n := copy(c.header[c.headerRead:], p)
		c.headerRead += n
		p = p[n:]
		if c.headerRead == chunkHeaderBytes {
			c.headerRead = 0
			c.lane, c.owed = c.header.get()
			if c.lane >= laneCount || c.owed == 0 || c.owed > maxChunkBytes {
				return fmt.Errorf("%w: a chunk of %d bytes on lane %d", errBadChunk, c.owed, c.lane)
			}
		}
	}
	return nil
}

// readChunks hands the lanes' bytes to handle until it or r fails.
func readChunks(r io.Reader, handle func(Lane, []byte) error) error {
	var parser chunkParser
	// readOnce also reports whether more is probably waiting, and so worth a large buffer.
	readOnce := func(into []byte) (more bool, err error) {
		n, readErr := r.Read(into)
		if err := parser.feed(into[:n], handle); err != nil {
			return false, err
		}
		if errors.Is(readErr, io.EOF) && (parser.owed > 0 || parser.headerRead > 0) {
			return false, io.ErrUnexpectedEOF
		}
		return n == len(into) || parser.owed > idleReadBytes, readErr
	}
	idle := make([]byte, idleReadBytes)
	for {
		more, err := readOnce(idle)
		for more && err == nil {
			large := borrowBuffer()
			more, err = readOnce(large[:])
			large.release()
		}
		if err != nil {
			return err
		}
	}
}
