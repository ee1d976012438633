package filter

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/topic"
	"github.com/ramify-mq/ramify/internal/wire"
)

func unionOf(texts ...string) (u topic.Union) {
	for _, text := range texts {
		pattern, _ := topic.Parse(text)
		u = append(u, pattern)
	}
	return u
}

func TestConfineRewritesAsLittleAsItCan(t *testing.T) {
	one, two := topic.Set{unionOf("user.7.#")}, topic.Set{unionOf("public.#", "user.7.#")}
	const either = `($topic matches "public.#" || $topic matches "user.7.#")`
	for _, c := range []struct {
		granted                                    topic.Set
		pattern, expression, wantPattern, wantRest string
	}{
		{nil, "a", "not checked (", "a", "not checked ("},
		{one, "user.7.a", "x > 1", "user.7.a", "x > 1"},
		{one, "", "x > 1", "user.7.#", "x > 1"},
		{one, "user.#", "", "user.7.#", ""},
		{one, "#.score", "", "#.score", `($topic matches "user.7.#")`},
		{two, "", " ", "", either},
		{two, "", "x > 1 || true", "", "(x > 1 || true) && " + either},
		{two, "public.*", "", "public.*", ""},
		{two, "", `$topic like "user.7.*"`, "", `$topic like "user.7.*"`},
		{topic.Set{unionOf(`a"b\`, "c")}, "", "", "", `($topic matches "a\"b\\" || $topic matches "c")`},
	} {
		pattern, expression, err := Confine(c.granted, "q", c.pattern, c.expression)
		if pattern != c.wantPattern || expression != c.wantRest || err != nil {
			t.Errorf("%+v gave %q and %q, %v", c, pattern, expression, err)
		}
	}
}

func TestConfineRefuses(t *testing.T) {
	granted := topic.Set{unionOf("public.#", "user.7.#")}
	for _, c := range []struct {
		pattern, expression string
		code                model.Code
		says                string
	}{
		{"user.8.#", "", model.CodeForbidden, `must match "public.#" or "user.7.#"`},
		{"", `x > 1 && $topic in ["user.8", "user.70"]`, model.CodeForbidden, "none of the topics"},
		{"", `$topic like "user.8.*"`, model.CodeForbidden, "none of the topics"},
		{"", `true) || (true`, model.CodeBadFilter, "column 5"},
		{"", `true || x == "`, model.CodeBadFilter, "column 14"},
		{"a*", "", model.CodeBadFilter, "column 2"},
		{"", strings.Repeat("(", maxDepth) + "x" + strings.Repeat(")", maxDepth), model.CodeBadFilter, "together pass the limits"},
		{"", "x" + strings.Repeat(" ", maxExpressionBytes-1), model.CodeBadFilter, "together pass the limits"},
	} {
		_, _, err := Confine(granted, "q", c.pattern, c.expression)
		if err == nil || model.AsError(err).Code != c.code || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%q and %.40q gave %v, want %s with %q", c.pattern, c.expression, err, c.code, c.says)
		}
	}
}

func TestAConfinedReaderGetsWhatItsRequestAndItsGrantsMatch(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(3, 4))}
	somePattern := func() string { return g.dotted("a", "b", "a", "b", "*", "#") }
	for range 3000 {
		granted, some := topic.Intersect(unionOf(somePattern(), somePattern()), unionOf(cmp.Or(somePattern(), "a"), cmp.Or(somePattern(), "b")))
		if !some {
			continue
		}
		pattern, expression := g.pick("", somePattern()), g.pick("", g.expression(0), g.expression(2))
		if _, err := Compile(pattern, expression); err != nil {
			continue
		}
		newPattern, newExpression, refusal := Confine(granted, "q", pattern, expression)
		alone, aloneRefusal := ConfineExpression(granted, "q", expression)
		if again, same, _ := Confine(granted, "q", newPattern, newExpression); refusal == nil && len(granted) < 2 && (again != newPattern || same != newExpression) {
			t.Fatalf("%v made %q and %q into %q and %q", granted, newPattern, newExpression, again, same)
		}
		asked, confined, askedAlone, confinedAlone := compile(t, pattern, expression), compile(t, newPattern, newExpression), compile(t, "", expression), compile(t, "", alone)
		for range 30 {
			m := g.message()
			if (refusal == nil && confined.Match(m)) != (asked.Match(m) && granted.Match(m.Topic)) ||
				(aloneRefusal == nil && confinedAlone.Match(m)) != (askedAlone.Match(m) && granted.Match(m.Topic)) {
				t.Fatalf("%v made %q and %q into %q and %q (%v), and %q (%v), which is wrong for the topic %q",
					granted, pattern, expression, newPattern, newExpression, refusal, alone, aloneRefusal, m.Topic)
			}
		}
	}
}

func TestAMessageIsTestedOnlyAgainstTheUsersWhoAreGrantedIt(t *testing.T) {
	for _, c := range []struct{ own, topic, pattern, expression string }{
		{"user.%d.#", "user.7.score", "", ""},
		{"user.%d.#", "user.7.score", "", `$key != "x" && ($key > "a" || $key < "a")`},
		{"user.%d.#", "user.7.score", "#.score", `$key == "k"`},
		{"*.%d.#", "user.7.score", "user.#", ""},
	} {
		var index Index[int]
		for user := range 300 {
			pattern, expression, _ := Confine(topic.Set{unionOf("public.#", fmt.Sprintf(c.own, user))}, "q", c.pattern, c.expression)
			index.Add(user, compile(t, pattern, expression))
		}
		if found := matchAll(&index, message(c.topic, "k", nil)); len(found) != 1 || found[0] != 7 || len(index.search.nominated) != 1 {
			t.Errorf("%+v found %v, and tested %d filters", c, found, len(index.search.nominated))
		}
	}
}

func TestMatchesTakesATopicPattern(t *testing.T) {
	for expression, want := range map[string]bool{
		`$topic matches "eu.#"`: true, `$topic matches "*.paid"`: true, `$topic matches "eu"`: false, `!($topic matches "us.*")`: true, `matches == 1`: true,
	} {
		if compile(t, "", expression).Match(message("eu.paid", "", map[string]wire.Value{"matches": intValue(1)})) != want {
			t.Errorf("%s is not %v", expression, want)
		}
	}
	for expression, says := range map[string]string{
		`x && $key matches "a"`: "column 6: matches works only on $topic", `$topic matches "a*"`: "column 16: * and # must be whole words",
		`$topic matches ""`: "expected a topic pattern", `$topic matches x`: "expected a topic pattern",
	} {
		if _, err := Compile("", expression); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gave %v, want %q", expression, err, says)
		}
	}
	if _, err := ResolveForApp(`x == null || $topic matches "a"`); err == nil || !strings.Contains(err.Error(), "column 14: an app's filter cannot") {
		t.Errorf("an app's filter gave %v", err)
	}
}
