package lines

import (
	"bufio"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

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
