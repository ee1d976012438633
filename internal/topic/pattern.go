// Package topic has the patterns that select topics, for filters and for the grants of tokens.
package topic

import (
	"bytes"
	"strings"
)

// The wildcards. Each stands alone between dots.
const (
	OneWord  = "*"
	AnyWords = "#"
)

// MaxBytes bounds a topic, and a pattern.
const MaxBytes = 1 << 10

// Pattern is the words of a pattern. No # follows another. The nil Pattern matches every topic, and a message that has none.
type Pattern []string

// Parse reads a pattern. If a wildcard is only a part of a word, misplaced is its offset in the text, and otherwise it is -1.
func Parse(text string) (pattern Pattern, misplaced int) {
	if text == "" {
		return nil, -1
	}
	offset, previous := 0, ""
	for word := range strings.SplitSeq(text, ".") {
		if at := strings.IndexAny(word, OneWord+AnyWords); at >= 0 && len(word) > 1 {
			return nil, offset + at
		}
		if word != AnyWords || previous != AnyWords {
			pattern = append(pattern, word)
		}
		offset += len(word) + 1
		previous = word
	}
	if len(pattern) == 1 && pattern[0] == AnyWords {
		return nil, -1
	}
	return pattern, -1
}

// String is the text that Parse reads as the pattern.
func (p Pattern) String() string { return strings.Join(p.spelled(), ".") }

// spelled gives the nil Pattern its one word.
func (p Pattern) spelled() Pattern {
	if p == nil {
		return Pattern{AnyWords}
	}
	return p
}

// Words is what is left of a topic. It differs from the bytes alone after a final dot, where an empty word remains.
type Words struct {
	rest []byte
	// More says that a word is left.
	More bool
}

// WordsOf is all the words of a topic.
func WordsOf(topic []byte) Words { return Words{rest: topic, More: len(topic) > 0} }

// Cut takes the first word off.
func (w Words) Cut() (first []byte, others Words) {
	dot := bytes.IndexByte(w.rest, '.')
	if dot < 0 {
		return w.rest, Words{}
	}
	return w.rest[:dot], Words{rest: w.rest[dot+1:], More: true}
}

// Match reports whether a topic fits the pattern. It backtracks only to the latest #, which can take whatever an earlier
// one could have. The work is thus bounded by the product of the two counts of words.
func (p Pattern) Match(topic []byte) bool {
	if p == nil {
		return true
	}
	at, left := 0, WordsOf(topic)
	retryAt, retryLeft := -1, Words{}
	for left.More {
		word, others := left.Cut()
		switch {
		case at < len(p) && p[at] == AnyWords:
			at++
			if at == len(p) {
				return true
			}
			retryAt, retryLeft = at, others
		case at < len(p) && (p[at] == OneWord || p[at] == string(word)):
			at++
			left = others
		case retryAt >= 0:
			at, left = retryAt, retryLeft
			_, retryLeft = left.Cut()
		default:
			return false
		}
	}
	return at == len(p) || at == len(p)-1 && p[at] == AnyWords
}
