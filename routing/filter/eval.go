package filter

import (
	"github.com/ramify-mq/ramify/internal/topic"
	"github.com/ramify-mq/ramify/internal/wire"
)

type operator uint8

const (
	opLiteral operator = iota
	opProperty
	opTopic
	opKey

	opNegate
	opAdd
	opSubtract
	opMultiply
	opDivide
	opRemainder

	opExists
	opNot
	opAnd
	opOr
	opEqual
	opNotEqual
	opLess
	opLessOrEqual
	opGreater
	opGreaterOrEqual
	opIn
	opLike
	opMatches
)

// expr is a node of an expression. It is one struct because a call through an interface would move the caller's
// message to the heap.
type expr struct {
	op          operator
	left, right *expr         // an operator with one operand has only left
	terms       []*expr       // of opAnd and opOr; none has the same operator
	name        string        // of opProperty
	literal     wire.Value    // of opLiteral
	list        valueList     // of opIn
	glob        *glob         // of opLike
	pattern     topic.Pattern // of opMatches
	start, end  int           // its bytes in the text, without any parentheses around it
}

// termsOf returns e as the terms of a chain of op.
func (e *expr) termsOf(op operator) []*expr {
	if e.op == op {
		return e.terms
	}
	return []*expr{e}
}

// truth is the result of a condition, in three-valued logic. A comparison with a missing property is unknown.
type truth uint8

const (
	unknown truth = iota
	no
	yes
)

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

func (t truth) not() truth {
	if t == unknown {
		return unknown
	}
	return truthOf(t == no)
}

// test evaluates e as a condition.
func (e *expr) test(m *wire.Message) truth {
	switch e.op {
	case opAnd:
		return testUntil(no, e.terms, m)
	case opOr:
		return testUntil(yes, e.terms, m)
	case opNot:
		return e.left.test(m).not()
	case opExists:
		return truthOf(e.left.value(m).Kind != kindUnknown)
	case opEqual, opNotEqual, opLess, opLessOrEqual, opGreater, opGreaterOrEqual:
		return relate(e.op, e.left.value(m), e.right.value(m))
	case opIn:
		return e.list.contains(e.left.value(m))
	case opMatches:
		if len(m.Topic) > 0 {
			return truthOf(e.pattern.Match(m.Topic))
		}
	case opLike:
		if v := e.left.value(m); v.Kind == wire.KindString {
			return truthOf(e.glob.match(v.Bytes))
		}
	default:
		if v := e.value(m); v.Kind == wire.KindBool {
			return truthOf(v.Bool)
		}
	}
	return unknown
}

// testUntil evaluates a chain that one decisive term settles, whatever the others are.
func testUntil(decisive truth, terms []*expr, m *wire.Message) truth {
	result := decisive.not()
	for _, term := range terms {
		switch term.test(m) {
		case decisive:
			return decisive
		case unknown:
			result = unknown
		}
	}
	return result
}

// value evaluates e as an operand.
func (e *expr) value(m *wire.Message) wire.Value {
	switch e.op {
	case opLiteral:
		return e.literal
	case opProperty:
		v, _ := m.Props.Get(e.name)
		return v
	case opTopic:
		return fieldValue(m.Topic)
	case opKey:
		return fieldValue(m.Key)
	case opNegate:
		return calculate(opSubtract, intValue(0), e.left.value(m))
	case opAdd, opSubtract, opMultiply, opDivide, opRemainder:
		return calculate(e.op, e.left.value(m), e.right.value(m))
	}
	if result := e.test(m); result != unknown {
		return wire.Value{Kind: wire.KindBool, Bool: result == yes}
	}
	return wire.Value{}
}

func fieldValue(field []byte) wire.Value {
	if len(field) == 0 {
		return wire.Value{}
	}
	return wire.Value{Kind: wire.KindString, Bytes: field}
}
