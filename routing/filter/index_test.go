package filter

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// generator draws from few names and values, so that filters overlap and often match.
type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) dotted(words ...string) string {
	picked := make([]string, g.IntN(4))
	for i := range picked {
		picked[i] = g.pick(words...)
	}
	return strings.Join(picked, ".")
}

func (g generator) literal() string {
	return g.pick("0", "-0.0", "5", "5.0", "2.5", "true", "false", "''", "'a'", "'a.b'",
		"9223372036854775807", "9223372036854775808.0", "-9223372036854775808")
}

func (g generator) expression(depth int) string {
	field := g.pick("x", "y", "$topic", "$key")
	if g.IntN(4) == 0 {
		return "$topic matches '" + cmp.Or(g.dotted("a", "b", "*", "#"), "a") + "'"
	}
	switch choice := g.IntN(6 + 5*min(depth, 1)); choice {
	case 0, 1:
		return field + " == " + g.literal()
	case 2:
		return g.literal() + " == " + field
	case 3:
		return field + " in [" + g.literal() + "," + g.literal() + "," + g.literal() + "]"
	case 4:
		return field + " like " + g.pick("'a'", "'a*'", "'b*'", "'a.*'", "'a.b*'", "'a?b'", "'*b'", "'a*b'")
	case 5:
		return field + g.pick(" != 5", " > 0", " == y", " + 0 == 5", " in []", "")
	case 6:
		return "!(" + g.expression(depth-1) + ")"
	}
	return "(" + g.expression(depth-1) + g.pick(" && ", " || ") + g.expression(depth-1) + ")"
}

func (g generator) message() *wire.Message {
	values := []wire.Value{intValue(0), floatValue(math.Copysign(0, -1)), intValue(5), floatValue(5), floatValue(2.5),
		boolValue(true), boolValue(false), stringValue(""), stringValue("a"), bytesValue("a"), floatValue(math.NaN()),
		intValue(math.MaxInt64), floatValue(1 << 63), floatValue(-1 << 63)}
	m := message(g.dotted("a", "b", "a", "b", ""), g.pick("", "a", "b"), nil)
	for range g.IntN(5) {
		m.Props = wire.AppendProp(m.Props, g.pick("x", "y", "x", "y", ""), values[g.IntN(len(values))])
	}
	return m
}

func TestIndexAgreesWithMatchAndWithItsTwin(t *testing.T) {
	for seed := range uint64(20) {
		g := generator{rand.New(rand.NewPCG(seed, 1))}
		var index, twin Index[int]
		filters := map[int]*Filter{}
		for range 1000 {
			if id := g.IntN(2 + 8*int(seed)); g.IntN(3) == 0 {
				index.Remove(id)
				twin.Remove(id)
				delete(filters, id)
			} else {
				filters[id] = compile(t, g.pick("", g.dotted("a", "b", "*", "#", "")), g.pick("", g.expression(0), g.expression(3)))
				index.Add(id, filters[id])
				twin.Add(id, filters[id])
			}
			m, want := g.message(), []int{}
			for id, f := range filters {
				if f.Match(m) {
					want = append(want, id)
				}
			}
			slices.Sort(want)
			got := matchAll(&index, m)
			if !slices.Equal(slices.Sorted(slices.Values(got)), want) || index.Len() != len(filters) {
				t.Fatalf("seed %d: found %v among %d, want %v among %d", seed, got, index.Len(), want, len(filters))
			}
			if other := matchByDrops(&twin, m); !slices.Equal(got, other) {
				t.Fatalf("seed %d: the same calls gave %v and %v", seed, got, other)
			}
		}
	}
}

func TestRemovedFiltersLeaveNothingBehind(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(1, 2))}
	var index Index[int]
	index.Add(-1, compile(t, "", ""))
	for id := range 500 {
		index.Add(id, compile(t, g.dotted("a", "b", "*", "#"), g.expression(2)))
		matchAll(&index, g.message())
	}
	for _, id := range g.Perm(500) {
		index.Remove(id)
	}
	if root := index.root; len(index.edges) > 0 || len(root.placements) != 1 || len(root.prefixSizes) > 0 || root.nextReached != [2]*node[int]{} {
		t.Errorf("%d edges are left, and the root is %+v", len(index.edges), root)
	}
	index.Remove(-1)
	if !reflect.ValueOf(index).IsZero() {
		t.Errorf("the emptied index is %+v", index)
	}
}

func TestListsDoNotMultiplyWithoutBound(t *testing.T) {
	var index Index[int]
	index.Add(1, compile(t, "", strings.Repeat("n in [4, 5] && ", 12)+"on"))
	if len(index.edges) > 2*maxPaths || len(matchAll(&index, sample)) != 1 {
		t.Errorf("%d edges, and found %v", len(index.edges), matchAll(&index, sample))
	}
}

// crowds are shapes of filter in which <n> is the filter's number, and <tens> and <ones> its two parts.
// Only number 7 of each matches crowdMessage.
var crowds = []struct{ name, pattern, expression string }{
	{"topic", "user.<n>.login", ""},
	{"wildcards", "#.<n>.*", ""},
	{"equality", "", "user == <n>"},
	{"reversed float", "", "<n>.0 == user"},
	{"list", "", "user in [<n>, -<n>]"},
	{"long list", "", "region in ['eu', 'us'] && user in [<n>, " + strings.Join(sequences(2, "", "1", "2", "3", "4", "5", "6")[1:], ".5, ") + ".5]"},
	{"alternatives", "", "owner == <n> || user == <n> && user > 0"},
	{"shared terms", "user.#", "user > 0 && region == 'eu' && (user == <n> && exists(user))"},
	{"grid", "", "tens == <tens> && user == <ones>"},
	{"key", "", "$key == 'k<n>'"},
	{"topic equality", "", "$topic == 'user.<n>.login'"},
	{"plain glob", "", "$topic like 'user.<n>.login'"},
	{"prefix", "", "$topic like 'user.<n>.*'"},
}

var crowdMessage = message("user.7.login", "k7", props{"user": intValue(7), "tens": intValue(0), "region": stringValue("eu")})

func crowdedIndex(t testing.TB, pattern, expression string, size int) *Index[int] {
	var index Index[int]
	for id := range size {
		numbered := strings.NewReplacer("<n>", fmt.Sprint(id), "<tens>", fmt.Sprint(id/10), "<ones>", fmt.Sprint(id%10))
		index.Add(id, compile(t, numbered.Replace(pattern), numbered.Replace(expression)))
	}
	return &index
}

func TestIndexTestsOnlyTheFilterThatMatches(t *testing.T) {
	for _, c := range crowds {
		index := crowdedIndex(t, c.pattern, c.expression, 200)
		found, tested := matchAll(index, crowdMessage), 0
		for _, e := range index.entries {
			if e.nominatedAt == index.clock {
				tested++
			}
		}
		if !slices.Equal(found, []int{7}) || tested != 1 {
			t.Errorf("%s: found %v by testing %d filters", c.name, found, tested)
		}
	}
}

func BenchmarkIndexMatch(b *testing.B) {
	for _, c := range crowds {
		for _, size := range []int{10, 10_000} {
			b.Run(fmt.Sprintf("%s/%d", c.name, size), func(b *testing.B) {
				index := crowdedIndex(b, c.pattern, c.expression, size)
				b.ReportAllocs()
				for b.Loop() {
					matchAll(index, crowdMessage)
				}
			})
		}
	}
}

func BenchmarkIndexAddRemove(b *testing.B) {
	for _, size := range []int{10, 10_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			index, f := crowdedIndex(b, "user.#", "user == <n>", size), compile(b, "user.#", "user == -1")
			b.ReportAllocs()
			for b.Loop() {
				index.Add(-1, f)
				index.Remove(-1)
			}
		})
	}
}

func matchAll(index *Index[int], m *wire.Message) []int {
	budget := work.Unlimited()
	matches, _ := index.Match(m, &budget)
	return matches
}

// matchByDrops has room for one filter in each call.
func matchByDrops(index *Index[int], m *wire.Message) []int {
	for {
		if matches, done := index.Match(m, new(work.NewBudget(1))); done {
			return matches
		}
	}
}

func TestCostlyFiltersAreTestedOneAtATime(t *testing.T) {
	var index Index[int]
	for id := range 4 {
		index.Add(id, compile(t, "", strings.Repeat(`text like "*a?b*" || `, 100)+fmt.Sprint("n == ", id)))
	}
	m := &wire.Message{Props: wire.AppendProp(nil, "text", stringValue(strings.Repeat("a", 60_000)))}
	calls := 1
	for ; ; calls++ {
		if _, done := index.Match(m, new(work.NewBudget(4*work.Millisecond))); done {
			break
		}
	}
	if calls != 4 {
		t.Fatalf("four costly filters took %d calls", calls)
	}
}

func TestASearchThatWouldTakeTooLongTestsEveryFilterInstead(t *testing.T) {
	var index Index[int]
	var want []int
	m := &wire.Message{Topic: []byte(strings.Repeat("a.", 500) + "b")}
	for id := range 2048 {
		pattern := "#"
		for bit := range 10 {
			pattern += []string{".a", ".*"}[id>>bit&1]
		}
		f := compile(t, pattern+[]string{".b", ".c"}[id>>10], "")
		index.Add(id, f)
		if f.Match(m) {
			want = append(want, id)
		}
	}
	if _, done := index.Match(m, new(work.NewBudget(1))); done || index.search.steps > 2*maxTrieSteps {
		t.Fatalf("one call took %d steps, and was done: %v", index.search.steps, done)
	}
	if got := matchAll(&index, m); len(want) != 1024 || !slices.Equal(got, want) {
		t.Fatalf("it found %d filters of %d", len(got), len(want))
	}
}
