package filter

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/ramify-mq/ramify/internal/topic"
	"github.com/ramify-mq/ramify/internal/wire"
)

type precedence uint8

const (
	precedenceOr precedence = iota + 1
	precedenceAnd
	precedenceEquality
	precedenceOrder
	precedenceSum
	precedenceProduct
	precedenceOperand
)

type infix struct {
	op         operator
	precedence precedence
}

var infixes = map[string]infix{
	"||": {opOr, precedenceOr}, "or": {opOr, precedenceOr},
	"&&": {opAnd, precedenceAnd}, "and": {opAnd, precedenceAnd},
	"==": {opEqual, precedenceEquality}, "!=": {opNotEqual, precedenceEquality},
	"<": {opLess, precedenceOrder}, "<=": {opLessOrEqual, precedenceOrder},
	">": {opGreater, precedenceOrder}, ">=": {opGreaterOrEqual, precedenceOrder},
	"in": {opIn, precedenceOrder}, "like": {opLike, precedenceOrder}, "matches": {opMatches, precedenceOrder},
	"+": {opAdd, precedenceSum}, "-": {opSubtract, precedenceSum},
	"*": {opMultiply, precedenceProduct}, "/": {opDivide, precedenceProduct}, "%": {opRemainder, precedenceProduct},
}

// parser keeps its first error. After one it is at the end of its tokens, and the nodes that it returns mean nothing.
type parser struct {
	source
	tokens []token
	at     int // never passes the last token, which is tokenEnd
	depth  int
	err    error
}

// parseExpression returns nil for a blank text.
func parseExpression(text string) (*expr, error) {
	s := source{title: "filter", text: text}
	if err := s.checkSize(maxExpressionBytes); err != nil {
		return nil, err
	}
	tokens, err := tokenize(s)
	if err != nil || tokens[0].kind == tokenEnd {
		return nil, err
	}
	p := parser{source: s, tokens: tokens}
	root := p.chain(precedenceOr)
	if p.peek().kind != tokenEnd {
		p.expected("an operator", p.operatorHint())
	}
	return root, p.err
}

func (p *parser) fail(offset int, cause, hint string) {
	if p.err == nil {
		p.err = p.errorAt(offset, cause, hint)
	}
	p.at = len(p.tokens) - 1
}

func (p *parser) peek() token { return p.tokens[p.at] }

func (p *parser) accept(text string) bool {
	if p.peek().text != text {
		return false
	}
	p.at++
	return true
}

// chain reads operands joined by the operators of one precedence.
func (p *parser) chain(level precedence) *expr {
	start := p.peek().offset
	if level == precedenceOperand {
		return p.placed(p.operand(), start)
	}
	left := p.chain(level + 1)
	for links := 0; infixes[p.peek().text].precedence == level; links++ {
		next := p.peek()
		p.at++
		if links > 0 && (level == precedenceEquality || level == precedenceOrder) {
			p.fail(next.offset, "comparisons do not chain", "join them with &&, as in a < b && b < c")
		}
		left = p.placed(p.rightSide(left, infixes[next.text]), start)
	}
	return left
}

// placed notes where a node that has just been read is in the text. One that was in parentheses has its place already.
func (p *parser) placed(e *expr, start int) *expr {
	if e.end == 0 {
		last := p.tokens[p.at-1]
		e.start, e.end = start, last.offset+len(last.text)
	}
	return e
}

func (p *parser) rightSide(left *expr, operator infix) *expr {
	switch operator.op {
	case opIn:
		return &expr{op: opIn, left: left, list: p.list()}
	case opLike:
		if p.peek().kind != tokenString {
			p.expected("a pattern in quotes", `write name like "a*"`)
		}
		return &expr{op: opLike, left: left, glob: compileGlob(string(p.literal().Bytes))}
	case opMatches:
		return p.matches(left)
	}
	right := p.chain(operator.precedence + 1)
	if operator.op == opAnd || operator.op == opOr {
		return &expr{op: operator.op, terms: append(left.termsOf(operator.op), right.termsOf(operator.op)...)}
	}
	return &expr{op: operator.op, left: left, right: right}
}

// matches reads the pattern that follows that word.
func (p *parser) matches(left *expr) *expr {
	const hint = `write $topic matches "orders.*.paid" or $topic matches "orders.#"`
	if left.op != opTopic {
		p.fail(left.start, "matches works only on $topic", hint+", or use like")
	}
	literal := p.peek()
	if literal.kind != tokenString || literal.content == "" {
		p.expected("a topic pattern in quotes", hint)
	}
	pattern, misplaced := topic.Parse(string(p.literal().Bytes))
	if misplaced >= 0 {
		p.fail(literal.offset, "* and # must be whole words between dots", hint)
	}
	return &expr{op: opMatches, left: left, pattern: pattern}
}

func (p *parser) operand() *expr {
	if value := p.literal(); value.Kind != kindUnknown {
		return &expr{op: opLiteral, literal: value}
	}
	switch first := p.peek(); {
	case first.text == "(", first.text == "!", first.text == "~", first.text == "-":
		return p.nested()
	case first.text == "exists" && p.tokens[p.at+1].text == "(":
		const hint = "write exists(name), with an unusual name in backticks"
		p.at += 2
		field := p.field("a property's name", hint)
		if !p.accept(")") {
			p.expected(")", hint)
		}
		return &expr{op: opExists, left: field}
	}
	return p.field("a value", "write a property's name, a number, or a string in quotes")
}

// nested reads parentheses or a prefix operator, which are all that adds depth.
func (p *parser) nested() *expr {
	opener := p.peek()
	p.at++
	if p.depth == maxDepth {
		p.fail(opener.offset, fmt.Sprintf("it is nested too deeply: the limit is %d deep", maxDepth), "use fewer parentheses and prefix operators")
	}
	p.depth++
	defer func() { p.depth-- }()
	switch opener.text {
	case "-":
		return &expr{op: opNegate, left: p.chain(precedenceOperand)}
	case "!", "~":
		return &expr{op: opNot, left: p.chain(precedenceOperand)}
	}
	inner := p.chain(precedenceOr)
	switch {
	case p.accept(")"):
	case p.peek().kind == tokenEnd:
		p.fail(opener.offset, "unclosed parenthesis", "end it with )")
	default:
		p.expected("an operator or )", p.operatorHint())
	}
	return inner
}

// field reads a property's name, $topic or $key. If there is none, it says what was expected.
func (p *parser) field(what, hint string) *expr {
	switch t := p.peek(); {
	case p.accept("$topic"):
		return &expr{op: opTopic}
	case p.accept("$key"):
		return &expr{op: opKey}
	case t.kind == tokenQuotedName, t.kind == tokenWord && t.text != "true" && t.text != "false":
		p.at++
		return &expr{op: opProperty, name: t.content}
	}
	p.expected(what, hint)
	return &expr{}
}

// literal reads a literal, or returns the unknown value. A minus sign belongs to the number after it, because the
// least integer has no positive twin.
func (p *parser) literal() wire.Value {
	switch t := p.peek(); {
	case p.accept("true"), p.accept("false"):
		return wire.Value{Kind: wire.KindBool, Bool: t.text == "true"}
	case t.kind == tokenString:
		p.at++
		return wire.Value{Kind: wire.KindString, Bytes: []byte(t.content)}
	case t.kind == tokenNumber:
		p.at++
		return p.number(t.text, t.offset)
	case t.text == "-" && p.tokens[p.at+1].kind == tokenNumber:
		p.at += 2
		return p.number("-"+p.tokens[p.at-1].text, t.offset)
	}
	return wire.Value{}
}

func (p *parser) number(text string, offset int) wire.Value {
	if strings.ContainsAny(text, ".eE") {
		number, err := strconv.ParseFloat(text, 64)
		if err != nil {
			p.fail(offset, quote(text)+" is out of range", "a float lies within about ±1.8e308")
		}
		return floatValue(number)
	}
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		p.fail(offset, quote(text)+" is out of range", "an integer has 64 bits, so add .0 for a float")
	}
	return intValue(number)
}

func (p *parser) list() valueList {
	const hint = `write name in [1, 2] or name in ["a", "b"]`
	if !p.accept("[") {
		p.expected("a list in square brackets", hint)
	}
	var values []wire.Value
	for p.err == nil && !p.accept("]") {
		if len(values) > 0 && !p.accept(",") {
			p.expected("a comma or ]", hint)
		}
		switch value := p.literal(); {
		case value.Kind != kindUnknown:
			values = append(values, value)
		case p.peek().text == "null":
			p.fail(p.peek().offset, "a list cannot have null", "write name == null || name in [1, 2]")
		default:
			p.expected("a number, a string, true or false", hint)
		}
	}
	return newValueList(values)
}

// expected refuses the next token.
func (p *parser) expected(what, hint string) {
	t := p.peek()
	found := quote(t.text)
	switch t.kind {
	case tokenEnd:
		found = "the end"
	case tokenString:
		found = "the string " + quote(t.content)
	}
	p.fail(t.offset, "expected "+what+", found "+found, hint)
}

// operatorHint guesses what was meant when an operand is followed by something that is no operator.
func (p *parser) operatorHint() string {
	previous, next := strings.ToLower(p.tokens[p.at-1].text), strings.ToLower(p.peek().text)
	_, isOperator := infixes[next]
	switch {
	case previous == "not", next == "not", next == "!":
		return "negate with ! and parentheses, as in !(x in [1, 2])"
	case isOperator:
		return "write " + next + " in lower case"
	case next == "is":
		return "write name == null or name != null"
	case next == "between":
		return "write x >= 1 && x <= 9"
	case next == "(":
		return "the only function is exists(name)"
	case next == ")":
		return "remove it, or add the ( that it closes"
	case p.tokens[p.at-1].kind == tokenWord && (p.peek().kind == tokenWord || p.peek().kind == tokenNumber):
		return "put a name with a space in backticks, as in `Major Genre`, put text in quotes, and join conditions with && or ||"
	}
	return "compare with ==, join conditions with && or ||, and put text in quotes"
}
