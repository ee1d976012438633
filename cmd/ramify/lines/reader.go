package lines

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ramify-mq/ramify/server/door/jsonform"
)

// lineOverhead is what a line may have beside its content.
const lineOverhead = len(byteOrderMark) + len("\r\r\n")

var (
	// ErrTooLong is a line or an object beyond its reader's limit.
	ErrTooLong = errors.New("the message is too large")
	// ErrNotLines is an input whose lines end with CR alone.
	ErrNotLines = errors.New("its lines end with CR alone: pass it through `tr '\\r' '\\n'`")
)

// Reader yields the lines of a text that are not blank. It waits for no byte beyond the line that it returns.
type Reader struct {
	input  io.Reader
	text   *bufio.Reader
	limit  int
	number int
	// long gathers a line that does not fit in the buffer of text.
	long []byte
	err  error
}

// NewReader reads lines of at most limit bytes, not counting a byte-order mark or the line's end.
func NewReader(input io.Reader, limit int) *Reader { return &Reader{input: input, limit: limit} }

// Number is that of the line which Next last returned or failed at. It counts from 1, and counts blank lines.
func (r *Reader) Number() int { return max(r.number, 1) }

// Next returns a line without its end, valid until the next call, or io.EOF. An error is final.
func (r *Reader) Next() ([]byte, error) {
	if r.text == nil {
		r.text, r.err = openText(r.input)
	}
	for r.err == nil {
		r.number++
		var line []byte
		line, r.err = r.readLine()
		// Files that were joined end to end have a mark at the start of each, and CRLF that was converted twice has two CRs.
		line = bytes.TrimRight(bytes.TrimPrefix(line, []byte(byteOrderMark)), "\r\n")
		isLast := errors.Is(r.err, io.EOF)
		switch {
		// A CR within a line is data, but not in an input that has no LF at all.
		case r.number == 1 && (isLast || errors.Is(r.err, ErrTooLong)) && bytes.IndexByte(line, '\r') >= 0:
			r.err = ErrNotLines
		case r.err != nil && !isLast:
		case len(line) > r.limit:
			r.err = r.tooLong()
		case len(bytes.TrimLeft(line, jsonform.Space)) > 0:
			return line, nil
		}
	}
	return nil, r.err
}

// readLine returns what it has read with any error.
func (r *Reader) readLine() ([]byte, error) {
	part, err := r.text.ReadSlice('\n')
	if !errors.Is(err, bufio.ErrBufferFull) {
		return part, err
	}
	for r.long = r.long[:0]; ; part, err = r.text.ReadSlice('\n') {
		r.long = append(r.long, part...)
		if len(r.long) > r.limit+lineOverhead {
			return r.long, r.tooLong()
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return r.long, err
		}
	}
}

func (r *Reader) tooLong() error {
	return fmt.Errorf("%w: the limit of a line is %s", ErrTooLong, humanize.IBytes(uint64(r.limit)))
}

const (
	readBufferBytes = 64 << 10
	byteOrderMark   = "\ufeff"
)

// openText drops a byte-order mark, and turns the text into UTF-8 if the mark is that of UTF-16. Any other bytes come out as they are.
// It waits for the first byte, and returns io.EOF if there is none.
func openText(input io.Reader) (*bufio.Reader, error) {
	buffered := bufio.NewReaderSize(input, readBufferBytes)
	first, err := buffered.Peek(1)
	// The library waits for three bytes, which would hold back a first line of one letter.
	if err != nil || first[0] < utf8.RuneSelf {
		return buffered, err
	}
	return bufio.NewReaderSize(transform.NewReader(buffered, unicode.BOMOverride(transform.Nop)), readBufferBytes), nil
}
