package filter

import (
	"fmt"
	"strconv"
	"strings"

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
	"in": {opIn, precedenceOrder}, "like": {opLike, precedenceOrder},
	"+": {opAdd, precedenceSum}, "-": {opSubtract, precedenceSum},
	"*": {opMultiply, precedenceProduct}, "/": {opDivide, precedenceProduct}, "%": {opRemainder, precedenceProduct},
}

type parser struct {
	source
	tokens []token
	at     int // never passes the last token, which is tokenEnd
	depth  int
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
	root, err := p.chain(precedenceOr)
	if err != nil {
		return nil, err
	}
	if p.peek().kind != tokenEnd {
		return nil, p.expected("an operator", p.operatorHint())
	}
	return root, nil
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
func (p *parser) chain(level precedence) (*expr, error) {
	if level > precedenceProduct {
		return p.operand()
	}
	start := p.peek().offset
	left, err := p.chain(level + 1)
	for links := 0; err == nil; links++ {
		next := infixes[p.peek().text]
		if next.precedence != level {
			return left, nil
		}
		if links > 0 && (level == precedenceEquality || level == precedenceOrder) {
			return nil, p.errorAt(p.peek().offset, "comparisons do not chain", "join them with &&, as in a < b && b < c")
		}
		p.at++
		left, err = p.rightSide(left, next)
		p.place(left, start)
	}
	return nil, err
}

// place notes where a node that has just been read is in the text. One that was in parentheses has its place already.
func (p *parser) place(e *expr, start int) {
	if e != nil && e.end == 0 && p.at > 0 {
		last := p.tokens[p.at-1]
		e.start, e.end = start, last.offset+len(last.text)
	}
}

func (p *parser) rightSide(left *expr, operator infix) (*expr, error) {
	switch operator.op {
	case opIn:
		list, err := p.list()
		return &expr{op: opIn, left: left, list: list}, err
	case opLike:
		pattern := p.peek()
		if pattern.kind != tokenString {
			return nil, p.expected("a pattern in quotes", `write name like "a*"`)
		}
		p.at++
		return &expr{op: opLike, left: left, glob: compileGlob(pattern.content)}, nil
	}
	right, err := p.chain(operator.precedence + 1)
	if err != nil {
		return nil, err
	}
	if operator.op == opAnd || operator.op == opOr {
		return &expr{op: operator.op, terms: append(left.termsOf(operator.op), right.termsOf(operator.op)...)}, nil
	}
	return &expr{op: operator.op, left: left, right: right}, nil
}

func (p *parser) operand() (*expr, error) {
	start := p.peek().offset
	e, err := p.unplacedOperand()
	p.place(e, start)
	return e, err
}

func (p *parser) unplacedOperand() (*expr, error) {
	if value, err := p.literal(); err != nil || value.Kind != kindUnknown {
		return &expr{op: opLiteral, literal: value}, err
	}
	switch first := p.peek(); {
	case first.text == "(", first.text == "!", first.text == "~", first.text == "-":
		return p.nested()
	case first.text == "exists" && p.tokens[p.at+1].text == "(":
		p.at += 2
		return p.exists()
	}
	if field := p.field(); field != nil {
		return field, nil
	}
	return nil, p.expected("a value", "write a property's name, a number, or a string in quotes")
}

// nested reads parentheses or a prefix operator, which are all that adds depth.
func (p *parser) nested() (*expr, error) {
	opener := p.peek()
	if p.depth == maxDepth {
		return nil, p.errorAt(opener.offset, fmt.Sprintf("it is nested too deeply: the limit is %d deep", maxDepth),
			"use fewer parentheses and prefix operators")
	}
	p.at++
	p.depth++
	defer func() { p.depth-- }()
	if opener.text != "(" {
		op := opNot
		if opener.text == "-" {
			op = opNegate
		}
		inner, err := p.operand()
		return &expr{op: op, left: inner}, err
	}
	inner, err := p.chain(precedenceOr)
	switch {
	case err != nil || p.accept(")"):
		return inner, err
	case p.peek().kind == tokenEnd:
		return nil, p.errorAt(opener.offset, "unclosed parenthesis", "end it with )")
	}
	return nil, p.expected("an operator or )", p.operatorHint())
}

func (p *parser) exists() (*expr, error) {
	const hint = "write exists(name), with an unusual name in backticks"
	field := p.field()
	if field == nil {
		return nil, p.expected("a property's name", hint)
	}
	if !p.accept(")") {
		return nil, p.expected(")", hint)
	}
	return &expr{op: opExists, left: field}, nil
}

// field reads a property's name, $topic or $key, or returns nil.
func (p *parser) field() *expr {
	switch t := p.peek(); {
	case p.accept("$topic"):
		return &expr{op: opTopic}
	case p.accept("$key"):
		return &expr{op: opKey}
	case t.kind == tokenQuotedName, t.kind == tokenWord && t.text != "true" && t.text != "false":
		p.at++
		return &expr{op: opProperty, name: t.content}
	}
	return nil
}

// literal reads a literal, or returns the unknown value. A minus sign belongs to the number after it, because the
// least integer has no positive twin.
func (p *parser) literal() (wire.Value, error) {
	switch t := p.peek(); {
	case p.accept("true"), p.accept("false"):
		return wire.Value{Kind: wire.KindBool, Bool: t.text == "true"}, nil
	case t.kind == tokenString:
		p.at++
		return wire.Value{Kind: wire.KindString, Bytes: []byte(t.content)}, nil
	case t.kind == tokenNumber:
		p.at++
		return p.number(t.text, t.offset)
	case t.text == "-" && p.tokens[p.at+1].kind == tokenNumber:
		p.at += 2
		return p.number("-"+p.tokens[p.at-1].text, t.offset)
	}
	return wire.Value{}, nil
}

func (p *parser) number(text string, offset int) (wire.Value, error) {
	if strings.ContainsAny(text, ".eE") {
		number, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return wire.Value{}, p.errorAt(offset, quote(text)+" is out of range", "a float lies within about ±1.8e308")
		}
		return floatValue(number), nil
	}
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return wire.Value{}, p.errorAt(offset, quote(text)+" is out of range", "an integer has 64 bits, so add .0 for a float")
	}
	return intValue(number), nil
}

func (p *parser) list() (*valueList, error) {
	const hint = `write name in [1, 2] or name in ["a", "b"]`
	if !p.accept("[") {
		return nil, p.expected("a list in square brackets", hint)
	}
	var values []wire.Value
	for !p.accept("]") {
		if len(values) > 0 && !p.accept(",") {
			return nil, p.expected("a comma or ]", hint)
		}
		value, err := p.literal()
		if err != nil {
			return nil, err
		}
		if value.Kind == kindUnknown && p.peek().text == "null" {
			return nil, p.errorAt(p.peek().offset, "a list cannot have null", "write name == null || name in [1, 2]")
		}
		if value.Kind == kindUnknown {
			return nil, p.expected("a number, a string, true or false", hint)
		}
		values = append(values, value)
	}
	return newValueList(values), nil
}
