package storage

import (
	"bytes"
	"encoding/hex"
	"testing"
)

func encodeEntry(e Entry) []byte {
	return append(appendRecordHead(nil, entryRecord, appendEntryHead(nil, e), e.Data), e.Data...)
}

func TestRecordLayoutIsStable(t *testing.T) {
	const want = "06000010da9e0e32dd72ac0202016869"
	if got := hex.EncodeToString(encodeEntry(Entry{Index: 300, Term: 2, Kind: 1, Data: []byte("hi")})); got != want {
		t.Fatalf("the record is %s, want %s", got, want)
	}
}

// writeEnds is a File that notes where each write ends.
type writeEnds struct {
	File
	ends []int64
}

func (w *writeEnds) WriteAt(data []byte, offset int64) (int, error) {
	w.ends = append(w.ends, offset+int64(len(data)))
	return len(data), nil
}

func TestWritesWithinARecordEndAtASector(t *testing.T) {
	file := &writeEnds{}
	w := segmentWriter{file: file, written: segmentHeaderBytes}
	w.addEntry(Entry{Index: 1, Data: make([]byte, 2*gatherBytes+1)})
	if err := w.flush(); err != nil {
		t.Fatal(err)
	}
	for _, end := range file.ends {
		if end%SectorBytes != 0 && end != w.size() {
			t.Errorf("a write ends at byte %d of %d", end, w.size())
		}
	}
}

func FuzzRecord(f *testing.F) {
	f.Add(uint64(1), uint64(1), uint8(0), []byte{}, uint(0))
	f.Add(uint64(1<<63), uint64(7), uint8(255), encodeEntry(Entry{Index: 1, Data: []byte("inner")}), uint(29))
	f.Add(uint64(2), uint64(0), uint8(1), (&manifest{activeFirst: 1, first: 1, terms: termRuns{{}}}).encode(), uint(99))
	f.Fuzz(func(t *testing.T, index, term uint64, kind uint8, data []byte, bit uint) {
		// No decoder may panic on arbitrary bytes.
		decodeRecord(data)
		decodeManifest(data)
		decodeBlockIndex(data, 1<<20)
		changedAfterWriting(data, int64(bit%SectorBytes))
		_, _, _ = decodeCatalog(formatName, data)

		encoded := encodeEntry(Entry{Index: index, Term: term, Kind: kind, Data: data})
		r, ok := decodeRecord(encoded)
		if e := r.entry; !ok || r.size != int64(len(encoded)) ||
			e.Index != index || e.Term != term || e.Kind != kind || !bytes.Equal(e.Data, data) {
			t.Fatalf("decoded %+v, %t", r, ok)
		}
		bit %= uint(len(encoded)) * 8
		if _, ok := decodeRecord(encoded[:bit/8]); ok {
			t.Fatalf("the first %d bytes pass for a record", bit/8)
		}
		encoded[bit/8] ^= 1 << (bit % 8)
		if _, ok := decodeRecord(encoded); ok {
			t.Fatalf("flipping bit %d goes unnoticed", bit)
		}
	})
}
