package storage

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/test/support/fuzzing"
)

// flatFS is one directory of files that can be read, and that forget what is done to them.
type flatFS struct {
	FS
	files map[string][]byte
}

type flatFile struct{ *bytes.Reader }

func (flatFile) WriteAt(p []byte, _ int64) (int, error) { return len(p), nil }
func (flatFile) Truncate(int64) error                   { return nil }
func (flatFile) Sync() error                            { return nil }
func (flatFile) Close() error                           { return nil }

func (flatFS) SyncDir(string) error            { return nil }
func (flatFS) Remove(string) error             { return nil }
func (f flatFS) List(string) ([]string, error) { return slices.Sorted(maps.Keys(f.files)), nil }

func (f flatFS) Open(path string) (File, error) {
	_, err := f.Size(path)
	return flatFile{bytes.NewReader(f.files[filepath.Base(path)])}, err
}

func (f flatFS) Size(path string) (int64, error) {
	if content, ok := f.files[filepath.Base(path)]; ok {
		return int64(len(content)), nil
	}
	return 0, fs.ErrNotExist
}

// withChecksums makes sound records of a list of | type | length | body |.
func withChecksums(list []byte) (records []byte) {
	for len(list) >= 2 {
		body := list[2:min(2+int(list[1]), len(list))]
		records, list = appendRecordHead(records, recordType(list[0]%16), body, nil), list[2+len(body):]
	}
	return records
}

// FuzzLog opens a log of a sealed and an active segment, whose checksums are all right. It is refused as damaged, or
// each entry is read as the one that was asked for.
func FuzzLog(f *testing.F) {
	sealed, active := []byte{1, 4, 1, 1, 0, 'a', 2, 3, 1, 1, 1, 1, 4, 2, 1, 0, 'b'}, []byte{1, 4, 3, 2, 0, 'c', 2, 3, 2, 1, 3}
	var blocks blockIndex
	end := int64(segmentHeaderBytes + len(withChecksums(sealed)))
	blocks.add(1, segmentHeaderBytes, end)
	index := blocks.encode()
	m := manifest{activeID: 2, activeFirst: 3, first: 1, terms: termRuns{{}, {1, 1}},
		sealed: []segment{{id: 1, first: 1, last: 2, indexOffset: end, size: end + recordHeaderBytes + int64(len(index))}}}
	f.Add(m.encode(), sealed, index, active, []byte{})
	m.checkpoint, m.first = checkpointRef{3, 2, 1, frameHeaderBytes}, 3
	f.Add(m.encode(), sealed, index, active, withChecksums(active)[:12])
	f.Fuzz(func(t *testing.T, manifest, sealed, index, active, torn []byte) {
		synced := withChecksums(active)
		files := map[string][]byte{
			manifestName:                      append(frameHeader(manifest), manifest...),
			numberedName(1, segmentSuffix):    appendRecordHead(append(segmentHeader(1, 0), withChecksums(sealed)...), indexRecord, index, nil),
			numberedName(2, segmentSuffix):    slices.Concat(segmentHeader(2, int64(segmentHeaderBytes+len(synced))), synced, torn),
			numberedName(3, checkpointSuffix): frameHeader(nil),
		}
		fuzzing.WithinMemory(t, len(manifest)+len(sealed)+len(index)+len(active)+len(torn), func() {
			if err := readWholeLog(t, flatFS{files: files}); err != nil && !isCorrupt(err) {
				t.Fatalf("this is not reported as damage: %v", err)
			}
		})
	})
}

func readWholeLog(t *testing.T, fsys FS) error {
	l, err := openLog(fsys, "log", Options{})
	if err != nil {
		return err
	}
	first, last := l.Bounds()
	for index := range uint64(8) {
		l.Term(index)
		if e, err := l.Read(index); err == nil && e.Index != index {
			t.Fatalf("entry %d was read as %d", index, e.Index)
		} else if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	if first > last {
		return nil
	}
	_, err = l.ReadRange(first, last+1, 1<<20)
	return err
}

func FuzzCatalog(f *testing.F) {
	f.Add("file node\nlog 1-2\nremoved 3-4\n")
	f.Fuzz(func(t *testing.T, lines string) {
		if c, format, err := decodeCatalog(formatName, sealCatalog(FormatVersion, lines)); err == nil {
			if again, _, err := decodeCatalog(formatName, c.encode(format)); err != nil || !reflect.DeepEqual(again, c) {
				t.Fatalf("%v was written, and read as %v, %v", c, again, err)
			}
		}
	})
}
