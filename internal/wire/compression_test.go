package wire

import (
	"bytes"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
)

func TestABodyIsCompressedOnlyIfThatMakesItSmaller(t *testing.T) {
	random := make([]byte, 4096)
	rand.Read(random)
	for _, body := range [][]byte{nil, []byte("short"), random} {
		if got, compressed := Compress(body); compressed || !bytes.Equal(got, body) {
			t.Errorf("a body of %d bytes became %d", len(body), len(got))
		}
	}
	// The sizes are on each side of a change in the frame's header.
	for _, size := range []int{100, 255, 256, 1024, 1025, 65791, 65792, 9 << 20} {
		body := bytes.Repeat([]byte("abcdefg"), size)[:size]
		frame, compressed := Compress(body)
		got, err := Decompress(frame)
		if m := (Message{Body: frame, Compressed: true}); !compressed || err != nil || !bytes.Equal(got, body) || m.BodySize() != size {
			t.Errorf("%d bytes came back as %d, declared as %d: %v", size, len(got), m.BodySize(), err)
		}
	}
}

// runFrame is a zstd frame that declares a size, and has blocks of 128 KiB of one byte.
func runFrame(declared uint32, blocks int) []byte {
	frame := []byte{0x28, 0xb5, 0x2f, 0xfd, 0x80, 0x38, byte(declared), byte(declared >> 8), byte(declared >> 16), byte(declared >> 24)}
	frame = append(frame, bytes.Repeat([]byte{0x02, 0, 0x10, 'x'}, blocks)...)
	frame[len(frame)-4] |= 1
	return frame
}

func TestAFrameNeverGivesMoreThanItDeclares(t *testing.T) {
	honest := runFrame(256<<10, 2)
	if body, err := Decompress(honest); err != nil || len(body) != 256<<10 {
		t.Fatalf("an honest frame gave %d bytes: %v", len(body), err)
	}
	for name, frame := range map[string][]byte{
		"no frame":         []byte("plain text"),
		"cut short":        honest[:len(honest)-1],
		"beyond its size":  runFrame(256<<10, 10_000),
		"below its size":   runFrame(256<<10, 1),
		"beyond any limit": runFrame(1<<30, 8192),
		"a second frame":   slices.Concat(honest, honest),
		"no size":          slices.Concat([]byte{0x28, 0xb5, 0x2f, 0xfd, 0, 0x38}, honest[10:]),
	} {
		if body, err := Decompress(frame); err == nil {
			t.Errorf("%s: it gave %d bytes", name, len(body))
		}
	}
}

func TestLimitsHoldForWhatACompressedBodyDeclares(t *testing.T) {
	large := Message{Body: runFrame(32<<20, 256), Compressed: true}
	if err := large.Check(16 << 20); err == nil || !strings.Contains(err.Error(), "33554432 bytes") {
		t.Errorf("a body beyond its domain's limit: %v", err)
	}
	if err := (&Message{Body: []byte("plain text"), Compressed: true}).Check(16 << 20); err == nil {
		t.Error("a body that declares no size passed")
	}
	domain, two := model.Domain{MaxMessageSize: MaxBodyBytes}, large.Append(large.Append(nil))
	if _, err := CheckBatch(&domain, two, 2); err != nil {
		t.Errorf("a batch of 64 MiB: %v", err)
	}
	if _, err := CheckBatch(&domain, large.Append(two), 3); !errors.Is(err, ErrMalformed) {
		t.Errorf("a batch of 96 MiB: %v", err)
	}
}
