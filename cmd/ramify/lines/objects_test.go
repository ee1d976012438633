package lines

import (
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func TestTheWayObjectsWereLaidOutOrSavedChangesNothing(t *testing.T) {
	const first, second = `{"a":"é \u00e9 😀","n":1.50}`, `{"in":{"list":[1,{}]}}`
	const indented = "{\n  \"a\": \"é \\u00e9 😀\",\n  \"n\": 1.50\n}"
	for layout, c := range map[string]struct{ text, lines string }{
		"lines":          {first + "\n\n \t\n" + second + "\n", "14"},
		"one line":       {first + second, "11"},
		"an array":       {"[" + first + ", " + second + "]", "11"},
		"two arrays":     {"[" + first + "]\n[]\n[" + second + "]\n", "13"},
		"indented":       {indented + "\n" + second, "15"},
		"indented array": {"[\n" + indented + "\n,\n\n" + second + "\n]\n", "28"},
		"joined files":   {first + "\n" + byteOrderMark + second, "12"},
	} {
		windows := strings.ReplaceAll(c.text, "\n", "\r\n")
		want := []string{c.lines[:1] + ":" + first, c.lines[1:] + ":" + second}
		for _, text := range []string{c.text, strings.ReplaceAll(c.text, "\n", "\r"), windows, byteOrderMark + windows, inUTF16(binary.LittleEndian, windows), inUTF16(binary.BigEndian, c.text)} {
			for _, input := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
				if got, err := readAll(NewObjects(input, len(first))); err != nil || !slices.Equal(got, want) {
					t.Errorf("%s as %q: got %q, %v", layout, text, got, err)
				}
			}
		}
	}
}

func TestAnObjectOnOneLineKeepsItsSpaces(t *testing.T) {
	if got, err := readAll(NewObjects(strings.NewReader("{\"a\": 1}{ }"), 100)); err != nil || !slices.Equal(got, []string{`1:{"a": 1}`, "1:{ }"}) {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestABadObjectIsRefusedAtTheLineWhereItBegins(t *testing.T) {
	for bad, want := range map[string]string{
		"{\"a\":\n{}\n{}\n":         "at byte 1 of line 5",
		"{\n\"a\": 1,\n  b}":        "at byte 3 of line 5",
		`{"a":NaN}`:                 "near `{\"a\":NaN}`: invalid character 'N'",
		"{\"a\":\n":                 "the input ends before the object does",
		"[":                         "the input ends before the array does",
		"[5]":                       `"5]" is not a JSON object`,
		"[[{}]]":                    "is not a JSON object",
		"[,]":                       "invalid character ','",
		",{}":                       "a comma follows the object",
		"]":                         `"]" is not a JSON object`,
		"null\n":                    `"null" is not a JSON object`,
		"date,delay\r\n":            `"date,delay" is not a JSON object`,
		"{\"t\":\"caf\xe9\"}":       "not UTF-8",
		`{"a":"12345678901234567"}`: "too large",
	} {
		objects := NewObjects(strings.NewReader("{}\n\n"+bad), 20)
		if got, err := readAll(objects); len(got) != 1 || objects.Number() != 3 || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %q, and at line %d %v", bad, got, objects.Number(), err)
		}
	}
}

// repeated is a text again and again, for ever.
type repeated struct {
	text string
	read int
}

func (r *repeated) Read(into []byte) (int, error) {
	count := copy(into, r.text[r.read%len(r.text):])
	r.read += count
	return count, nil
}

func TestAnEndlessObjectIsRefused(t *testing.T) {
	for _, start := range []string{`{"a":"`, `{"a":`, `[`} {
		spaces := &repeated{text: strings.Repeat(" ", 1<<16)}
		_, err := NewObjects(io.MultiReader(strings.NewReader(start), spaces), 100).Next()
		if !errors.Is(err, ErrTooLong) || spaces.read > maxSpaceBytes+1<<20 {
			t.Errorf("%s: got %v after %d bytes", start, err, spaces.read)
		}
	}
}

func TestAnArrayIsNotHeldInMemory(t *testing.T) {
	elements := &repeated{text: `{"text":"` + strings.Repeat("x", 1000) + `"},`}
	objects := NewObjects(io.MultiReader(strings.NewReader("["), elements), 2000)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for elements.read < 2*maxSpaceBytes {
		if _, err := objects.Next(); err != nil {
			t.Fatal(err)
		}
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 1<<20 {
		t.Errorf("%d bytes took %d", elements.read, allocated)
	}
}

func TestAnObjectIsReturnedWithoutWaitingForMore(t *testing.T) {
	for _, text := range []string{"{}", "[{}", "{\n}\n", inUTF16(binary.LittleEndian, "{}")} {
		if _, err := NewObjects(io.MultiReader(strings.NewReader(text), forbiddenReader{t}), 10).Next(); err != nil {
			t.Errorf("%q: %v", text, err)
		}
	}
}
