package transcript

import (
	"fmt"
	"strings"

	"github.com/ramify-mq/ramify/internal/wire"
)

// The frames of streams and state queues. A reader is written as r1, and a place as next=N and since=N.

var (
	starts    = []string{wire.StartAt: "at", wire.StartNow: "now", wire.StartOldest: "oldest"}
	spanKinds = []string{wire.SpanHead: "head", wire.SpanCatchUp: "catch-up", wire.SpanPulled: "pulled"}
	events    = []string{wire.ReaderStarted: "started", wire.ReaderFollowing: "following", wire.ReaderBehind: "behind",
		wire.ReaderGap: "gap", wire.ReaderLeased: "leased", wire.ReaderRefused: "refused"}
)

func formatFollow(f *wire.Follow) (text string) {
	for _, r := range f.Added {
		text += fmt.Sprintf(" | add r%d %s%s", r.Reader, starts[r.Start], formatOptions(newReaderOptions(&r)))
	}
	for _, s := range f.States {
		if s.Credit >= 1<<30 {
			s.Credit = 0
		}
		if s.Subscribers != 1 {
			text += fmt.Sprintf(" | state r%d subscribers=%d%s", s.Reader, s.Subscribers, formatOptions(stateOptions(&s)))
		} else {
			text += fmt.Sprintf(" | state r%d%s", s.Reader, formatOptions(stateOptions(&s)))
		}
	}
	for _, id := range f.Removed {
		text += fmt.Sprintf(" | remove r%d", id)
	}
	return text
}

func formatNotice(f *wire.Notice) (text string) {
	for _, e := range f.Events {
		// The place of any other event means nothing.
		if e.Kind == wire.ReaderLeased || e.Kind == wire.ReaderRefused {
			e.Place = wire.Place{}
		}
		text += fmt.Sprintf(" | %s r%d%s", events[e.Kind], e.Reader, formatOptions(eventOptions(&e)))
	}
	return text
}

// formatSpan writes what the frame covers, the messages that it carries, and then who gets which.
func formatSpan(f *wire.Span) string {
	text := fmt.Sprintf("span %s covers=%s%s", spanKinds[f.Kind], Offsets(wire.Ranges{f.Covers}), formatOptions(optionsOf(f)))
	text += formatCarried(f.Parcel, f.Carried)
	for _, t := range f.Targets {
		text += strings.TrimSuffix(fmt.Sprintf(" | r%d %s", t.Reader, Offsets(t.Offsets)), " ")
	}
	return text
}

// span reads what formatSpan writes before the targets. A span that names no covers= covers what it carries.
func (l *Line) span(f *wire.Span) {
	f.Kind = wire.SpanKind(l.oneOf(spanKinds))
	var covers wire.Ranges
	l.Option("covers", &covers)
	f.Parcel, f.Carried = l.carried()
	f.Covers = hull(covers.Union(f.Carried))
	f.Times = []wire.StoredAt{{End: f.Covers.End}}
}

// Reader takes the next word as a reader, such as r1.
func (l *Line) Reader() (reader wire.GroupID) {
	l.parse(strings.TrimPrefix(l.Next(), "r"), &reader)
	return reader
}

// Start takes the next word as where a reader starts: now, oldest, or at, which goes with a place.
func (l *Line) Start() wire.Start { return wire.Start(l.oneOf(starts)) }

// readFrame is the short form of a Follow that adds one reader, and gives its state.
func (l *Line) readFrame() *wire.Follow {
	added := l.newReader()
	return &wire.Follow{Channel: 1, Seq: 1, Added: []wire.NewReader{added}, States: []wire.ReaderState{l.readerState(added.Reader)}}
}

func (l *Line) newReader() wire.NewReader {
	r := wire.NewReader{Reader: l.Reader(), Start: l.Start()}
	l.options(newReaderOptions(&r))
	return r
}

// readerState has one subscriber and ample credit, unless the line says otherwise.
func (l *Line) readerState(reader wire.GroupID) wire.ReaderState {
	s := wire.ReaderState{Reader: reader, Subscribers: 1, Credit: ampleBytes}
	l.Option("subscribers", &s.Subscribers)
	l.options(stateOptions(&s))
	return s
}

func (l *Line) addToFollow(f *wire.Follow) {
	switch l.oneOf([]string{"add", "state", "remove"}) {
	case 0:
		f.Added = append(f.Added, l.newReader())
	case 1:
		f.States = append(f.States, l.readerState(l.Reader()))
	default:
		f.Removed = append(f.Removed, l.Reader())
	}
}

func (l *Line) addToNotice(f *wire.Notice) {
	e := wire.ReaderEvent{Kind: wire.ReaderEventKind(l.oneOf(events)), Reader: l.Reader()}
	l.options(eventOptions(&e))
	f.Events = append(f.Events, e)
}

func (l *Line) addToSpan(f *wire.Span) {
	t := wire.SpanTarget{Reader: l.Reader()}
	if l.More() {
		l.Scan(&t.Offsets)
	}
	f.Targets = append(f.Targets, t)
}

func newReaderOptions(r *wire.NewReader) []option {
	return []option{{"next", &r.Place.Next}, {"since", &r.Place.Since}, {"topic", &r.Topic}, {"filter", &r.Filter}, {"relay", &r.Relay}}
}

func stateOptions(s *wire.ReaderState) []option {
	return []option{{"credit", &s.Credit}, {"applied", &s.Applied}, {"renew", &s.Renew}}
}

func eventOptions(e *wire.ReaderEvent) []option {
	return []option{{"next", &e.Place.Next}, {"since", &e.Place.Since}, {"error", &e.Error}}
}
