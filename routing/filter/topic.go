package filter

import (
	"bytes"
	"strings"

	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	oneWord  = "*"
	anyWords = "#"
)

// topicPattern is the words of a pattern. No # follows another.
type topicPattern []string

// parseTopicPattern returns nil for a pattern that accepts every message.
func parseTopicPattern(text string) (topicPattern, error) {
	s := source{title: "topic pattern", text: text}
	if err := s.checkSize(wire.MaxTopicBytes); err != nil || text == "" {
		return nil, err
	}
	var pattern topicPattern
	offset, previous := 0, ""
	for word := range strings.SplitSeq(text, ".") {
		if at := strings.IndexAny(word, oneWord+anyWords); at >= 0 && len(word) > 1 {
			return nil, s.errorAt(offset+at, word[at:at+1]+" must be a whole word between dots",
				`write orders.* or orders.#, or match part of a word with the filter $topic like "ord*"`)
		}
		if word != anyWords || previous != anyWords {
			pattern = append(pattern, word)
		}
		offset += len(word) + 1
		previous = word
	}
	if len(pattern) == 1 && pattern[0] == anyWords {
		return nil, nil
	}
	return pattern, nil
}

// words is what is left of a topic. It differs from the bytes alone after a final dot, where an empty word remains.
type words struct {
	rest []byte
	more bool
}

func wordsOf(topic []byte) words { return words{rest: topic, more: len(topic) > 0} }

func (w words) cut() (first []byte, others words) {
	dot := bytes.IndexByte(w.rest, '.')
	if dot < 0 {
		return w.rest, words{}
	}
	return w.rest[:dot], words{rest: w.rest[dot+1:], more: true}
}

// match reports whether a topic fits the pattern. It backtracks only to the latest #, which can take whatever an earlier
// one could have. The work is thus bounded by the product of the two counts of words.
func (p topicPattern) match(topic []byte) bool {
	at, left := 0, wordsOf(topic)
	retryAt, retryLeft := -1, words{}
	for left.more {
		word, others := left.cut()
		switch {
		case at < len(p) && p[at] == anyWords:
			at++
			if at == len(p) {
				return true
			}
			retryAt, retryLeft = at, others
		case at < len(p) && (p[at] == oneWord || p[at] == string(word)):
			at++
			left = others
		case retryAt >= 0:
			at, left = retryAt, retryLeft
			_, retryLeft = left.cut()
		default:
			return false
		}
	}
	return at == len(p) || at == len(p)-1 && p[at] == anyWords
}
