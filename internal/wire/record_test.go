package wire

import (
	"bytes"
	"errors"
	"reflect"
	"testing"

	"github.com/ramify-mq/ramify/test/support/fuzzing"
)

type sampleRecord struct {
	Number uint64  `msgpack:"number"`
	List   []int64 `msgpack:"list"`
	Bytes  []byte  `msgpack:"bytes"`
}

func sized(encoded []byte) *Decoder { return NewDecoder(appendSized(nil, encoded)) }

func TestAFrameIgnoresALaterFieldOfARecordAndALogDoesNot(t *testing.T) {
	var e Encoder
	EncodeRecord(&e, &struct {
		Number uint64   `msgpack:"number"`
		Later  []string `msgpack:"later"`
	}{1 << 63, []string{"x"}})

	var got sampleRecord
	d := NewDecoder(e.Bytes())
	DecodeRecord(d, &got)
	if d.Err() != nil || !reflect.DeepEqual(got, sampleRecord{Number: 1 << 63}) {
		t.Errorf("a frame gave %+v, %v", got, d.Err())
	}
	if err := DecodeStoredRecord(NewDecoder(e.Bytes()), &got); !errors.Is(err, ErrLaterVersion) {
		t.Errorf("a log gave %v", err)
	}
}

var hostileRecords = map[string][]byte{
	"deep in an unknown field":       append(append([]byte("\x81\xa1x"), bytes.Repeat([]byte{0x91}, 100_000)...), 0),
	"a list that is not there":       []byte("\x81\xa4list\xdd\x7f\xff\xff\xff"),
	"bytes that are not there":       []byte("\x81\xa5bytes\xc6\x7f\xff\xff\xff"),
	"an extension that is not there": []byte("\x81\xa1x\xc9\x7f\xff\xff\xff\x01"),
	"bytes after the end":            []byte("\x80\x00"),
}

func TestARecordThatLiesIsRefusedWithinBoundedMemory(t *testing.T) {
	for name, encoded := range hostileRecords {
		d := sized(encoded)
		fuzzing.WithinMemory(t, 0, func() { DecodeRecord(d, new(sampleRecord)) })
		if d.Err() == nil {
			t.Errorf("%s: it was taken", name)
		}
	}
}

func FuzzRecords(f *testing.F) {
	for _, encoded := range hostileRecords {
		f.Add(encoded[:min(len(encoded), 100)])
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		fuzzing.WithinMemory(t, len(encoded), func() {
			DecodeRecord(sized(encoded), new(sampleRecord))
			_ = DecodeStoredRecord(sized(encoded), new(sampleRecord))
		})
	})
}
