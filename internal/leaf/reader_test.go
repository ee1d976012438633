package leaf

import (
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/transcript"
)

// scriptedReader is a reader in a transcript. unapplied has the marks of what it has been given.
type scriptedReader struct {
	*Reader
	script    *script
	name      string
	unapplied []Mark
}

// addReader takes the place of a reader that starts "at" from next=, since= and, for a cursor of another time, generation=.
func (s *script) addReader(name string, l *transcript.Line) {
	options := ReaderOptions{Start: l.Start(), Coherent: l.Flag("coherent"), Window: 1 << 40}
	l.Option("topic", &options.Topic)
	l.Option("window", &options.Window)
	l.Option("next", &options.From.Next)
	l.Option("since", &options.From.Since)
	if origin := s.origin; l.Option("generation", &origin.Generation) || l.Option("name", &origin.Name) {
		options.From.Origin = origin
	}
	r := &scriptedReader{script: s, name: name}
	var err error
	if r.Reader, err = s.NewReader(options, r); err != nil {
		s.say("%s is refused: %v", name, err)
	}
	s.users[name] = r
}

func placeOf(c Cursor) string {
	if c.Since == 0 {
		return fmt.Sprint(c.Next)
	}
	return fmt.Sprint(c.Next, " since ", c.Since)
}

func (r *scriptedReader) Admitted(at Mark) {
	r.script.say("%s starts at %s", r.name, placeOf(at.Cursor))
}
func (r *scriptedReader) Following()         { r.script.say("%s follows", r.name) }
func (r *scriptedReader) CutOff()            { r.script.say("%s is cut off", r.name) }
func (r *scriptedReader) Ended(reason error) { r.script.say("%s ends: %v", r.name, reason) }
func (r *scriptedReader) Instant() time.Time { return time.Unix(0, int64(r.script.now)) }

func (r *scriptedReader) Messages(_ *wire.Span, offsets wire.Ranges, _ Cursor, after Mark) {
	r.script.say("%s gets %s", r.name, transcript.Offsets(offsets))
	r.unapplied = append(r.unapplied, after)
}

func (r *scriptedReader) Gap(reason string, after Mark) {
	r.script.say("%s has a gap, and goes on at %s: %s", r.name, placeOf(after.Cursor), reason)
	r.unapplied = append(r.unapplied, after)
}

func (r *scriptedReader) Leased(until time.Time) {
	if until.IsZero() {
		r.script.say("%s has no lease", r.name)
	} else {
		r.script.say("%s is leased until %v", r.name, time.Duration(until.UnixNano()))
	}
}

func (r *scriptedReader) do(l *transcript.Line) {
	switch word := l.Next(); word {
	case "applies":
		r.Applied(r.unapplied[0])
		r.unapplied = r.unapplied[1:]
	case "cursor":
		r.script.say("%s is at %s", r.name, placeOf(r.Cursor()))
	case "close":
		r.Close()
	default:
		l.Fatalf("a reader cannot %q", word)
	}
}
