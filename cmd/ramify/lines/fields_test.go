package lines

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

func TestTypedPropertiesHaveTheTypesOfJSON(t *testing.T) {
	got, err := ParseProps([]string{"int=-5", "float=5.0", "exp=1e3", "bool=true", "zip=02134", `quoted="5"`, "plus=+5", "empty=",
		"eq=a=b,c", "null=null", "list=[1]", "spaced= 5", "huge=18446744073709551615", "nan=NaN", "True=True", `open="5`})
	want := client.Props{"int": int64(-5), "float": 5.0, "exp": 1000.0, "bool": true, "zip": "02134", "quoted": "5", "plus": "+5", "empty": "",
		"eq": "a=b,c", "null": "null", "list": "[1]", "spaced": " 5", "huge": "18446744073709551615", "nan": "NaN", "True": "True", "open": `"5`}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
	for _, bad := range [][]string{{"n"}, {"=5"}, {"n=1", "n=2"}, {`s="\ud83d"`}} {
		if _, err := ParseProps(bad); err == nil {
			t.Errorf("%q was taken", bad)
		}
	}
}

func TestScalarFieldsBecomeProperties(t *testing.T) {
	const line = ` { "id" : 9223372036854775807, "low":-9223372036854775808,"f":1.50,"ok":false,"n\u0061me":"é\n\ud83d\ude00\/",` +
		`"none":null,"list":[1,"]",{"a":"\"}"}],"object":{"x":1},"big":1e999,"twice":1,"twice":null,"last":0} `
	fields := Fields{TopicFrom: []string{"f", "ok", "f"}, KeyFrom: "name"}
	got, err := fields.Parse([]byte(line))
	want := client.Message{Body: []byte(line), Topic: "1.50.false.1.50", Key: "é\n😀/", Props: client.Props{
		"id": int64(math.MaxInt64), "low": int64(math.MinInt64), "f": 1.5, "ok": false, "name": "é\n😀/", "object.x": int64(1), "big": "1e999", "last": int64(0)}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestOddNumbersKeepTheirTypeOrTheirDigits(t *testing.T) {
	for text, want := range map[string]string{
		"9223372036854775808": `"9223372036854775808"`, "-9223372036854775809": `"-9223372036854775809"`, "1e400": `"1e400"`,
		"9007199254740993": "9007199254740993", "-0": "0", "-0.0": "-0.0", "1.0": "1.0", "1E2": "100.0", `"\\ud83d"`: `"\\ud83d"`,
	} {
		m, err := new(Fields).Parse([]byte(`{"n":"replaced","n":` + text + `}`))
		if got := string(jsonform.AppendProps(nil, m.Props)); err != nil || got != `{"n":`+want+`}` {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}

func TestALineInheritsNothingFromTheLast(t *testing.T) {
	fields := Fields{TopicFrom: []string{"t"}}
	if _, err := fields.Parse([]byte(`{"t":"a","x":1}`)); err != nil {
		t.Fatal(err)
	}
	if m, err := fields.Parse([]byte(`{"t":"b"}`)); err != nil || m.Topic != "b" || len(m.Props) != 1 {
		t.Errorf("got %+v, %v", m, err)
	}
	if _, err := fields.Parse([]byte(`{}`)); err == nil {
		t.Error("a line without the topic's field was taken")
	}
}

func objectWithFields(count int) string {
	members := make([]string, count)
	for i := range members {
		members[i] = fmt.Sprintf(`"f%d":1`, i)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func TestNestedFieldsHaveDottedNames(t *testing.T) {
	const quake = `{"id":"q1","properties":{"mag":5.1,"felt":null,"tags":[{"x":1}],"place":{"name":"Pāhala"},"none":{}},"at":2}`
	for name, c := range map[string]struct {
		fields Fields
		object string
		want   string
	}{
		"all":             {Fields{}, quake, `  {"at":2,"id":"q1","properties.mag":5.1,"properties.place.name":"Pāhala"}`},
		"kept":            {Fields{Keep: []string{"at", "properties.mag", "absent", "properties.m"}}, quake, `  {"at":2,"properties.mag":5.1}`},
		"a kept object":   {Fields{Keep: []string{"properties.place"}}, quake, `  {"properties.place.name":"Pāhala"}`},
		"topic and key":   {Fields{TopicFrom: []string{"properties.place.name", "id"}, KeyFrom: "properties.mag", Keep: []string{"at"}}, quake, `Pāhala.q1 5.1 {"at":2}`},
		"a dotted name":   {Fields{Keep: []string{"a.b"}}, `{"a.b":1,"a.c":2}`, `  {"a.b":1}`},
		"the last counts": {Fields{}, `{"a":{"b":{"c":1}},"a":{"d":2},"e":1,"e":{"f":3},"g":{"h":1},"g":4}`, `  {"a.d":2,"e.f":3,"g":4}`},
		"what is not kept has no limit": {Fields{Keep: []string{"a"}},
			`{"a":1,"cut":"\ud83d","many":` + objectWithFields(300) + `,"long":"` + strings.Repeat("x", 1<<17) + `"}`, `  {"a":1}`},
	} {
		m, err := c.fields.Parse([]byte(c.object))
		if got := m.Topic + " " + m.Key + " " + string(jsonform.AppendProps(nil, m.Props)); err != nil || got != c.want || string(m.Body) != c.object {
			t.Errorf("%s: got %s, %v", name, got, err)
		}
	}
}

func TestAnObjectThatMakesNoMessageIsExplained(t *testing.T) {
	half := `"` + strings.Repeat("x", 32<<10) + `"`
	for object, want := range map[string]string{
		`{"t":"\\\ud83d\u0041"}`: `\ud83d is half of a surrogate pair`,
		`{"t":{"u":"\ude00"}}`:   `field "t.u": \ude00 is half of a surrogate pair`,
		`{"k":1}`:                `no field "t" to make the topic`,
		`{"t":1}`:                `no field "k" to make the key`,
		`{"t":null,"k":1}`:       `"t" is null, an array or an object`,
		`{"t":{"a":1},"k":1}`:    `"t" is null, an array or an object`,
		`{"t":1,"k":[]}`:         `"k" is null, an array or an object`,

		`{"in":` + objectWithFields(256) + `}`:                          "at most 255",
		`{"a":` + half + `,"in":{"text":` + half + `}}`:                 `at most 64 KiB; the longest is "in.text"`,
		strings.Repeat(`{"a":`, 9000) + "1" + strings.Repeat("}", 9000): "more than 1 KiB",
	} {
		fields := Fields{TopicFrom: []string{"t"}, KeyFrom: "k"}
		if _, err := fields.Parse([]byte(object)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", object, err, want)
		}
	}
	if _, err := new(Fields).Parse([]byte(objectWithFields(255))); err != nil {
		t.Errorf("255 fields: %v", err)
	}
}

func BenchmarkFields(b *testing.B) {
	line := []byte(`{"at":"2026/03/04 05:06","total":1250,"items":3,"country":"DE","state":"paid"}`)
	fields := Fields{TopicFrom: []string{"country", "state"}}
	for b.Loop() {
		if _, err := fields.Parse(line); err != nil {
			b.Fatal(err)
		}
	}
}
