package filter

import (
	"math"
	"math/big"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/internal/wire"
)

func stringValue(s string) wire.Value { return wire.Value{Kind: wire.KindString, Bytes: []byte(s)} }
func bytesValue(s string) wire.Value  { return wire.Value{Kind: wire.KindBytes, Bytes: []byte(s)} }
func boolValue(b bool) wire.Value     { return wire.Value{Kind: wire.KindBool, Bool: b} }

type props map[string]wire.Value

func message(topic, key string, values props) *wire.Message {
	m := &wire.Message{Topic: []byte(topic), Key: []byte(key)}
	for name, value := range values {
		m.Props = wire.AppendProp(m.Props, name, value)
	}
	return m
}

func compile(t testing.TB, pattern, expression string) *Filter {
	t.Helper()
	f, err := CompileResolved(pattern, expression)
	if err != nil {
		t.Fatalf("Compile(%q, %q): %v", pattern, expression, err)
	}
	return f
}

var sample = message("eu.paid", "k1", props{
	"n": intValue(5), "f": floatValue(2.5), "s": stringValue("bet:42"), "empty": stringValue(""),
	"on": boolValue(true), "off": boolValue(false), "raw": bytesValue("bet:42"), "raw2": bytesValue("bet:42"),
	"nan": floatValue(math.NaN()), "inf": floatValue(math.Inf(1)),
	"max": intValue(math.MaxInt64), "min": intValue(math.MinInt64),
	"a.b_c9.": intValue(1), "content-type": stringValue("json"), "a`b": intValue(1), "true": intValue(1),
	"and": intValue(1), "or": intValue(2), "in": intValue(3), "like": stringValue("x"), "exists": intValue(4),
	"not": boolValue(true), "escaped": stringValue("\n\r\t\\\"'é\xff"), "path": stringValue(`C:\dir\x\u`),
})

// rules holds, for each rule of the language, expressions by what they are of sample.
var rules = map[string]map[truth][]string{
	"names": {
		yes: {"a.b_c9. == 1", "`content-type` == 'json'", "`a``b` == 1", "`true` == 1", "`n` == 5", "on", " \t\r\non\n"},
		no:  {"off"}, unknown: {"N == 5", "truer", "content-type == 'json'"},
	},
	"operator words are good names": {
		yes: {"and == 1 and or == 2 or off", "in in [3]", "like like 'x'", "exists == 4", "exists(exists)", "not", "4 == exists"},
	},
	"fields": {
		yes: {`$topic == "eu.paid"`, `$key == "k1"`, "exists($topic) && exists($key)"}, no: {"$key == $topic"},
	},
	"numbers": {
		yes: {"010 == 10", "f == 25e-1", "f == 0.25E+1", ".5 == 0.5", "5. == n", "min == -9223372036854775808",
			"max == 9223372036854775807", "n-1 == 4", "n - -1 == 6", "--5 == n", "-f == -2.5"},
	},
	"strings": {
		yes: {`s == 'bet:42'`, `empty == ""`, `escaped == "\n\r\t\\\"\'\u00e9\xff"`, `path == "C:\dir\x\u"`,
			`'"' == "\""`, "'\n' == '\\n'", `"B" < "a"`, `s > "bet:"`, `"&&" != '||'`},
	},
	"precedence": {
		yes: {"1 + 2 * 3 == 7", "(1 + 2) * 3 == 9", "10 - 3 - 2 == 5", "24 / 4 / 2 == 3", "2 * 7 % 4 == 2", "-n + 6 == 1",
			"on || off && off", "off && off || on", "on or off and off", "1 < 2 == 3 < 4", "on == n in [5]", "n + 1 in [6]",
			"on == s like 'b*'", "(n == 5) == on", "~off", "!!on"},
		no:      {"(on || off) && off", "!off && off", "off == off && off"},
		unknown: {"!n == 5"},
	},
	"order": {
		yes: {"n < 6", "n <= 5", "n <= 6", "n > 4", "n >= 5", "n >= 4", "n != 4", "n != 6", "on != off", "f < 2.6", "raw == raw2"},
		no:  {"n < 5", "n < 4", "n <= 4", "n > 5", "n > 6", "n >= 6", "n != 5", "n == 4", "on == off"},
	},
	"integers and floats compare by value": {
		yes: {"n == 5.0", "5.0 == n", "f > 2", "-2 > -f", "0 == -0.0", "inf > max", "9007199254740993 > 9007199254740992.0"},
		no:  {"max == 9223372036854775807.0"},
	},
	"arithmetic": {
		yes: {"7 / 2 == 3", "-7 / 2 == -3", "-7 % 2 == -1", "7 / 2.0 == 3.5", "f * 2 == n", "f + 1 == 3.5", "f - 1 == 1.5", "f % 2 == .5"},
		unknown: {"n / 0 == 0", "n % 0 == 0", "f / 0 > 0", "f % 0.0 == 0", "max + 1 < 0", "-min < 0", "1e308 * 10 > 0",
			"inf - 1 > 0", "nan + 1 > 0"},
	},
	"nothing else is converted": {
		unknown: {"n", "s", "5", "n == '5'", "n != '5'", "on == 1", "on > off", "raw == s", "raw like '*'", "n like '*'",
			"s + s == s", "on + 1 == 2", "-s == 0", "!n", "n && on", "nan == nan", "nan != 1", "nan < 1.0"},
	},
	"unknown spreads as NULL does": {
		yes:     {"gone || on", "on || gone", "off || gone || on", "!(gone && off)"},
		no:      {"gone && off", "off && gone", "on && gone && off"},
		unknown: {"gone", "!gone", "gone == gone", "gone != 1", "gone || off", "on && gone", "gone + 1 > 0", "(gone > 1) == off"},
	},
	"exists": {
		yes: {"exists(off)", "exists (empty)", "exists(nan)", "exists(`content-type`)", "!exists(gone)"}, no: {"exists(gone)"},
	},
	"in": {
		yes:     {"n in [9, 5, -1]", "n in [5.0]", "f in [3, 2.5, 1]", "n in ['a', true, 5]", "on in [false, true]", "min in [-9223372036854775808]"},
		no:      {"n in [4, 5.5]", "s in ['a', 'b']", "n in []", "on in [false]"},
		unknown: {"gone in [1]", "gone in []", "n in ['5']", "n in [4, 'a']", "n in [4, true]", "nan in [1]", "raw in ['bet:42']"},
	},
	"like": {
		yes: {`s like "bet:*"`, `$topic like "??.[o-q]aid"`, `empty like "*"`, `"a*" like "a\*"`},
		no:  {`s like "BET:*"`, `"ab" like "a\*"`}, unknown: {`gone like "*"`},
	},
}

func TestExpressions(t *testing.T) {
	for rule, cases := range rules {
		t.Run(rule, func(t *testing.T) {
			for want, expressions := range cases {
				for _, expression := range expressions {
					isTrue := compile(t, "", expression).Match(sample)
					isFalse := compile(t, "", "!("+expression+")").Match(sample)
					if isTrue != (want == yes) || isFalse != (want == no) {
						t.Errorf("%s: matches = %v, and its negation matches = %v", expression, isTrue, isFalse)
					}
				}
			}
		})
	}
}

func TestAbsentTopicAndKeyAreUnknown(t *testing.T) {
	for _, expression := range []string{`$topic == ""`, `$topic != "a"`, `$topic like "*"`, `$key != "a"`, "exists($topic)", "exists($key)"} {
		if compile(t, "", expression).Match(&wire.Message{}) {
			t.Errorf("%s matches an empty message", expression)
		}
	}
}

func TestPatternAndExpressionMustBothMatch(t *testing.T) {
	for _, c := range []struct {
		pattern, expression string
		matches, matchesAll bool
	}{
		{"", "", true, true}, {"", " \n", true, true}, {"#", "", true, true}, {"#.#", "", true, true},
		{"eu.*", "", true, false}, {"#", "on", true, false}, {"eu.*", "on", true, false},
		{"us.*", "on", false, false}, {"eu.*", "off", false, false},
	} {
		if f := compile(t, c.pattern, c.expression); f.Match(sample) != c.matches || f.MatchesAll() != c.matchesAll {
			t.Errorf("%+v: Match = %v, MatchesAll = %v", c, f.Match(sample), f.MatchesAll())
		}
	}
}

var edgeInts = []int64{0, 1, -1, 2, -2, 7, -7, 1 << 31, 1 << 32, -1 << 32, 3037000500, 1 << 53, 1<<53 + 1, -1<<53 - 1,
	math.MaxInt64, math.MaxInt64 - 1, math.MinInt64, math.MinInt64 + 1}

func TestIntegerArithmeticIsExactOrUnknown(t *testing.T) {
	for symbol, exact := range map[string]func(result, a, b *big.Int) *big.Int{
		"+": (*big.Int).Add, "-": (*big.Int).Sub, "*": (*big.Int).Mul, "/": (*big.Int).Quo, "%": (*big.Int).Rem,
	} {
		e := compile(t, "", "a"+symbol+"b").expression
		for _, a := range edgeInts {
			for _, b := range edgeInts {
				var want wire.Value
				if b != 0 || !strings.Contains("/%", symbol) {
					if result := exact(new(big.Int), big.NewInt(a), big.NewInt(b)); result.IsInt64() {
						want = intValue(result.Int64())
					}
				}
				if got := e.value(message("", "", props{"a": intValue(a), "b": intValue(b)})); got.Kind != want.Kind || got.Int != want.Int {
					t.Errorf("%d %s %d = %+v, want %+v", a, symbol, b, got, want)
				}
			}
		}
	}
}

func TestIntegersCompareExactlyWithFloats(t *testing.T) {
	for _, n := range edgeInts {
		for _, near := range edgeInts {
			for _, f := range []float64{float64(near), math.Nextafter(float64(near), math.Inf(1)), math.Nextafter(float64(near), math.Inf(-1))} {
				want := new(big.Float).SetInt64(n).Cmp(big.NewFloat(f))
				if compare(intValue(n), floatValue(f)) != want || compare(floatValue(f), intValue(n)) != -want {
					t.Errorf("%d against %g: want %d", n, f, want)
				}
			}
		}
	}
}

func TestMatchingDoesNotAllocate(t *testing.T) {
	long := strings.Repeat("long", 20)
	var index Index[int]
	var filters []*Filter
	for _, cases := range rules {
		for _, expressions := range cases {
			for _, expression := range expressions {
				filters = append(filters, compile(t, "#.*."+long, expression))
			}
		}
	}
	for _, expression := range []string{long + " == '" + long + "'", "$key == '" + long + "'", "$topic like 'a.b." + long + "*'"} {
		filters = append(filters, compile(t, "", expression))
	}
	for id, f := range filters {
		index.Add(id, f)
	}
	encoded := (&wire.Message{Topic: []byte("a.b." + long), Key: []byte(long),
		Props: append(wire.AppendProp(nil, long, stringValue(long)), sample.Props...)}).Append(nil)
	var ids []int
	allocations := testing.AllocsPerRun(10, func() {
		var m wire.Message
		m.Decode(encoded)
		for _, f := range filters {
			f.Match(&m)
		}
		ids = matchAll(&index, &m)
	})
	if allocations != 0 || len(ids) == 0 {
		t.Errorf("%v allocations for %d matches", allocations, len(ids))
	}
}

func BenchmarkMatch(b *testing.B) {
	m := message("eu.orders.paid", "", props{"total": intValue(120), "region": stringValue("eu")})
	for _, c := range []struct{ name, pattern, expression string }{
		{"topic", "eu.#.paid", ""}, {"comparisons", "", `region == "eu" && total > 100`},
		{"list", "", "total in [1, 2, 3, 50, 120, 400]"}, {"glob", "", `$topic like "eu.*.pa?d"`},
	} {
		b.Run(c.name, func(b *testing.B) {
			f := compile(b, c.pattern, c.expression)
			b.ReportAllocs()
			for b.Loop() {
				f.Match(m)
			}
		})
	}
}
