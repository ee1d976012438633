package lines

import (
	"bufio"
	"errors"
	"io"
	"unicode/utf16"
	"unicode/utf8"
)

var errBadUTF16 = errors.New("the text starts as UTF-16, but is damaged or cut short here")

// utf16Reader turns UTF-16 into UTF-8. It fails at damage, where the usual decoders put a replacement character,
// because a message must not be stored changed.
type utf16Reader struct {
	input     *bufio.Reader
	bigEndian bool
	// rest is what the last Read had no room for.
	rest    []byte
	scratch [utf8.UTFMax]byte
}

// Read stops at the end of a line, so it never waits for the next one.
func (u *utf16Reader) Read(into []byte) (n int, err error) {
	for n < len(into) && (n == 0 || into[n-1] != '\n') {
		if len(u.rest) == 0 {
			r, err := u.readRune()
			if err != nil {
				return n, err
			}
			u.rest = utf8.AppendRune(u.scratch[:0], r)
		}
		copied := copy(into[n:], u.rest)
		n, u.rest = n+copied, u.rest[copied:]
	}
	return n, nil
}

func (u *utf16Reader) readRune() (rune, error) {
	first, err := u.readUnit()
	if err != nil || !utf16.IsSurrogate(first) {
		return first, err
	}
	second, err := u.readUnit()
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if r := utf16.DecodeRune(first, second); r != utf8.RuneError {
		return r, nil
	}
	return 0, errBadUTF16
}

func (u *utf16Reader) readUnit() (rune, error) {
	low, err := u.input.ReadByte()
	if err != nil {
		return 0, err
	}
	high, err := u.input.ReadByte()
	if errors.Is(err, io.EOF) {
		return 0, errBadUTF16
	}
	if u.bigEndian {
		low, high = high, low
	}
	return rune(high)<<8 | rune(low), err
}
