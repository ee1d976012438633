package redis

import (
	"bytes"
	"encoding/hex"
	"strings"
)

const (
	spaces        = " \t\r\n\v\f"
	errUnbalanced = protocolError("unbalanced quotes in request")
)

// splitInline reads a command as it is typed: words between spaces, which may end in a quoted part.
func splitInline(line []byte) (args [][]byte, err error) {
	for {
		line = bytes.TrimLeft(line, spaces)
		if len(line) == 0 {
			return args, nil
		}
		end := bytes.IndexAny(line, spaces+`"'`)
		if end < 0 {
			return append(args, line), nil
		}
		word := line[:end:end]
		line = line[end:]
		if line[0] == '"' || line[0] == '\'' {
			word, line, err = appendQuoted(word, line[0], line[1:])
			if err != nil {
				return nil, err
			}
		}
		args = append(args, word)
	}
}

func appendQuoted(word []byte, quote byte, text []byte) (_, rest []byte, err error) {
	for len(text) > 0 {
		c, size := text[0], 1
		switch {
		case c == quote && len(text) > 1 && strings.IndexByte(spaces, text[1]) < 0:
			return nil, nil, errUnbalanced
		case c == quote:
			return word, text[1:], nil
		case c != '\\' || len(text) == 1:
		case quote == '"':
			c, size = unescape(text)
		case text[1] == quote:
			c, size = quote, 2
		}
		word = append(word, c)
		text = text[size:]
	}
	return nil, nil, errUnbalanced
}

// unescape reads a backslash and at least one byte more.
func unescape(text []byte) (c byte, size int) {
	if len(text) >= 4 && text[1] == 'x' {
		if decoded, err := hex.AppendDecode(nil, text[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if at := strings.IndexByte("nrtba", text[1]); at >= 0 {
		return "\n\r\t\b\a"[at], 2
	}
	return text[1], 2
}
