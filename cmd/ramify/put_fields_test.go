package main

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
)

func TestPutReadsObjectsHoweverTheyAreLaidOut(t *testing.T) {
	u, _ := withNode(t)
	const first, second = `{"id":1,"properties":{"mag":5.1,"net":"hv"}}`, `{"id":2,"properties":{"mag":2,"net":"ak"}}`
	indent := strings.NewReplacer("{", "{\n  ", ",", ",\n  ", ":", ": ", "}", "\n}").Replace
	var want string
	for i, input := range []string{
		first + "\n" + second + "\n",
		"[" + first + "," + second + "]",
		indent(first) + "\n" + indent(second) + "\n",
		"[\n" + indent(first+","+second) + "\n]\n",
	} {
		for j, from := range [][]string{nil, {"--file", u.writeFile("input", input)}, {input}} {
			queue := fmt.Sprintf("quakes%d%d", i, j)
			u.feed(input, append([]string{"put", queue, "--topic-from", "properties.net", "--key-from", "properties.mag"}, from...)...).exits(0, "2 messages stored")
			got := withoutTimes(u.run("peek", queue, "--json"))
			want = cmp.Or(want, got)
			u.same(got, want)
		}
	}
	u.contains(want, `"topic":"hv","key":"5.1","props":{"id":1,"properties.mag":5.1,"properties.net":"hv"}`)
	u.same(u.run("get", "quakes30", "--filter", "properties.mag > 4", "-n", "1"), first+"\n")
}

func TestABadObjectInAnArrayIsNamedByItsLine(t *testing.T) {
	u, _ := withNode(t)
	input := "[\n" + strings.Repeat("  {\n    \"n\": 1\n  },\n", 1000) + "  {\n    \"n\": one\n  },\n  {}\n]\n"
	u.feed(input, "put", "jobs", "--fields").exits(exitRefused, "line 3002: it is not valid JSON", "of line 3003", "\n1000 messages stored")
	u.same(u.run("peek", "jobs"), strings.Repeat(`{"n":1}`+"\n", 1000))
}

func TestPropsChoosesAmongTooManyFields(t *testing.T) {
	u, _ := withNode(t)
	var wide strings.Builder
	for i := range 300 {
		fmt.Fprintf(&wide, `"f%d":%d,`, i, i)
	}
	object := `{"a":1,"b":{` + wide.String() + `"c":2}}`
	u.feed(object, "put", "jobs", "--fields").exits(exitRefused, "line 1: ", "255", "--props", "0 messages stored")
	u.feed(object, "put", "jobs", "--props", "a=1").exits(exitUsage, "-p NAME=VALUE")
	u.feed(object, "put", "jobs", "--props", "a,b.c").exits(0)
	u.contains(u.run("peek", "jobs", "--json"), `"props":{"a":1,"b.c":2},`)
	u.same(u.run("get", "jobs", "-n", "1"), object+"\n")
}
