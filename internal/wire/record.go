package wire

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

// A record is one of the protocol's own structs in msgpack, as a map with the names of its msgpack tags.
// It has no extension types, and so no time.Time.
// All that was added after the first release, and is not on the path of each message, is a record.

// maxRecordDepth bounds the maps and arrays around a value.
const maxRecordDepth = 8

// EncodeRecord writes a record, with its size.
func EncodeRecord[T any](e *Encoder, v *T) {
	var encoded bytes.Buffer
	encoder := msgpack.NewEncoder(&encoded)
	encoder.UseCompactInts(true)
	encoder.SetOmitEmpty(true)
	if err := encoder.Encode(v); err != nil {
		panic(err) // It writes to memory, and our structs always have this form.
	}
	e.Sized(encoded.Bytes())
}

// DecodeRecord reads a record of a frame, and ignores fields that it does not know.
func DecodeRecord[T any](d *Decoder, v *T) {
	encoded := d.Sized()
	d.Require(wellFormed(encoded) && msgpack.Unmarshal(encoded, v) == nil)
}

// DecodeStoredRecord reads a record of a log entry or a checkpoint. It returns an error only for an unknown field,
// which a later version must have written. Malformed bytes fail the decoder, as with any other read.
func DecodeStoredRecord[T any](d *Decoder, v *T) error {
	encoded := d.Sized()
	if !wellFormed(encoded) {
		d.Require(false)
		return nil
	}
	decoder := msgpack.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields(true)
	err := decoder.Decode(v)
	if err != nil {
		// The package has no type for this error.
		if field, unknown := strings.CutPrefix(err.Error(), "msgpack: unknown field "); unknown {
			return fmt.Errorf("it has the field %.100s, %w", field, ErrLaterVersion)
		}
	}
	d.Require(err == nil)
	return nil
}

// wellFormed reports whether encoded is exactly one value of bounded depth. It must be checked before msgpack decodes anything,
// because msgpack recurses without limit to skip a field, and allocates a list or a string by its declared length.
func wellFormed(encoded []byte) bool {
	rest := bytes.NewReader(encoded)
	return skipValue(msgpack.NewDecoder(rest), rest, maxRecordDepth) && rest.Len() == 0
}

// skipValue reports whether a whole value is there, with no more than depth containers around any part of it.
// The decoder reads from rest, with no buffer between.
func skipValue(d *msgpack.Decoder, rest *bytes.Reader, depth int) bool {
	code, err := d.PeekCode()
	var values int
	switch {
	case err != nil:
		return false
	case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
		values, err = d.DecodeMapLen()
		values *= 2
	case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
		values, err = d.DecodeArrayLen()
	case msgpcode.IsString(code) || msgpcode.IsBin(code):
		length, err := d.DecodeBytesLen()
		if err != nil || length > rest.Len() {
			return false
		}
		_, err = rest.Seek(int64(length), io.SeekCurrent)
		return err == nil
	case msgpcode.IsExt(code):
		return false
	default:
		return d.Skip() == nil
	}
	if err != nil || depth == 0 {
		return false
	}
	for range values {
		if !skipValue(d, rest, depth-1) {
			return false
		}
	}
	return true
}
