package filter

import (
	"regexp"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/internal/wire"
)

// borrowedWords are how other languages spell null, true and false. After == or != they would be read as the names of
// properties that no message has.
var borrowedWords = map[string]string{
	"NULL": "null", "Null": "null", "None": "null", "nil": "null", "undefined": "null",
	"TRUE": "true", "True": "true", "FALSE": "false", "False": "false",
}

var bareDate = regexp.MustCompile(`^\d{4}(-\d\d-|/\d\d/)\d\d$`)

// Resolve checks an expression that a user has written, and returns it in the form in which an app's filter is stored.
// It refuses what parses but cannot be what was meant, and writes each comparison with null as a call of exists.
//
// The stored form has no null: there that word is a property's name. So a stored filter means the same to every release.
func Resolve(expression string) (string, error) {
	resolved, _, err := resolve(expression)
	return resolved, err
}

// ResolveForApp is Resolve for the filter of an app. It also refuses matches, since a node of an earlier release may
// become the app's primary, and could not read that.
func ResolveForApp(expression string) (string, error) {
	resolved, _, err := resolve(expression)
	if err != nil {
		return "", err
	}
	written, _ := parseExpression(expression) // It has just been resolved.
	if use := written.first(opMatches); use != nil {
		return "", source{title: "filter", text: expression}.errorAt(use.start, "an app's filter cannot use matches",
			`write $topic like "orders.*", or give the app's consumers a topic pattern`)
	}
	return resolved, nil
}

func resolve(expression string) (string, *expr, error) {
	root, err := parseExpression(expression)
	if err != nil || root == nil {
		return expression, nil, err
	}
	r := resolver{source: source{title: "filter", text: expression}}
	if err := r.checkNotText(root); err != nil {
		return "", nil, err
	}
	if r.copied == 0 {
		return expression, root, nil
	}
	resolved := r.written.String() + expression[r.copied:]
	root, err = parseExpression(resolved)
	return resolved, root, err
}

// resolver walks an expression from left to right. written has the resolved form of the text before the offset copied.
type resolver struct {
	source
	written strings.Builder
	copied  int
}

func (r *resolver) check(e *expr) error {
	switch e.op {
	case opLiteral, opTopic, opKey, opExists, opMatches:
		return nil
	case opProperty:
		if r.isNull(e) {
			return r.errorAt(e.start, "null is no value", "write name == null or name != null, or `null` for a property of that name")
		}
		return nil
	case opAnd, opOr:
		return r.checkNotText(e.terms...)
	case opNot, opNegate:
		return r.checkNotText(e.left)
	case opAdd, opSubtract, opMultiply, opDivide, opRemainder:
		if text := r.textOf(e); bareDate.MatchString(text) {
			return r.errorAt(e.start, text+" is arithmetic, which gives a number", "put a date in quotes")
		}
		return r.checkNotText(e.left, e.right)
	case opIn, opLike:
		if e.left.op == opSubtract && (e.op == opLike || strings.ContainsAny(r.text[e.left.end:e.end], `"'`)) {
			return r.subtractionIsNoName(e.left)
		}
		return r.checkNotText(e.left)
	}
	return r.checkComparison(e)
}

// checkNotText checks operands that must be numbers or conditions.
func (r *resolver) checkNotText(operands ...*expr) error {
	for _, operand := range operands {
		if operand.isText() {
			return r.textIsNoName(operand)
		}
		if err := r.check(operand); err != nil {
			return err
		}
	}
	return nil
}

func (r *resolver) checkComparison(e *expr) error {
	isEquality := e.op == opEqual || e.op == opNotEqual
	for _, sides := range [][2]*expr{{e.left, e.right}, {e.right, e.left}} {
		switch this, other := sides[0], sides[1]; {
		case this.isText() && (other.op == opLiteral || r.isNull(other)):
			return r.textIsNoName(this)
		case this.op == opSubtract && (other.isText() || r.isNull(other)):
			return r.subtractionIsNoName(this)
		case isEquality && this.isField() && !r.isNull(this) && r.isNull(other):
			r.writeAsExists(e, this)
			return nil
		}
	}
	word := r.textOf(e.right)
	if meant := borrowedWords[word]; meant != "" && isEquality {
		return r.errorAt(e.right.start, word+" is not a word of this language", "write "+meant+", or `"+word+"` for a property of that name")
	}
	if err := r.check(e.left); err != nil {
		return err
	}
	return r.check(e.right)
}

func (r *resolver) writeAsExists(comparison, field *expr) {
	before := r.text[r.copied:comparison.start]
	r.written.WriteString(before)
	if before != "" && isNamePart(before[len(before)-1]) {
		r.written.WriteString(" ")
	}
	if comparison.op == opEqual {
		r.written.WriteString("!")
	}
	r.written.WriteString("exists(" + r.textOf(field) + ")")
	r.copied = comparison.end
}

func (r *resolver) textIsNoName(e *expr) error {
	return r.errorAt(e.start, quote(string(e.literal.Bytes))+" is a string, so this would be the same for every message",
		"put a property's name in backticks, as in `Major Genre` == \"Drama\"")
}

func (r *resolver) subtractionIsNoName(e *expr) error {
	return r.errorAt(e.start, quote(r.textOf(e))+" is a subtraction, which gives a number",
		"put a name with a hyphen in backticks, as in `content-type`")
}

func (r *resolver) textOf(e *expr) string { return r.text[e.start:e.end] }
func (r *resolver) isNull(e *expr) bool   { return r.textOf(e) == "null" }

func (e *expr) isText() bool  { return e.op == opLiteral && e.literal.Kind == wire.KindString }
func (e *expr) isField() bool { return slices.Contains([]operator{opProperty, opTopic, opKey}, e.op) }
