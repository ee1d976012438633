package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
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
	later := unknownField("msgpack", err)
	d.Require(err == nil || later != nil)
	return later
}

// RecordBytes is a record by itself, as in the body of an Answer.
func RecordBytes[T any](v *T) []byte {
	var e Encoder
	EncodeRecord(&e, v)
	return e.Bytes()
}

// RecordAsBody makes the body of a Call from a record. A Call is JSON, so that is a string in base64.
func RecordAsBody[T any](v *T) json.RawMessage {
	body, _ := json.Marshal(RecordBytes(v)) // Bytes always have a form in JSON.
	return body
}

// RecordOfBody undoes RecordAsBody.
func RecordOfBody[T any](body json.RawMessage) (v T, err error) {
	var encoded []byte
	if err := json.Unmarshal(body, &encoded); err != nil {
		return v, err
	}
	d := NewDecoder(encoded)
	DecodeRecord(d, &v)
	return v, d.Err()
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

// ErrLaterVersion ends the error for a part of a log entry or a checkpoint that is not known here. A frame may have
// fields that are ignored, but a copy that ignored any of its log would differ from the others.
var ErrLaterVersion = errors.New("which only a later version of Ramify knows: upgrade this node")

// UnmarshalStored reads the JSON of a log entry or a checkpoint, all of which must be known.
func UnmarshalStored[T any](text []byte, v *T) error {
	d := json.NewDecoder(bytes.NewReader(text))
	d.DisallowUnknownFields()
	err := d.Decode(v)
	if err == nil && d.InputOffset() < int64(len(text)) {
		return ErrMalformed
	}
	return cmp.Or(unknownField("json", err), err)
}

// unknownField returns an ErrLaterVersion if err is a codec's complaint of an unknown field, and otherwise nil.
// Neither codec has a type for that error.
func unknownField(codec string, err error) error {
	if err != nil {
		if field, unknown := strings.CutPrefix(err.Error(), codec+": unknown field "); unknown {
			return fmt.Errorf("it has the field %.100s, %w", field, ErrLaterVersion)
		}
	}
	return nil
}
