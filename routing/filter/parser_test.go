package filter

import (
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

var badExpressions = []struct {
	expression  string
	column      int
	cause, hint string
}{
	{"a = 1", 3, `"=" is not an operator`, "use =="},
	{"a === 1", 3, `"==="`, "use =="},
	{"a !== 1", 3, `"!=="`, "use !="},
	{"a <> 1", 3, `"<>"`, "use !="},
	{"a => 1", 3, `"=>"`, "use >="},
	{"a =< 1", 3, `"=<"`, "use <="},
	{"a =~ 'x'", 3, `"=~"`, "use like"},
	{"a & b", 3, `"&"`, "use &&"},
	{"a | b", 3, `"|"`, "use ||"},
	{`"日本" = a`, 6, `"="`, "use =="},
	{`a == "x`, 6, "unclosed string", `with "`},
	{`a == 'x\'`, 6, "unclosed string", "with '"},
	{`a == 'x\`, 6, "unclosed string", "with '"},
	{"a == “x”", 6, "unexpected character", "straight quotes"},
	{"_a > 1", 1, `unexpected character "_"`, "backticks"},
	{"a\xff", 2, `unexpected character "\xff"`, "backticks"},
	{"`a > 1", 1, "unclosed name", "backtick"},
	{"`` > 1", 1, "empty name", "between the backticks"},
	{"$body == 1", 1, `no field "$body"`, "$topic, $key"},
	{"a > 10s", 5, `"10s" is not a number`, "1.5"},
	{"a > 1.2.3", 5, `"1.2.3" is not a number`, "quotes"},
	{"a > 1e+", 5, `"1e" is not a number`, "2e3"},
	{"a > 9223372036854775808", 5, "out of range", "64 bits"},
	{"a in [-9223372036854775809]", 7, "out of range", "64 bits"},
	{"a > 1e999", 5, "out of range", "float"},
	{"a > " + strings.Repeat("9", 99), 5, `9"... is out of range`, "64 bits"},
	{"1 < a < 3", 7, "comparisons do not chain", "&&"},
	{"a == b != c", 8, "comparisons do not chain", "&&"},
	{"a in [1] like 'x'", 10, "comparisons do not chain", "&&"},
	{"a ==", 5, "expected a value, found the end", "name"},
	{"-", 2, "expected a value, found the end", "name"},
	{"a && && b", 6, `expected a value, found "&&"`, "name"},
	{"()", 2, `expected a value, found ")"`, "name"},
	{"a && (b || c", 6, "unclosed parenthesis", "with )"},
	{"(a b)", 4, `expected an operator or ), found "b"`, "&&"},
	{"a)", 2, `found ")"`, "remove it"},
	{"a 'or' b", 3, `found the string "or"`, "=="},
	{"a `or` b", 3, "expected an operator", "=="},
	{"a AND b", 3, `found "AND"`, "and in lower case"},
	{"not a", 5, `found "a"`, "negate with !"},
	{"a not in [1]", 3, `found "not"`, "negate with !"},
	{"a IS NULL", 3, `found "IS"`, "name == null"},
	{"a between 1 and 2", 3, `found "between"`, ">="},
	{"len(a) > 1", 4, `found "("`, "only function"},
	{"exists('a')", 8, "expected a property's name", "exists(name)"},
	{"exists(true)", 8, "expected a property's name", "exists(name)"},
	{"exists(a", 9, "expected )", "exists(name)"},
	{"a in (1, 2)", 6, "square brackets", "[1, 2]"},
	{"a in [1 2]", 9, "expected a comma or ]", "[1, 2]"},
	{"a in [1", 8, "expected a comma or ], found the end", "[1, 2]"},
	{"a in [1,]", 9, "expected a number", "[1, 2]"},
	{"a in [b]", 7, "expected a number", "[1, 2]"},
	{"a like b", 8, "expected a pattern in quotes", `"a*"`},
	{parenthesized(33), 33, "32 deep", "fewer"},
	{strings.Repeat("!", 33) + "on", 33, "32 deep", "fewer"},
	{strings.Repeat("-(", 2000), 33, "32 deep", "fewer"},
}

func parenthesized(depth int) string {
	return strings.Repeat("(", depth) + "on" + strings.Repeat(")", depth)
}

func wantRefusal(t *testing.T, pattern, expression string, parts ...string) {
	t.Helper()
	f, err := Compile(pattern, expression)
	if f != nil || err == nil || model.AsError(err).Code != model.CodeBadFilter {
		t.Errorf("Compile(%.60q, %.60q) = %v, %v; want a bad filter", pattern, expression, f, err)
		return
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("Compile(%.60q, %.60q): %q lacks %q", pattern, expression, err, part)
		}
	}
}

func TestRefusalsGiveColumnCauseAndHint(t *testing.T) {
	for _, c := range badExpressions {
		wantRefusal(t, "", c.expression, fmt.Sprintf("bad filter at column %d:", c.column), c.cause, c.hint)
	}
	wantRefusal(t, "é.ord*", "", "bad topic pattern at column 6:", "* must be a whole word", "like")
	wantRefusal(t, "a.##", "", "column 3:", "# must be a whole word")
}

func TestSizeLimits(t *testing.T) {
	compile(t, strings.Repeat("a", 1024), strings.Repeat("a", 4096))
	wantRefusal(t, strings.Repeat("a", 1025), "", "topic pattern is too long", "1 KiB")
	wantRefusal(t, "", strings.Repeat("a", 4097), "filter is too long", "4 KiB")
}

func TestOnlyNestingCountsAsDepth(t *testing.T) {
	for _, expression := range []string{
		parenthesized(32), strings.Repeat("!", 32) + "on",
		strings.Repeat("off||", 800) + "on", strings.Repeat("(!off)&&", 500) + "on", strings.Repeat("1+", 2000) + "0 == 2000",
	} {
		if !compile(t, "", expression).Match(sample) {
			t.Errorf("%.40s... does not match", expression)
		}
	}
}

func FuzzFilter(f *testing.F) {
	for _, cases := range rules {
		for _, expressions := range cases {
			f.Add("*.#", expressions[0], sample.Topic, []byte(sample.Props))
		}
	}
	for _, c := range badExpressions {
		f.Add("", c.expression, []byte("a..b"), []byte{1})
	}
	f.Fuzz(func(t *testing.T, pattern, expression string, topic, encodedProps []byte) {
		filter, err := Compile(pattern, expression)
		if err != nil {
			if text := err.Error(); !utf8.ValidString(text) || !strings.Contains(text, "column") && !strings.Contains(text, "limit") {
				t.Fatalf("unhelpful error %q", text)
			}
			return
		}
		m := &wire.Message{Topic: topic, Key: topic, Props: encodedProps}
		var index Index[int]
		index.Add(1, filter)
		if found := matchAll(&index, m); len(found) > 1 || (len(found) == 1) != filter.Match(m) {
			t.Fatalf("the index found %v, and Match = %v", found, filter.Match(m))
		}
	})
}
