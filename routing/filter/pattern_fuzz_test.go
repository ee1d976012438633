package filter

import (
	"bytes"
	"path"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/internal/wire"
)

func FuzzTopicPatterns(f *testing.F) {
	f.Add("a.*.#.z", "#.b", "a.b.c.z")
	f.Add("#.#..*", "a.b*", "a..")
	f.Fuzz(func(t *testing.T, first, second, topic string) {
		m, words := &wire.Message{Topic: []byte(topic)}, strings.Split(topic, ".")
		if topic == "" {
			words = nil
		}
		var index Index[int]
		matching := 0
		for i, pattern := range []string{first, second} {
			filter, err := Compile(pattern, "")
			if err != nil {
				continue
			}
			index.Add(i, filter)
			if filter.Match(m) {
				matching++
			}
			// The twin tries every split.
			quick := strings.Count(pattern, "#") <= 4 && len(words) <= 20
			if pattern != "" && quick && filter.Match(m) != naiveTopicMatch(strings.Split(pattern, "."), words) {
				t.Fatalf("%q on %q gives %v", pattern, topic, filter.Match(m))
			}
		}
		if found := matchAll(&index, m); len(found) != matching {
			t.Fatalf("the index found %v, and %d match", found, matching)
		}
	})
}

func FuzzGlobs(f *testing.F) {
	f.Add(`bet:*[a-c]?\*`, "bet:12b3*")
	f.Add(`*[^x]*[z-`, "abz")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		g := compileGlob(pattern)
		matches := g.match([]byte(text))
		if prefix, whole := g.prefix(); matches && !bytes.HasPrefix([]byte(text), prefix) || whole && matches != (text == string(prefix)) {
			t.Fatalf("%q on %q gives %v, and its prefix is %q", pattern, text, matches, prefix)
		}
		// Package path differs from Redis in slashes, in what is not ASCII, and in ranges.
		differs := strings.Contains(pattern, "-") || strings.ContainsFunc(pattern+text, func(r rune) bool { return r == '/' || r > 127 })
		if want, err := path.Match(pattern, text); err == nil && !differs && matches != want {
			t.Fatalf("%q on %q gives %v", pattern, text, matches)
		}
	})
}
