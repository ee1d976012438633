package link

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/klauspost/compress/s2"

	"github.com/ramify-mq/ramify/internal/wire"
)

// prose compresses well, and noise not at all.
func prose(rng *rand.Rand, size int) (text []byte) {
	for len(text) < size {
		text = fmt.Appendf(text, `{"origin":"airport %d","destination":"another airport","delay":%d}`, rng.IntN(10), rng.IntN(100))
	}
	return text[:size]
}

func noise(rng *rand.Rand, size int) (bytes []byte) {
	for len(bytes) < size {
		bytes = binary.LittleEndian.AppendUint64(bytes, rng.Uint64())
	}
	return bytes[:size]
}

func putOf(batch []byte) *wire.Put { return &wire.Put{Seq: 1, Count: 1, Batch: batch} }

// inBlocks returns the bytes of some frames as they are, and as the writer sends them.
func inBlocks(t *testing.T, bw *blockWriter, frames ...wire.Frame) (plain, sent []byte) {
	var e wire.Encoder
	for _, f := range frames {
		e.Frame(f)
	}
	plain = e.Bytes()
	var backlog atomic.Int64
	backlog.Store(int64(len(plain)))
	var out bytes.Buffer
	buffer := bufio.NewWriter(&out)
	bw.drain(&e, buffer, &backlog)
	if err := buffer.Flush(); err != nil || backlog.Load() != int64(out.Len()) || e.Len() != 0 {
		t.Fatalf("%d bytes were written for a backlog of %d: %v", out.Len(), backlog.Load(), err)
	}
	return plain, out.Bytes()
}

func fromBlocks(sent []byte, cut int) (plain []byte, err error) {
	var br blockReader
	for piece := range slices.Chunk(sent, cut) {
		if err := br.take(piece, true, func(p []byte) error { plain = append(plain, p...); return nil }); err != nil {
			return plain, err
		}
	}
	return plain, nil
}

func TestBlocksGiveBackTheirFramesHoweverTheyAreCut(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var frames []wire.Frame
		for range 1 + rng.IntN(4) {
			fill := []func(*rand.Rand, int) []byte{prose, noise}[rng.IntN(2)]
			size := []int{rng.IntN(3 * wire.MinCompressed), maxCompressedBytes + rng.IntN(3) - 1, rng.IntN(3 * maxCompressedBytes)}[rng.IntN(3)]
			frames = append(frames, putOf(fill(rng, size)))
		}
		want, sent := inBlocks(t, new(blockWriter), frames...)
		if got, err := fromBlocks(sent, 1+rng.IntN(1<<rng.IntN(18))); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%d bytes came back of %d: %v", len(got), len(want), err)
		}
	}
	want, sent := inBlocks(t, new(blockWriter), carrying(make([]byte, maxPlainBytes+1)))
	if got, err := fromBlocks(sent, mib); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("of more than a block can have, %d bytes came back: %v", len(got), err)
	}
}

func TestOnlyOneProducersBytesAreCompressedTogether(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 3))
	const messages = 16
	secret, all := noise(rng, wire.MinCompressed), wire.Ranges{{End: messages}}
	parcelOf := func(body []byte) wire.Parcel {
		parcel, _ := wire.NewParcel(all, bytes.Repeat((&wire.Message{Body: body}).Append(nil), messages))
		return parcel
	}
	span := func(body []byte) wire.Frame {
		return &wire.Span{Covers: all[0], Carried: all, Parcel: parcelOf(body), Times: []wire.StoredAt{{End: messages}}}
	}
	entries := []wire.Entry{{Data: bytes.Repeat(secret, messages)}}
	for name, c := range map[string]struct {
		frames     []wire.Frame
		compressed bool
	}{
		"a put":                    {[]wire.Frame{putOf(entries[0].Data)}, true},
		"a broadcast":              {[]wire.Frame{&wire.Deliver{Carried: all, Parcel: parcelOf(secret)}}, true},
		"a stored batch":           {[]wire.Frame{&wire.Deliver{Index: 1, Term: 1, Carried: all, Parcel: parcelOf(secret)}}, true},
		"the entry of a put":       {[]wire.Frame{&wire.Raft{Entries: entries, BatchBytes: func(e wire.Entry) int { return len(e.Data) }}}, true},
		"large messages of a span": {[]wire.Frame{span(prose(rng, wire.MinCompressed))}, true},
		"several puts":             {slices.Repeat([]wire.Frame{putOf(secret)}, messages), false},
		"a piece of a pack":        {[]wire.Frame{&wire.Deliver{Index: 1, Carried: all, Parcel: parcelOf(secret)}}, false},
		"a span":                   {[]wire.Frame{span(secret), span(secret[:500])}, false},
		"another entry":            {[]wire.Frame{&wire.Raft{Entries: entries, BatchBytes: func(wire.Entry) int { return 0 }}}, false},
	} {
		if plain, sent := inBlocks(t, new(blockWriter), c.frames...); c.compressed && len(sent) > len(plain)/2 || !c.compressed && len(sent) < len(plain) {
			t.Errorf("%s: %d bytes were sent as %d", name, len(plain), len(sent))
		}
	}
}

func TestALaneSeldomTriesWhatDoesNotCompressAndNoticesAChange(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 4))
	random, text := putOf(noise(rng, maxCompressedBytes)), putOf(prose(rng, maxCompressedBytes))
	var bw blockWriter
	const blocks = 1000
	tries := 0
	for range blocks {
		if bw.skip <= 0 {
			tries++
		}
		inBlocks(t, &bw, random)
	}
	if tries > blocks/50 {
		t.Errorf("it tried %d blocks of %d", tries, blocks)
	}
	for range maxSkipBytes / maxCompressedBytes {
		inBlocks(t, &bw, text)
	}
	if plain, sent := inBlocks(t, &bw, text); len(sent) > len(plain)/2 {
		t.Errorf("after the change, %d bytes were sent as %d", len(plain), len(sent))
	}
}

func blockOf(kind int, body []byte) []byte {
	return append(appendBlockHeader(nil, kind, len(body)), body...)
}

func TestAServerPassesABatchOnAsItsProducerCompressedIt(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 5))
	batch := prose(rng, 20_000)
	// No hop would arrive at these bytes by itself.
	theirs := s2.EncodeSnappyBest(nil, batch)
	if _, err := fromBlocks(blockOf(compressedBlock, theirs), mib); err != nil {
		t.Fatal(err)
	}
	if _, sent := inBlocks(t, new(blockWriter), putOf(batch)); !bytes.HasSuffix(sent, theirs) {
		t.Error("the batch was compressed again")
	}
	batch[len(batch)/2]++
	want, sent := inBlocks(t, new(blockWriter), putOf(batch))
	if got, err := fromBlocks(sent, mib); err != nil || !bytes.Equal(got, want) {
		t.Errorf("a batch that differs in one byte came back changed: %v", err)
	}
}

func lyingBlocks() map[string][]byte {
	honest := s2.EncodeSnappy(nil, make([]byte, 1000))
	declaring := func(size uint64) []byte {
		return blockOf(compressedBlock, append(binary.AppendUvarint(nil, size), honest[2:]...))
	}
	return map[string][]byte{
		"declares 2 GiB":        declaring(1 << 31),
		"declares more":         declaring(1001),
		"declares less":         declaring(999),
		"declares nothing":      blockOf(compressedBlock, []byte{0}),
		"is above the limit":    blockOf(compressedBlock, s2.EncodeSnappy(nil, make([]byte, maxCompressedBytes+1))),
		"is too long":           appendBlockHeader(nil, compressedBlock, maxCompressedBytes),
		"is empty":              blockOf(plainBlock, nil),
		"is of an unknown kind": blockOf(compressedBlock+1, honest),
	}
}

func TestABlockThatLiesIsRefusedBeforeAnyOfItIsUsed(t *testing.T) {
	for name, block := range lyingBlocks() {
		if plain, err := fromBlocks(block, mib); !errors.Is(err, wire.ErrMalformed) || len(plain) > 0 {
			t.Errorf("a block that %s gave %d bytes and %v", name, len(plain), err)
		}
	}
}

func FuzzBlocksGiveTheSameBytesHoweverTheyAreCut(f *testing.F) {
	for _, block := range lyingBlocks() {
		f.Add(block, uint8(3))
	}
	f.Add(append(blockOf(plainBlock, []byte("plain")), blockOf(compressedBlock, s2.EncodeSnappy(nil, make([]byte, 1000)))...), uint8(0))
	f.Fuzz(func(t *testing.T, sent []byte, cut uint8) {
		whole, wholeErr := fromBlocks(sent, len(sent)+1)
		pieces, piecesErr := fromBlocks(sent, int(cut)+1)
		if !bytes.Equal(whole, pieces) || (wholeErr == nil) != (piecesErr == nil) || len(whole) > len(sent)/blockHeaderBytes*maxCompressedBytes {
			t.Fatalf("whole: %d bytes, %v; in pieces: %d bytes, %v", len(whole), wholeErr, len(pieces), piecesErr)
		}
	})
}
