package filter

import "strings"

// expected refuses the next token.
func (p *parser) expected(what, hint string) error {
	t := p.peek()
	found := quote(t.text)
	switch t.kind {
	case tokenEnd:
		found = "the end"
	case tokenString:
		found = "the string " + quote(t.content)
	}
	return p.errorAt(t.offset, "expected "+what+", found "+found, hint)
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
