package lines

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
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
func appendQuoted[Text string | []byte](out []byte, text Text) []byte {
	out = append(out, '"')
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
	return append(append(out, text[plainFrom:]...), '"')
}

// unquote reads a valid JSON string. The result is a part of quoted if there is no escape.
func unquote(quoted []byte) []byte {
	rest := quoted[1 : len(quoted)-1]
	if bytes.IndexByte(rest, '\\') < 0 {
		return rest
	}
	out := make([]byte, 0, len(rest))
	for {
		plain, escape, found := bytes.Cut(rest, []byte(`\`))
		if out = append(out, plain...); !found {
			return out
		}
		if short := strings.IndexByte(shortEscapes, escape[0]); short >= 0 {
			out, rest = append(out, shortEscaped[short]), escape[1:]
		} else if escape[0] == 'u' {
			out, rest = appendCodePoint(out, escape[1:])
		} else {
			out, rest = append(out, escape[0]), escape[1:]
		}
	}
}

// appendCodePoint reads what follows \u, with the second half of a surrogate pair.
func appendCodePoint(out, digits []byte) (_, rest []byte) {
	r, rest := cutUnit(digits)
	if digits, more := bytes.CutPrefix(rest, []byte(`\u`)); more && utf16.IsSurrogate(r) {
		second, afterPair := cutUnit(digits)
		if pair := utf16.DecodeRune(r, second); pair != utf8.RuneError {
			return utf8.AppendRune(out, pair), afterPair
		}
	}
	if stray := r - strayByteBase; utf8.RuneSelf <= stray && stray <= 0xff {
		return append(out, byte(stray)), rest
	}
	return utf8.AppendRune(out, r), rest
}

func cutUnit(digits []byte) (rune, []byte) {
	unit, _ := strconv.ParseUint(string(digits[:4]), 16, 16)
	return rune(unit), digits[4:]
}
