package jsonform

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// strayByteBase plus a byte that is not part of any UTF-8 is a lone surrogate, which no text has. That is how such
// a byte is written in a string, so that any topic, key or property comes back as it was. Python does the same.
const strayByteBase = 0xdc00

// shortEscapes[i], after a backslash, stands for shortEscaped[i].
const (
	shortEscapes = `"\bfnrt`
	shortEscaped = "\"\\\b\f\n\r\t"
)

// appendQuoted writes a JSON string in which there is no control character.
func appendQuoted(out []byte, text string) []byte {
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
