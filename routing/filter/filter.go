// Package filter decides which messages a consumer wants, by topic pattern and by expression. It reads messages as
// they are encoded and allocates nothing for them. docs/filters.md describes the language.
//
// Start with [Compile], which leads to lexer.go, parser.go and resolve.go, and [Filter.Match], which leads to eval.go.
// An [Index] finds the matches among many filters without testing them all.
//
// It is a part of the broker and no API for other programs.
package filter

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/topic"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

const (
	maxExpressionBytes = 4 << 10
	// maxDepth counts the parentheses and prefix operators around an operand.
	maxDepth = 32
)

// Filter is a topic pattern and an expression, both of which must match. It never changes, so goroutines may share it.
type Filter struct {
	pattern    topic.Pattern // nil accepts every message
	expression *expr         // nil accepts every message
	cost       cost
}

// Compile makes a Filter of what a user has written. Either text may be empty.
// An error is a *model.Error with CodeBadFilter, worded for users.
func Compile(topicPattern, expression string) (*Filter, error) {
	return newFilter(topicPattern, expression, func(written string) (*expr, error) {
		_, root, err := resolve(written)
		return root, err
	})
}

// CompileResolved is Compile for an expression that [Resolve] has returned, or that is stored as an app's filter.
func CompileResolved(topicPattern, expression string) (*Filter, error) {
	return newFilter(topicPattern, expression, parseExpression)
}

func newFilter(topicPattern, expression string, parse func(string) (*expr, error)) (*Filter, error) {
	pattern, err := parseTopicPattern(topicPattern)
	if err != nil {
		return nil, err
	}
	root, err := parse(expression)
	if err != nil {
		return nil, err
	}
	f := &Filter{pattern: pattern, expression: root, cost: cost{fixed: nodeCost, words: len(pattern)}}
	f.cost.add(root)
	return f, nil
}

// Match reports whether the pattern matches m's topic and the expression is true of m.
func (f *Filter) Match(m *wire.Message) bool {
	return (f.pattern == nil || f.pattern.Match(m.Topic)) && (f.expression == nil || f.expression.test(m) == yes)
}

// MatchesAll reports whether no message needs to be looked at: there is no expression, and the pattern is empty or "#".
func (f *Filter) MatchesAll() bool {
	return f.pattern == nil && f.expression == nil
}

// source is a text that a user wrote, kept to say where it is wrong.
type source struct {
	title, text string
}

// column turns an offset in bytes into a position in characters, from 1.
func (s source) column(offset int) int {
	return utf8.RuneCountInString(s.text[:offset]) + 1
}

func (s source) errorAt(offset int, cause, hint string) error {
	return model.Errorf(model.CodeBadFilter, "bad %s at column %d: %s; %s", s.title, s.column(offset), cause, hint)
}

func (s source) checkSize(limit int) error {
	if len(s.text) <= limit {
		return nil
	}
	return model.Errorf(model.CodeBadFilter, "the %s is too long: it has %d bytes, and the limit is %d KiB",
		s.title, len(s.text), limit>>10)
}

// quote shortens a piece of a user's text and makes it safe to print.
func quote(text string) string {
	const shown = 40
	if utf8.RuneCountInString(text) > shown {
		return fmt.Sprintf("%.*q...", shown, text)
	}
	return fmt.Sprintf("%q", text)
}

// cost is the most work that a filter can take, as a function of a message's sizes.
type cost struct {
	fixed work.Units
	// lookUps counts the uses of properties, each of which may pass over all of them.
	lookUps int
	// searches counts the passes that globs may make over a text.
	searches int
	// words counts those of the topic patterns.
	words int
}

const (
	nodeCost = 10
	// Passing over a property takes about propertyCost, and one has minPropertyBytes at least.
	propertyCost     = 8
	minPropertyBytes = 4
	searchByteCost   = 2
)

func (c *cost) add(e *expr) {
	if e == nil {
		return
	}
	c.fixed += nodeCost
	switch e.op {
	case opProperty:
		c.lookUps++
	case opMatches:
		c.words += len(e.pattern)
	case opLike:
		longest := slices.MaxFunc(e.glob.pieces, func(a, b globPiece) int { return len(a.text) - len(b.text) })
		c.searches += 1 + len(longest.text)/wordBits
	}
	c.add(e.left)
	c.add(e.right)
	for _, term := range e.terms {
		c.add(term)
	}
}

func (c *cost) of(m *wire.Message) work.Units {
	properties := min(len(m.Props)/minPropertyBytes, wire.MaxProps)
	longestText := max(len(m.Props), len(m.Topic), len(m.Key))
	return c.fixed + work.Units(c.lookUps*properties*propertyCost+c.searches*longestText*searchByteCost+c.words*len(m.Topic))
}

// BeyondTopicAndKey returns a property that the filter looks at, if there is one.
func (f *Filter) BeyondTopicAndKey() (property string, found bool) {
	if use := f.expression.first(opProperty); use != nil {
		return use.name, true
	}
	return "", false
}

// first returns the leftmost node with an operator, or nil.
func (e *expr) first(op operator) *expr {
	if e == nil || e.op == op {
		return e
	}
	for _, operand := range append([]*expr{e.left, e.right}, e.terms...) {
		if found := operand.first(op); found != nil {
			return found
		}
	}
	return nil
}
