package wire

import (
	"strings"
	"testing"
)

func TestASubjectIsReadBackOnlyFromItsOwnFilter(t *testing.T) {
	for kind := range SubjectKinds {
		for _, name := range []string{"", "a", `"`, `\`, `\x41`, "\x00\xff", `a" || true || "`, strings.Repeat("\xff\"", 512)} {
			want := Subject{kind, name}
			if got, ok := SubjectOf(want.Filter()); !ok || got != want {
				t.Errorf("%q was read as %v, %v", want.Filter(), got, ok)
			}
		}
	}
	// Doors of the first release send these.
	for filter, want := range map[string]Subject{
		`$topic == "a\x0d\"b"`:              {ChannelSubject, "a\r\"b"},
		`$topic like "a*"`:                  {PatternSubject, "a*"},
		`$topic == "" || !exists($topic)`:   {ChannelSubject, ""},
		`$topic like "" || !exists($topic)`: {PatternSubject, ""},
	} {
		if got, ok := SubjectOf(filter); !ok || got != want {
			t.Errorf("%q was read as %v, %v", filter, got, ok)
		}
	}
	for _, filter := range []string{"", `$topic == "a" && n > 1`, `$topic == "a`, `$topic == "\x4`, `$topic == "\xzz"`, `$topic == "\`, `$key == "a"`} {
		if got, ok := SubjectOf(filter); ok {
			t.Errorf("%q was taken for %v", filter, got)
		}
	}
}
