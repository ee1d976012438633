package filter

import (
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/topic"
)

// Confine rewrites a reader's topic pattern and expression, so that they match only what the granted topics match too.
// Every entrance does this, and so the hops above filter for a token as they do for any reader, without knowing of it.
//
// What is already within the grants comes back as it is. A request that no granted topic can match is refused with CodeForbidden.
func Confine(granted topic.Set, queue, pattern, expression string) (newPattern, newExpression string, err error) {
	if granted.IsAll() {
		return pattern, expression, nil
	}
	// An expression that compiles alone has balanced parentheses and closed strings, so it cannot reach out of those put around it.
	f, err := Compile(pattern, expression)
	if err != nil {
		return "", "", err
	}
	var conditions []string
	for _, union := range granted {
		bounds := f.topicBounds()
		covered := slices.ContainsFunc(bounds, union.Covers)
		for _, bound := range bounds {
			union = union.Overlapping(bound)
		}
		switch {
		case len(union) == 0:
			return "", "", model.Errorf(model.CodeForbidden, "the token may get none of the topics that were asked for: in %s a topic must match %.300s", queue, granted)
		case covered:
		case len(union) == 1 && f.pattern.Covers(union[0]):
			f.pattern, pattern = union[0], union[0].String()
		default:
			conditions = append(conditions, conditionOf(union))
		}
	}
	if len(conditions) > 0 {
		expression, err = conjoin(queue, expression, conditions...)
	}
	return pattern, expression, err
}

// ConfineExpression is Confine for a reader that can have only an expression.
func ConfineExpression(granted topic.Set, queue, expression string) (string, error) {
	pattern, expression, err := Confine(granted, queue, "", expression)
	if pattern == "" {
		return expression, err
	}
	words, _ := topic.Parse(pattern)
	return conjoin(queue, expression, conditionOf(topic.Union{words}))
}

// conjoin adds conditions to an expression that has been compiled alone.
func conjoin(queue, expression string, conditions ...string) (string, error) {
	if skip(expression, 0, isSpace) < len(expression) {
		conditions = slices.Insert(conditions, 0, expression)
	}
	expression = "(" + strings.Join(conditions, ") && (") + ")"
	if _, err := Compile("", expression); err != nil {
		return "", model.Errorf(model.CodeBadFilter, "the filter and the token's topics for %s together pass the limits of a filter, which are %d KiB and a depth of %d: "+
			"use a simpler filter, or a topic pattern that one grant covers", queue, maxExpressionBytes>>10, maxDepth)
	}
	return expression, nil
}

// topicBounds returns some unions, each of which has the topic of every message that f matches.
func (f *Filter) topicBounds() []topic.Union {
	bounds := []topic.Union{{f.pattern}}
	if f.expression != nil {
		for _, term := range f.expression.termsOf(opAnd) {
			bounds = append(bounds, term.topicBound())
		}
	}
	return bounds
}

var stringEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func conditionOf(union topic.Union) string {
	terms := make([]string, len(union))
	for i, pattern := range union {
		terms[i] = `$topic matches "` + stringEscaper.Replace(pattern.String()) + `"`
	}
	return strings.Join(terms, " || ")
}
