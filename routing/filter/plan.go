package filter

import (
	"cmp"
	"math"
	"slices"

	"github.com/ramify-mq/ramify/internal/topic"
	"github.com/ramify-mq/ramify/internal/wire"
)

// maxPaths bounds what several lists in one filter may multiply to. The longest list is indexed whatever its length.
const maxPaths = 64

// maxIndexedWords bounds the steps that one pattern adds for each word of a topic. Its other words are filed as a #.
const maxIndexedWords = 16

type factKind uint8

const (
	factWord factKind = iota
	factOneWord
	factAnyWords
	factTopic
	factTopicPrefix
	factKey
	factProperty
	factKinds
)

// fact is something about a message that one lookup finds: its topic's next word, or the value of a field.
type fact struct {
	number    uint64
	kind      factKind
	valueKind wire.Kind // of a property
	name      string    // of a property
	text      string
}

// step is a list of facts, of which at least one holds for every message that a filter matches. It is never empty.
type step []fact

// plan returns the paths under which f is filed: each starts with the words of a pattern, and goes on with the same other steps.
// One of them is necessary for a match, and need not be sufficient.
func (f *Filter) plan() (paths [][]step) {
	var terms []*expr
	if f.expression != nil {
		terms = slices.Clone(f.expression.termsOf(opAnd))
	}
	// Only one pattern can be walked word by word, and the others are filed by how they start. The last use of matches is
	// the one to walk, since Confine puts there what tells one user from another.
	patterns := topic.Union{f.pattern}
	for i, term := range slices.Backward(terms) {
		if matched := term.matchedPatterns(); matched != nil {
			patterns = matched
			terms[i] = &expr{op: opMatches, pattern: f.pattern}
			break
		}
	}
	rest := stepsOf(terms, len(patterns))
	for _, pattern := range patterns {
		paths = append(paths, append(wordSteps(pattern), rest...))
	}
	return paths
}

func wordSteps(words topic.Pattern) (steps []step) {
	if len(words) > maxIndexedWords {
		words = append(words[:maxIndexedWords:maxIndexedWords], topic.AnyWords)
	}
	for _, word := range words {
		switch word {
		case topic.OneWord:
			steps = append(steps, step{{kind: factOneWord}})
		case topic.AnyWords:
			steps = append(steps, step{{kind: factAnyWords}})
		default:
			steps = append(steps, step{{kind: factWord, text: word}})
		}
	}
	return steps
}

// stepsOf returns the steps for the terms of a chain of &&, which will be stored once for each of so many paths.
func stepsOf(terms []*expr, paths int) (steps []step) {
	var lists []step
	for _, term := range terms {
		if facts := term.requires(); len(facts) == 1 && (paths == 1 || paths*len(steps) < maxPaths) {
			steps = append(steps, facts)
		} else if len(facts) > 1 {
			lists = append(lists, facts)
		}
	}
	// Lists come last, because each step after one is stored once for each of its items.
	slices.SortStableFunc(lists, func(a, b step) int { return cmp.Compare(len(b), len(a)) })
	for _, list := range lists {
		if paths == 1 || paths*len(list) <= maxPaths {
			steps = append(steps, list)
			paths *= len(list)
		}
	}
	return steps
}

// requires returns facts of which at least one must hold for e to be true, or nil if it knows of none.
func (e *expr) requires() step {
	switch e.op {
	case opEqual:
		if e.right.op == opLiteral {
			return e.left.equalsOneOf(e.right.literal)
		}
		if e.left.op == opLiteral {
			return e.right.equalsOneOf(e.left.literal)
		}
	case opIn:
		return e.left.equalsOneOf(e.list...)
	case opLike:
		prefix, whole := e.glob.prefix()
		if whole {
			return e.left.equalsOneOf(wire.Value{Kind: wire.KindString, Bytes: prefix})
		}
		if e.left.op == opTopic && len(prefix) > 0 {
			return step{{kind: factTopicPrefix, text: string(prefix)}}
		}
	case opMatches:
		return startOf(e.pattern)
	case opAnd:
		for _, term := range e.terms {
			if facts := term.requires(); facts != nil {
				return facts
			}
		}
	case opOr:
		var union step
		for _, term := range e.terms {
			facts := term.requires()
			if facts == nil {
				return nil
			}
			union = append(union, facts...)
		}
		return union
	}
	return nil
}

// startOf returns what the words before a pattern's first wildcard say of a topic, or nil if there are none.
func startOf(pattern topic.Pattern) step {
	plain := slices.IndexFunc(pattern, func(word string) bool { return word == topic.OneWord || word == topic.AnyWords })
	switch {
	case pattern == nil || plain == 0:
		return nil
	case plain < 0:
		return step{{kind: factTopic, text: pattern.String()}}
	}
	start := pattern[:plain].String()
	return step{{kind: factTopic, text: start}, {kind: factTopicPrefix, text: start + "."}}
}

func (e *expr) equalsOneOf(values ...wire.Value) step {
	var facts step
	for _, v := range values {
		switch e.op {
		case opTopic:
			facts = append(facts, fact{kind: factTopic, text: string(v.Bytes)})
		case opKey:
			facts = append(facts, fact{kind: factKey, text: string(v.Bytes)})
		case opProperty:
			kind, number := canonical(v)
			facts = append(facts, fact{kind: factProperty, name: e.name, valueKind: kind, number: number, text: string(v.Bytes)})
		}
	}
	return facts
}

// canonical gives equal values, such as 5 and 5.0, the same form. The bytes of a string are not a part of it.
func canonical(v wire.Value) (kind wire.Kind, number uint64) {
	switch v.Kind {
	case wire.KindBool:
		return v.Kind, uint64(truthOf(v.Bool))
	case wire.KindInt:
		return v.Kind, uint64(v.Int)
	case wire.KindFloat:
		if whole := int64(v.Float); compareIntToFloat(whole, v.Float) == 0 {
			return wire.KindInt, uint64(whole)
		}
		return v.Kind, math.Float64bits(v.Float)
	}
	return v.Kind, 0
}
