package filter

import (
	"strings"

	"github.com/ramify-mq/ramify/internal/topic"
)

// parseTopicPattern returns nil for a pattern that accepts every message.
func parseTopicPattern(text string) (topic.Pattern, error) {
	s := source{title: "topic pattern", text: text}
	if err := s.checkSize(topic.MaxBytes); err != nil {
		return nil, err
	}
	pattern, misplaced := topic.Parse(text)
	if misplaced >= 0 {
		return nil, s.errorAt(misplaced, text[misplaced:misplaced+1]+" must be a whole word between dots",
			`write orders.* or orders.#, or match part of a word with the filter $topic like "ord*"`)
	}
	return pattern, nil
}

// matchedPatterns returns the patterns of a use of matches, or of a chain of || that has nothing else. Otherwise it returns nil.
func (e *expr) matchedPatterns() (patterns topic.Union) {
	for _, term := range e.termsOf(opOr) {
		if term.op != opMatches {
			return nil
		}
		patterns = append(patterns, term.pattern)
	}
	return patterns
}

// topicBound returns patterns of which one must match the topic for e to be true. They may match other topics too.
func (e *expr) topicBound() (bound topic.Union) {
	switch e.op {
	case opMatches:
		return topic.Union{e.pattern}
	case opOr:
		for _, term := range e.terms {
			bound = append(bound, term.topicBound()...)
		}
		return bound
	}
	for _, f := range e.requires() {
		switch words := strings.Split(f.text, "."); f.kind {
		case factTopic:
			bound = append(bound, words)
		case factTopicPrefix:
			bound = append(bound, append(words[:len(words)-1], topic.OneWord, topic.AnyWords))
		default:
			return topic.Union{nil}
		}
	}
	if bound == nil {
		return topic.Union{nil}
	}
	return bound
}
