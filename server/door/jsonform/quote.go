package jsonform

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

// strayByteBase plus a byte that is not part of any UTF-8 is a lone surrogate, which no text has. That is how such
// a byte is written in a string, so that any topic, key or property comes back as it was. Python does the same.
const strayByteBase = 0xdc00

// shortEscapes[i], after a backslash, stands for shortEscaped[i].
const (
	shortEscapes = `"\bfnrt`
	shortEscaped = "\"\\\b\f\n\r\t"
)

// AppendQuoted writes a JSON string in which there is no control character.
func AppendQuoted(out []byte, text string) []byte {
	return append(appendEscaped(append(out, '"'), text), '"')
}

// appendEscaped writes the inside of such a string.
func appendEscaped[Bytes string | []byte](out []byte, text Bytes) []byte {
	plainFrom := 0
	for at := 0; at < len(text); {
		c := text[at]
		if ' ' <= c && c <= '~' && c != '"' && c != '\\' {
			at++
			continue
		}
		r, size := utf8.DecodeRuneInString(string(text[at:min(at+utf8.UTFMax, len(text))]))
		if r == utf8.RuneError && size == 1 {
			r = strayByteBase + rune(c)
		} else if size > 1 && !unicode.IsControl(r) && r != '\u2028' && r != '\u2029' {
			at += size
			continue
		}
		out = append(out, text[plainFrom:at]...)
		if short := strings.IndexByte(shortEscaped, c); short >= 0 {
			out = append(out, '\\', shortEscapes[short])
		} else {
			out = fmt.Appendf(out, `\u%04x`, r)
		}
		at += size
		plainFrom = at
	}
	return append(out, text[plainFrom:]...)
}

// ErrNotUTF8 is a JSON text in another encoding.
var ErrNotUTF8 = errors.New("it is not UTF-8, which JSON must be: convert it, for example with `iconv -f WINDOWS-1252 -t UTF-8`")

// surrogates finds a pair or a lone surrogate in a JSON string. It also finds an escaped backslash, so that what follows one is no escape.
var surrogates = regexp.MustCompile(`(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|\\ud[89a-f]..`)

// Unquote reads a valid JSON string of UTF-8. The result is a part of quoted if there is no escape.
func Unquote(quoted []byte) ([]byte, error) {
	inside := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(inside, '\\') < 0 {
		return inside, nil
	}
	text, err := jsontext.AppendUnquote(make([]byte, 0, len(inside)), quoted)
	if err != nil {
		return unquoteStrayBytes(text[:0], inside)
	}
	return text, nil
}

// unquoteStrayBytes reads the inside of a string that has lone surrogates. Only those of strayByteBase have a meaning.
func unquoteStrayBytes(out, inside []byte) ([]byte, error) {
	const loneBytes = len(`\ud800`)
	var quoted []byte
	appendText := func(text []byte) {
		quoted = append(append(append(quoted[:0], '"'), text...), '"')
		out, _ = jsontext.AppendUnquote(out, quoted)
	}
	for {
		found := surrogates.FindIndex(inside)
		if found == nil {
			appendText(inside)
			return out, nil
		}
		start, end := found[0], found[1]
		if end-start == loneBytes {
			code, _ := strconv.ParseUint(string(inside[start+len(`\u`):end]), 16, 16)
			if code < strayByteBase+utf8.RuneSelf || code > strayByteBase+0xff {
				return nil, fmt.Errorf("%s is half of a surrogate pair, as in a string that was cut inside a character: mend it", inside[start:end])
			}
			appendText(inside[:start])
			out = append(out, byte(code-strayByteBase))
		} else {
			appendText(inside[:end])
		}
		inside = inside[end:]
	}
}

// Text is Unquote for a string that CheckText has passed, which cannot fail.
func Text(quoted []byte) string {
	text, _ := Unquote(quoted)
	return string(text)
}

// CheckText refuses a valid JSON object whose strings could not be read without a change: bytes that are not UTF-8, or half of
// a surrogate pair that stands for no stray byte.
func CheckText(object []byte) error {
	if !utf8.Valid(object) {
		return ErrNotUTF8
	}
	c := OpenCursor(object)
	defer c.Close()
	for c.StackDepth() > 0 {
		if c.PeekKind() != '"' {
			c.Step()
		} else if _, err := Unquote(c.Value()); err != nil {
			return err
		}
	}
	return nil
}
