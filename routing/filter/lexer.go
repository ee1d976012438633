package filter

import (
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"
)

type tokenKind uint8

const (
	tokenEnd tokenKind = iota
	// tokenWord is a bare name. Only its place tells the parser whether it is an operator or a property.
	tokenWord
	tokenQuotedName
	tokenField
	tokenNumber
	tokenString
	tokenSymbol
)

type token struct {
	kind   tokenKind
	offset int
	// text is as written, quotes included, so a string or a quoted name never equals an operator.
	text string
	// content is a name or a string without its quotes and escapes.
	content string
}

// symbols are in the order in which they are tried. One with a hint is a habit from another language.
var symbols = []struct{ text, hint string }{
	{"===", "use == to compare"}, {"!==", "use != for not equal"}, {"<>", "use != for not equal"},
	{"=>", "use >="}, {"=<", "use <="}, {"=~", `use like, as in name like "a*"`},
	{text: "=="}, {text: "!="}, {text: "<="}, {text: ">="}, {text: "&&"}, {text: "||"},
	{"=", "use == to compare"}, {"&", "use && for and"}, {"|", "use || for or"},
	{text: "<"}, {text: ">"}, {text: "!"}, {text: "~"},
	{text: "+"}, {text: "-"}, {text: "*"}, {text: "/"}, {text: "%"},
	{text: "("}, {text: ")"}, {text: "["}, {text: "]"}, {text: ","},
}

// tokenize returns the tokens of s, the last of which is tokenEnd.
func tokenize(s source) ([]token, error) {
	var tokens []token
	for offset := skip(s.text, 0, isSpace); offset < len(s.text); {
		t, err := scanToken(s, offset)
		if err != nil {
			return nil, err
		}
		tokens = append(tokens, t)
		offset = skip(s.text, offset+len(t.text), isSpace)
	}
	return append(tokens, token{kind: tokenEnd, offset: len(s.text)}), nil
}

func scanToken(s source, start int) (token, error) {
	rest := s.text[start:]
	switch first := rest[0]; {
	case isLetter(first):
		word := rest[:skip(rest, 0, isNamePart)]
		return token{kind: tokenWord, offset: start, text: word, content: word}, nil
	case isDigit(first), first == '.' && len(rest) > 1 && isDigit(rest[1]):
		return scanNumber(s, start)
	case first == '"', first == '\'':
		return scanString(s, start)
	case first == '`':
		return scanQuotedName(s, start)
	case first == '$':
		field := rest[:skip(rest, 1, isNamePart)]
		if field != "$topic" && field != "$key" {
			return token{}, s.errorAt(start, "there is no field "+quote(field), "use $topic, $key, or a property's name without $")
		}
		return token{kind: tokenField, offset: start, text: field}, nil
	}
	for _, symbol := range symbols {
		if !strings.HasPrefix(rest, symbol.text) {
			continue
		}
		if symbol.hint != "" {
			return token{}, s.errorAt(start, quote(symbol.text)+" is not an operator", symbol.hint)
		}
		return token{kind: tokenSymbol, offset: start, text: symbol.text}, nil
	}
	character, size := utf8.DecodeRuneInString(rest)
	hint := "put text in quotes, and an unusual property name in backticks"
	if strings.ContainsRune("“”‘’", character) {
		hint = `use straight quotes, " or '`
	}
	return token{}, s.errorAt(start, "unexpected character "+quote(rest[:size]), hint)
}

var numberSyntax = regexp.MustCompile(`^\d*(\.\d*)?([eE][+-]?\d+)?`)

func scanNumber(s source, start int) (token, error) {
	text := s.text
	end := start + len(numberSyntax.FindString(text[start:]))
	if after := skip(text, end, isNamePart); after > end {
		return token{}, s.errorAt(start, quote(text[start:after])+" is not a number",
			"write numbers as 12, 1.5 or 2e3, text in quotes, and a name that starts with a digit in backticks")
	}
	return token{kind: tokenNumber, offset: start, text: text[start:end]}, nil
}

func scanString(s source, start int) (token, error) {
	closer := s.text[start]
	var content []byte
	for at := start + 1; at < len(s.text); {
		switch c := s.text[at]; c {
		case closer:
			return token{kind: tokenString, offset: start, text: s.text[start : at+1], content: string(content)}, nil
		case '\\':
			meaning, size := unescape(s.text[at:])
			content = append(content, meaning...)
			at += size
		default:
			content = append(content, c)
			at++
		}
	}
	return token{}, s.errorAt(start, "unclosed string", "end it with "+string(closer))
}

// unescape reads the escape that starts text. A backslash that starts none stands for itself: BlazingMQ allows one
// before any character, and a glob needs its own.
func unescape(text string) (meaning string, size int) {
	if len(text) < 2 {
		return `\`, 1
	}
	switch text[1] {
	case '\\', '"', '\'':
		return text[1:2], 2
	case 'n', 'r', 't', 'x', 'u':
		character, isUnicode, rest, err := strconv.UnquoteChar(text, 0)
		switch {
		case err != nil:
		case isUnicode:
			return string(character), len(text) - len(rest)
		default:
			return string([]byte{byte(character)}), len(text) - len(rest)
		}
	}
	return `\`, 1
}

func scanQuotedName(s source, start int) (token, error) {
	for at := start + 1; at < len(s.text); at++ {
		switch {
		case s.text[at] != '`':
		case strings.HasPrefix(s.text[at:], "``"):
			at++
		case at == start+1:
			return token{}, s.errorAt(start, "empty name", "put a property's name between the backticks")
		default:
			name := strings.ReplaceAll(s.text[start+1:at], "``", "`")
			return token{kind: tokenQuotedName, offset: start, text: s.text[start : at+1], content: name}, nil
		}
	}
	return token{}, s.errorAt(start, "unclosed name", "end it with a backtick")
}

// skip returns the offset of the first byte, from offset on, that does not belong.
func skip(text string, offset int, belongs func(byte) bool) int {
	for offset < len(text) && belongs(text[offset]) {
		offset++
	}
	return offset
}

func isSpace(c byte) bool    { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }
func isLetter(c byte) bool   { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool    { return '0' <= c && c <= '9' }
func isNamePart(c byte) bool { return isLetter(c) || isDigit(c) || c == '_' || c == '.' }
