package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/ramify-mq/ramify/server/door/jsonform"
)

// maxSpaceBytes bounds the indentation and blank lines that are read with one object, beyond its own limit.
const maxSpaceBytes = 48 << 20

// Objects yields the objects of a JSON text. They may follow one another or be the elements of arrays, on any number of lines.
// It holds one object at a time, and waits for no byte beyond the one that it returns.
type Objects struct {
	input   io.Reader
	limit   int
	feed    lineFeed
	decoder *jsontext.Decoder
	number  int
	compact jsontext.Value
}

// NewObjects reads objects of at most limit bytes.
func NewObjects(input io.Reader, limit int) *Objects { return &Objects{input: input, limit: limit} }

// Number is that of the line where the object begins which Next last returned or failed at. It counts from 1.
func (o *Objects) Number() int { return max(o.number, 1) }

// Next returns an object, valid until the next call, or io.EOF. An object on one line is as it was written.
// One on several lines comes without the space between its parts. Do not call it after an error.
func (o *Objects) Next() ([]byte, error) {
	if o.decoder == nil {
		text, err := openText(o.input)
		if err != nil {
			return nil, err
		}
		o.feed = lineFeed{text: text, last: '\n'}
		o.decoder = jsontext.NewDecoder(&o.feed, jsonform.Lenient)
	}
	for {
		o.feed.stopAt = o.decoder.InputOffset() + int64(o.limit+maxSpaceBytes)
		kind := o.decoder.PeekKind()
		o.number = o.feed.line
		inArray := o.decoder.StackDepth() > 0
		switch {
		case kind == '{':
			return o.readObject()
		case kind != '[' && kind != ']' && kind != jsontext.KindInvalid, kind == '[' && inArray:
			return nil, notAnObject(o.decoder.UnreadBuffer())
		}
		if _, err := o.decoder.ReadToken(); err != nil {
			return nil, o.explainBetweenObjects(err, inArray)
		}
	}
}

func (o *Objects) readObject() ([]byte, error) {
	object, err := o.decoder.ReadValue()
	if err != nil {
		return nil, o.explain(err, "object")
	}
	if o.feed.line > o.number {
		o.compact = append(o.compact[:0], object...)
		err = o.compact.Compact()
		object = o.compact
	}
	switch {
	case len(object) > o.limit:
		return nil, ErrTooLong
	case !utf8.Valid(object):
		return nil, jsonform.ErrNotUTF8
	}
	return object, err
}

func (o *Objects) explainBetweenObjects(err error, inArray bool) error {
	if _, isSyntax := errors.AsType[*jsontext.SyntacticError](err); !isSyntax || inArray {
		return o.explain(err, "array")
	}
	rest := bytes.TrimLeft(o.decoder.UnreadBuffer(), jsonform.Space)
	if bytes.HasPrefix(rest, []byte(",")) {
		return errors.New("a comma follows the object: leave it out, or put all the objects between [ and ]")
	}
	return notAnObject(rest)
}

// explain words a decoder's error, which arose in an object or an array.
func (o *Objects) explain(err error, within string) error {
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, ErrTooLong):
		return ErrTooLong
	case !isSyntax:
		return err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("it is not valid JSON: the input ends before the %s does", within)
	}
	place := fmt.Sprintf("at byte %d of line %d", syntax.ByteOffset-o.feed.lineStart+1, o.feed.line)
	if syntax.ByteOffset < o.feed.lineStart {
		place = fmt.Sprintf("before line %d", o.feed.line)
	}
	return fmt.Errorf("it is not valid JSON %s, near %#q: %w", place, o.textAround(syntax.ByteOffset), syntax.Err)
}

// textAround returns a little of what the decoder has not passed, on either side of an offset, on one line.
func (o *Objects) textAround(offset int64) []byte {
	const eachSide = 16
	unread := o.decoder.UnreadBuffer()
	at := min(max(int(offset-o.decoder.InputOffset()), 0), len(unread))
	return bytes.Join(bytes.Fields(unread[max(at-eachSide, 0):min(at+eachSide, len(unread))]), []byte(" "))
}

// notAnObject is given the text from the place where an object was expected.
func notAnObject(text []byte) error {
	return fmt.Errorf("%.40q is not a JSON object", bytes.TrimRight(bytes.TrimLeft(text, jsonform.Space+","), jsonform.Space))
}

// lineFeed gives a decoder at most a line at a time, so that line is the one which the decoder has come to.
// A line ends with LF, CRLF or CR.
type lineFeed struct {
	text *bufio.Reader
	// fed, lineStart and stopAt are offsets in what the decoder has been given.
	fed, lineStart, stopAt int64
	line                   int
	// last is the last byte that was fed.
	last byte
}

func (f *lineFeed) Read(into []byte) (int, error) {
	if f.fed > f.stopAt {
		return 0, ErrTooLong
	}
	next, err := f.text.Peek(1)
	if err != nil {
		return 0, err
	}
	if f.last == '\n' || f.last == '\r' && next[0] != '\n' {
		f.line++
		f.lineStart = f.fed
		f.skipMark()
	}
	piece, _ := f.text.Peek(min(f.text.Buffered(), len(into)))
	for _, lineEnd := range []byte{'\n', '\r'} {
		if end := bytes.IndexByte(piece, lineEnd); end >= 0 {
			piece = piece[:end+1]
		}
	}
	f.last = 0
	if len(piece) > 0 {
		f.last = piece[len(piece)-1]
	}
	f.fed += int64(len(piece))
	copy(into, piece)
	return f.text.Discard(len(piece))
}

// skipMark lets files be joined end to end, each with its byte-order mark.
func (f *lineFeed) skipMark() {
	if first, _ := f.text.Peek(1); first[0] != byteOrderMark[0] {
		return
	}
	if start, _ := f.text.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = f.text.Discard(len(byteOrderMark))
	}
}
