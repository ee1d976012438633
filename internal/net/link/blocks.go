package link

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/s2"

	"github.com/ramify-mq/ramify/internal/wire"
)

// With wire.FeatureBlocks, the bytes of the data lane's frames travel in blocks, which begin and end anywhere:
//
//	| kind: 1 byte | size of the rest: 3 bytes, big-endian, not 0 | the bytes as they are, or one Snappy block |
//
// A compressed block stands for more bytes than it has, and for at most maxCompressedBytes.
// So undoing it takes a fixed buffer, and the limits of frames apply to what comes out.
const (
	plainBlock = iota
	compressedBlock

	blockHeaderBytes   = 4
	maxPlainBytes      = 1<<24 - 1
	maxCompressedBytes = 64 << 10

	// worthPercent is the largest share of its size that a block may keep. Compressing and undoing a byte costs about 30% of sending it by QUIC.
	worthPercent = 70
	// maxSkipBytes bounds how much a lane leaves untried after compression has failed to pay. Each failure in a row doubles that.
	maxSkipBytes = 8 << 20
)

func appendBlockHeader(to []byte, kind, size int) []byte {
	return binary.BigEndian.AppendUint32(to, uint32(kind<<24|size))
}

// blockBuffers is borrowed while a block is compressed or undone.
type blockBuffers struct {
	plain, compressed []byte
}

var spareBlockBuffers = sync.Pool{New: func() any {
	return &blockBuffers{plain: make([]byte, maxCompressedBytes), compressed: make([]byte, s2.MaxEncodedLen(maxCompressedBytes))}
}}

var sparePieces = sync.Pool{New: func() any { return new([][]byte) }}

// blockWriter compresses the batches in a lane's frames for as long as that pays.
type blockWriter struct {
	// skip is how many more bytes go untried, and lastSkip what that was after the last failure.
	skip, lastSkip int
}

// drain writes frames as blocks, and empties them. It corrects the backlog for each block before it writes that. An error stays in the buffer.
func (bw *blockWriter) drain(frames *wire.Encoder, to *bufio.Writer, backlog *atomic.Int64) {
	defer frames.Reset()
	pieces := sparePieces.Get().(*[][]byte)
	defer sparePieces.Put(pieces)
	*pieces = slices.AppendSeq((*pieces)[:0], frames.Pieces)
	defer clear(*pieces)
	out := blockOutput{to: to, backlog: backlog, pieces: *pieces}
	for _, stretch := range frames.Compressible() {
		for from := stretch.From; stretch.To-from >= wire.MinCompressed; from += maxCompressedBytes {
			size := min(stretch.To-from, maxCompressedBytes)
			if bw.skip > 0 {
				bw.skip -= size
				continue
			}
			out.passUpTo(from)
			buffers := spareBlockBuffers.Get().(*blockBuffers)
			plain := out.gather(buffers.plain[:0], size)
			if compressed := bw.compress(plain, buffers.compressed); compressed != nil {
				out.write(compressedBlock, compressed, size)
			} else {
				out.write(plainBlock, plain, size)
			}
			spareBlockBuffers.Put(buffers)
		}
	}
	out.passUpTo(frames.Len())
}

// compress returns nil if that does not pay.
func (bw *blockWriter) compress(plain, into []byte) []byte {
	compressed := recentBlocks.find(plain, into)
	if compressed == nil {
		compressed = s2.EncodeSnappy(into, plain)
		if len(compressed) > len(plain)*worthPercent/100 {
			bw.lastSkip = min(max(2*bw.lastSkip, len(plain)), maxSkipBytes)
			bw.skip = bw.lastSkip
			return nil
		}
		recentBlocks.add(plain, compressed)
	}
	bw.lastSkip = 0
	return compressed
}

// blockOutput goes through the pieces of some frames, and writes blocks.
type blockOutput struct {
	to      *bufio.Writer
	backlog *atomic.Int64
	// pieces is what follows the position at.
	pieces [][]byte
	at     int
}

// next takes at most so many bytes.
func (o *blockOutput) next(size int) []byte {
	if len(o.pieces[0]) == 0 {
		o.pieces = o.pieces[1:]
	}
	piece := o.pieces[0][:min(size, len(o.pieces[0]))]
	o.pieces[0] = o.pieces[0][len(piece):]
	o.at += len(piece)
	return piece
}

// gather takes a copy of the next bytes.
func (o *blockOutput) gather(into []byte, size int) []byte {
	for len(into) < size {
		into = append(into, o.next(size-len(into))...)
	}
	return into
}

// passUpTo writes the bytes before a position as they are.
func (o *blockOutput) passUpTo(position int) {
	for o.at < position {
		size := min(position-o.at, maxPlainBytes)
		o.writeHeader(plainBlock, size, size)
		for end := o.at + size; o.at < end; {
			_, _ = o.to.Write(o.next(end - o.at))
		}
	}
}

func (o *blockOutput) write(kind int, body []byte, plainSize int) {
	o.writeHeader(kind, len(body), plainSize)
	_, _ = o.to.Write(body)
}

func (o *blockOutput) writeHeader(kind, size, plainSize int) {
	o.backlog.Add(int64(blockHeaderBytes + size - plainSize))
	_, _ = o.to.Write(appendBlockHeader(o.to.AvailableBuffer(), kind, size))
}

// blockReader turns a lane's blocks back into the bytes of frames.
type blockReader struct {
	header     [blockHeaderBytes]byte
	headerRead int
	// owed is how much of the present block has yet to come.
	owed int
	// arrived is nil unless a compressed block has begun. Like a small frame, it is not charged to the budget.
	arrived []byte
}

// take consumes the lane's next bytes, and lends to deliver what they stand for. With keep, it adds compressed blocks to recentBlocks.
func (br *blockReader) take(p []byte, keep bool, deliver func([]byte) error) (err error) {
	for len(p) > 0 && err == nil {
		if br.owed == 0 {
			p, err = br.takeHeader(p)
			continue
		}
		body := p[:min(br.owed, len(p))]
		p = p[len(body):]
		br.owed -= len(body)
		if br.arrived == nil {
			err = deliver(body)
			continue
		}
		br.arrived = append(br.arrived, body...)
		if br.owed == 0 {
			err = br.undo(keep, deliver)
		}
	}
	return err
}

func (br *blockReader) takeHeader(p []byte) (rest []byte, err error) {
	count := copy(br.header[br.headerRead:], p)
	br.headerRead = (br.headerRead + count) % blockHeaderBytes
	if br.headerRead > 0 {
		return nil, nil
	}
	kind, size := br.header[0], int(binary.BigEndian.Uint32(br.header[:])&maxPlainBytes)
	switch {
	case size == 0 || kind > compressedBlock || kind == compressedBlock && size >= maxCompressedBytes:
		return nil, fmt.Errorf("%w: a block of kind %d has %d bytes", wire.ErrMalformed, kind, size)
	case kind == compressedBlock:
		br.arrived = make([]byte, 0, size)
	}
	br.owed = size
	return p[count:], nil
}

func (br *blockReader) undo(keep bool, deliver func([]byte) error) error {
	compressed := br.arrived
	br.arrived = nil
	buffers := spareBlockBuffers.Get().(*blockBuffers)
	defer spareBlockBuffers.Put(buffers)
	// Decode would allocate whatever size the block declares.
	size, err := s2.DecodedLen(compressed)
	if err != nil || size <= len(compressed) || size > maxCompressedBytes {
		return fmt.Errorf("%w: a compressed block of %d bytes declares %d, and the limit is %d", wire.ErrMalformed, len(compressed), size, maxCompressedBytes)
	}
	plain, err := s2.Decode(buffers.plain, compressed)
	if err != nil {
		return fmt.Errorf("%w: a compressed block does not have the %d bytes that it declares", wire.ErrMalformed, size)
	}
	if keep && len(compressed) <= size*worthPercent/100 {
		recentBlocks.add(plain, compressed)
	}
	return deliver(plain)
}
