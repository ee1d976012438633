package topic

import (
	"slices"
	"strings"
	"testing"
)

// sequences lists all the texts of up to so many words.
func sequences(most int, words ...string) []string {
	all, last := []string{""}, []string{""}
	for range most {
		var longer []string
		for _, start := range last {
			for _, word := range words {
				longer = append(longer, strings.TrimPrefix(start+"."+word, "."))
			}
		}
		all, last = append(all, longer...), longer
	}
	return all
}

func union(texts ...string) (u Union) {
	for _, text := range texts {
		pattern, _ := Parse(text)
		u = append(u, pattern)
	}
	return u
}

func TestCoversAndOverlapsAgreeWithMatch(t *testing.T) {
	patterns, topics := union(sequences(3, "a", "b", "*", "#")...), sequences(5, "a", "b", "c")
	for _, p := range patterns {
		for _, q := range patterns {
			common, onlyQ := false, false
			for _, name := range topics {
				if q.Match([]byte(name)) {
					inP := p.Match([]byte(name))
					common, onlyQ = common || inP, onlyQ || !inP
				}
			}
			if p.Covers(q) && onlyQ || p.Overlaps(q) != common || !p.Covers(p) {
				t.Fatalf("%s and %s: covers is %v, and overlaps is %v", p, q, p.Covers(q), p.Overlaps(q))
			}
		}
	}
}

func TestAnIntersectionHasWhatBothHave(t *testing.T) {
	unions := []Union{union("#"), union("a.#"), union("b"), union("#.b"), union("a.b", "*.c"), union("a.#", "b.#"), union("*.*", "a.#"), union("a.a.#", "c")}
	for _, outer := range unions {
		for _, inner := range unions {
			set, some := Intersect(outer, inner)
			for _, text := range sequences(4, "a", "b", "c") {
				if name := []byte(text); (some && set.Match(name)) != (outer.Match(name) && inner.Match(name)) {
					t.Fatalf("%v and %v gave %v, which is wrong for %q", outer, inner, set, text)
				}
			}
		}
	}
}

func TestAScopeDependsOnlyOnTheTopics(t *testing.T) {
	scope := func(outer Union, inner ...string) string {
		set, _ := Intersect(outer, union(inner...))
		return set.Scope()
	}
	all := union("#")
	// Saved cursors have this text.
	const want = "n2XrO-UVvkNz"
	same := []string{scope(all, "user.7.#", "public.#"), scope(all, "public.#.#", "user.7.a", "user.7.#", "public.#"), scope(union("user.#", "public.#"), "user.7.#", "public.#", "other")}
	if slices.ContainsFunc(same, func(got string) bool { return got != want }) {
		t.Errorf("the scopes are %q, want %q", same, want)
	}
	if scope(all, "user.8.#", "public.#") == want || scope(all, "user.7.#") == want || scope(all, "a", "#") != "" {
		t.Error("other topics have the same scope, or all topics have one")
	}
}
