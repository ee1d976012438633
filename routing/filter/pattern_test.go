package filter

import (
	"bytes"
	"math/rand/v2"
	"path"
	"strings"
	"testing"
)

func TestTopicPatterns(t *testing.T) {
	for _, c := range []struct {
		pattern      string
		hits, misses []string
	}{
		{"a.b", []string{"a.b"}, []string{"", "a", "a.bc", "a.b.c", "A.b", "a.b."}},
		{"*", []string{"a", "*"}, []string{"", "a.b", "."}},
		{"a.*", []string{"a.b", "a."}, []string{"a", "a.b.c"}},
		{"#", []string{"", "a", "a.b"}, nil},
		{"*.#", []string{"a", "a.b.c"}, []string{""}},
		{"a.#", []string{"a", "a.b.c"}, []string{"", "ab", "b.a"}},
		{"a.#.#.z", []string{"a.z", "a.z.b.z"}, []string{"a", "a.z.b"}},
		{"a..b", []string{"a..b"}, []string{"a.b", "a.x.b"}},
	} {
		f := compile(t, c.pattern, "")
		for want, topics := range map[bool][]string{true: c.hits, false: c.misses} {
			for _, topic := range topics {
				if f.Match(message(topic, "", nil)) != want {
					t.Errorf("%q on %q: want %v", c.pattern, topic, want)
				}
			}
		}
	}
}

// sequences returns every way to join up to most of the parts, the empty one included.
func sequences(most int, separator string, parts ...string) []string {
	all, longest := []string{""}, parts
	for range most {
		all = append(all, longest...)
		var next []string
		for _, start := range longest {
			for _, part := range parts {
				next = append(next, start+separator+part)
			}
		}
		longest = next
	}
	return all
}

func naiveTopicMatch(pattern, topic []string) bool {
	switch {
	case len(pattern) == 0:
		return len(topic) == 0
	case pattern[0] == "#":
		return naiveTopicMatch(pattern[1:], topic) || len(topic) > 0 && naiveTopicMatch(pattern, topic[1:])
	}
	return len(topic) > 0 && (pattern[0] == "*" || pattern[0] == topic[0]) && naiveTopicMatch(pattern[1:], topic[1:])
}

func TestEveryShortTopicPatternAgreesWithANaiveTwin(t *testing.T) {
	topics := sequences(5, ".", "a", "b", "")
	for _, pattern := range sequences(5, ".", "a", "b", "*", "#")[1:] {
		f, patternWords := compile(t, pattern, ""), strings.Split(pattern, ".")
		for _, topic := range topics {
			var topicWords []string
			if topic != "" {
				topicWords = strings.Split(topic, ".")
			}
			if want := naiveTopicMatch(patternWords, topicWords); f.Match(message(topic, "", nil)) != want {
				t.Fatalf("%q on %q: want %v", pattern, topic, want)
			}
		}
	}
}

func TestGlobs(t *testing.T) {
	for _, c := range []struct {
		pattern      string
		hits, misses []string
	}{
		{"", []string{""}, []string{"a"}},
		{"*", []string{"", "a.b/c"}, nil},
		{"a?c", []string{"abc", "a\xffc"}, []string{"ac", "aéc"}},
		{"[xy]", []string{"x", "y"}, []string{"z", "xy", ""}},
		{"[^x]", []string{"y", "^"}, []string{"x", ""}},
		{"[!x]", []string{"!", "x"}, []string{"y"}},
		{"[b-d]", []string{"b", "c", "d"}, []string{"a", "e", "-"}},
		{"[d-b]", []string{"c"}, []string{"a"}},
		{"[\x80-\xff]", []string{"\xff"}, []string{"a"}},
		{`[\]*]`, []string{"]", "*"}, []string{`\`}},
		{"[]a", nil, []string{"a", "]", "]a"}},
		{"[ab", []string{"a", "b"}, []string{"[ab"}},
		{"[a-", []string{"a", "-"}, []string{"b"}},
		{`\*\?\[\a`, []string{"*?[a"}, []string{"xx[a"}},
		{`a\`, []string{`a\`}, []string{"a"}},
	} {
		for want, texts := range map[bool][]string{true: c.hits, false: c.misses} {
			for _, text := range texts {
				if compileGlob(c.pattern).match([]byte(text)) != want {
					t.Errorf("%q on %q: want %v", c.pattern, text, want)
				}
			}
		}
	}
}

func TestEveryShortGlobAgreesWithPathMatch(t *testing.T) {
	texts := sequences(5, "", "a", "b")
	for _, pattern := range sequences(5, "", "a", "b", "*", "?", "[^a]") {
		g := compileGlob(pattern)
		for _, text := range texts {
			if want, _ := path.Match(pattern, text); g.match([]byte(text)) != want {
				t.Fatalf("%q on %q: want %v", pattern, text, want)
			}
		}
	}
}

// A matcher that tried every split would never finish these.
func TestManyWildcardsFinish(t *testing.T) {
	topic := strings.Repeat("a.", 500)
	for _, f := range []*Filter{
		compile(t, strings.Repeat("#.a.", 200)+"b", ""),
		compile(t, "", `$topic like "`+strings.Repeat("*a*?", 200)+`*b"`),
	} {
		var index Index[int]
		index.Add(1, f)
		for last, want := range map[string]bool{"a": false, "b": true} {
			if m := message(topic+last, "", nil); f.Match(m) != want || (len(matchAll(&index, m)) == 1) != want {
				t.Errorf("a topic that ends in %s: want %v", last, want)
			}
		}
	}
}

func TestAPieceIsFoundAtItsLeftmostPlaceInALongText(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		size := 1 + rng.IntN(1<<rng.IntN(9))
		text := bytes.Repeat([]byte("a"), size+rng.IntN(1<<rng.IntN(16)))
		for range len(text) / 20 {
			text[rng.IntN(len(text))] = 'b'
		}
		var pattern strings.Builder
		for _, c := range text[[]int{len(text) - size, rng.IntN(len(text) - size + 1)}[rng.IntN(2)]:][:size] {
			pattern.WriteString([]string{"?", "[^c]", string(c), "[" + string(c) + "]"}[rng.IntN(4)])
		}
		text[rng.IntN(len(text))] = 'c'
		piece, want := compileGlob(pattern.String()).pieces[0], -1
		for offset := len(text); offset >= 0; offset-- {
			if piece.starts(text[offset:]) {
				want = offset
			}
		}
		if got := piece.find(text); got != want {
			t.Fatalf("%s was found at %d of %d, and is at %d", &pattern, got, len(text), want)
		}
	}
}
