package wire

import (
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/ramify-mq/ramify/internal/model"
)

// A compressed body is a zstd frame whose header gives the size of its content. So the primary can hold it to the
// limits without undoing it, and a client never makes more of it than the primary saw declared.

// The log and the links have checksums of their own. A single segment always declares its size.
var compressor = sync.OnceValue(func() *zstd.Encoder {
	return mustMake(zstd.NewWriter(nil, zstd.WithSingleSegment(true), zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true)))
})

var decompressor = sync.OnceValue(func() *zstd.Decoder {
	return mustMake(zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(MaxBodyBytes)))
})

func mustMake[Coder any](coder Coder, err error) Coder {
	if err != nil {
		panic(err)
	}
	return coder
}

// Compress compresses a body, unless that would not make it smaller.
func Compress(body []byte) (_ []byte, compressed bool) {
	if frame := compressor().EncodeAll(body, nil); len(frame) < len(body) {
		return frame, true
	}
	return body, false
}

// BodySize is the size of the body before compression. It is -1 if a compressed body declares none that could be right.
func (m *Message) BodySize() int {
	if m.Compressed {
		return declaredSize(m.Body)
	}
	return len(m.Body)
}

func declaredSize(frame []byte) int {
	var header zstd.Header
	if header.Decode(frame) != nil || !header.HasFCS || header.FrameContentSize > MaxBodyBytes || header.FrameContentSize <= uint64(len(frame)) {
		return -1
	}
	return int(header.FrameContentSize)
}

// Decompress undoes Compress, in new memory of the size that the frame declares.
func Decompress(frame []byte) ([]byte, error) {
	size := declaredSize(frame)
	if size < 0 {
		return nil, errBadCompression
	}
	body, err := decompressor().DecodeAll(frame, make([]byte, 0, size))
	if err != nil {
		return nil, model.Errorf(model.CodeInvalid, "the compressed body cannot be undone: %v", err)
	}
	return body, nil
}

var errBadCompression = model.Errorf(model.CodeInvalid, "a compressed body must be a zstd frame that declares its size, which is above its own and at most 64 MiB")
