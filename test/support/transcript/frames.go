package transcript

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/internal/wire"
)

var (
	verdicts = []string{wire.Ack: "ack", wire.Release: "release", wire.Return: "return", wire.Crash: "crash",
		wire.Strand: "strand", wire.Claim: "claim", wire.Reject: "reject", wire.Try: "try"}
	outcomes = []string{wire.Stored: "stored", wire.Refused: "refused", wire.Resend: "resend", wire.Unknown: "unknown"}
)

// ampleBytes is the credit in bytes of a demand that names none. Format leaves out any credit of a gibibyte or more.
const ampleBytes = 1 << 40

// Format writes a frame of a channel on one line, without the channel and without fields that are zero.
// The test of this package has an example of each kind.
func Format(frame wire.Frame) string {
	name, options := nameOf(frame), optionsOf(frame)
	text := name + formatOptions(options)
	switch f := frame.(type) {
	case *wire.Put:
		text += bodies(f.Batch)
	case *wire.Receipt:
		text = name + " " + outcomes[f.Outcome] + formatOptions(options)
	case *wire.Recall:
		text += fmt.Sprintf(" g%d %s", f.Group, Offsets(f.Offsets))
	case *wire.Deliver:
		text += formatDeliver(f)
	case *wire.Confirm:
		for _, r := range f.Refusals {
			text += fmt.Sprintf(" | refuse g%d%s", r.Group, formatOptions(refusalOptions(&r)))
		}
	case *wire.Report:
		text += formatReport(f)
	case *wire.Follow:
		text += formatFollow(f)
	case *wire.Notice:
		text += formatNotice(f)
	case *wire.Span:
		text = formatSpan(f)
	case *wire.Pull:
		text += " " + Offsets(wire.Ranges{f.Range})
	}
	return text
}

// formatDeliver writes the messages that the frame carries, and then who gets which.
func formatDeliver(f *wire.Deliver) string {
	text := formatCarried(f.Parcel, f.Carried)
	for _, t := range f.Targets {
		text += fmt.Sprintf(" | g%d %s%s", t.Group, Offsets(t.Offsets), formatOptions(stampOptions(&t.Stamp)))
	}
	return text
}

func formatCarried(parcel wire.Parcel, carried wire.Ranges) (text string) {
	if len(carried) > 0 {
		text = " " + Offsets(carried)
	}
	for _, encoded := range parcel.Messages(carried) {
		text += bodies(encoded)
	}
	return text
}

func formatReport(f *wire.Report) (text string) {
	for _, g := range f.Added {
		text += fmt.Sprintf(" | add g%d%s", g.Group, formatOptions(interestOptions(&g.Interest)))
	}
	for _, d := range f.Demands {
		if d.Bytes >= 1<<30 {
			d.Bytes = 0
		}
		text += fmt.Sprintf(" | demand g%d consumers=%d weight=%d messages=%d%s",
			d.Group, d.Consumers, d.Weight, d.Messages, formatOptions([]option{{"bytes", &d.Bytes}}))
	}
	for _, s := range f.Settlements {
		text += fmt.Sprintf(" | %s g%d", verdicts[s.Verdict], s.Group)
		if len(s.Offsets) > 0 {
			text += " " + Offsets(s.Offsets)
		}
		text += formatOptions(settlementOptions(&s))
	}
	for _, g := range f.Removed {
		text += fmt.Sprintf(" | remove g%d", g)
	}
	return text
}

// Frame takes the rest of the line as a frame on that channel, in the form that Format writes.
// A demand has one consumer, a weight of one and ample bytes unless it says otherwise.
func (l *Line) Frame(on wire.Channel) wire.ChannelFrame {
	head := l.clause()
	frame := head.blankFrame(on)
	head.options(optionsOf(frame))
	switch f := frame.(type) {
	case *wire.Put:
		f.Batch, f.Count = head.batch()
	case *wire.Receipt:
		f.Outcome = wire.Outcome(head.oneOf(outcomes))
	case *wire.Recall:
		f.Group = head.Group()
		head.Scan(&f.Offsets)
	case *wire.Deliver:
		f.Parcel, f.Carried = head.carried()
		f.Batch = hull(f.Carried)
	case *wire.Span:
		head.span(f)
	case *wire.Pull:
		var wanted wire.Ranges
		head.Scan(&wanted)
		f.Range = hull(wanted)
	}
	head.end()
	for l.More() {
		clause := l.clause()
		clause.addTo(frame)
		clause.end()
	}
	return frame
}

func (l *Line) end() {
	if l.More() {
		l.Fatalf("%q is no part of the frame", l.words)
	}
}

func (l *Line) blankFrame(on wire.Channel) wire.ChannelFrame {
	frames := []wire.ChannelFrame{
		&wire.Open{Channel: on}, &wire.Opened{Channel: on}, &wire.Close{Channel: on}, &wire.Closed{Channel: on},
		&wire.Put{Channel: on}, &wire.Ask{Channel: on}, &wire.Grant{Channel: on}, &wire.Receipt{Channel: on},
		&wire.Report{Channel: on}, &wire.Deliver{Channel: on}, &wire.Recall{Channel: on}, &wire.Confirm{Channel: on},
		&wire.Gap{Channel: on}, &wire.StopPuts{Channel: on}, &wire.PutsStopped{Channel: on},
		&wire.Follow{Channel: on}, &wire.Notice{Channel: on}, &wire.Span{Channel: on}, &wire.Pull{Channel: on},
		&wire.AwaitApplied{Channel: on}, &wire.Applied{Channel: on},
	}
	names := make([]string, len(frames))
	for i, frame := range frames {
		names[i] = nameOf(frame)
	}
	return frames[l.oneOf(names)]
}

// oneOf takes the next word, and returns its index among the names.
func (l *Line) oneOf(names []string) int {
	word := l.Next()
	i := slices.Index(names, word)
	if i < 0 {
		l.Fatalf("%q is not one of %q", word, names)
	}
	return i
}

// Group takes the next word as a group, such as g1.
func (l *Line) Group() (group wire.GroupID) {
	l.parse(strings.TrimPrefix(l.Next(), "g"), &group)
	return group
}

// Interest takes the options that describe what a group wants.
func (l *Line) Interest() (interest wire.Interest) {
	l.options(interestOptions(&interest))
	return interest
}

// carried reads the offsets and the messages of a delivery or a span.
func (l *Line) carried() (parcel wire.Parcel, carried wire.Ranges) {
	if !l.More() {
		return parcel, nil
	}
	l.Scan(&carried)
	batch, _ := l.batch()
	parcel, err := wire.NewParcel(carried, batch)
	if err != nil {
		l.Fatalf("a frame needs one message for each offset")
	}
	return parcel, carried
}

// hull is the least range that has all the offsets.
func hull(offsets wire.Ranges) wire.Range {
	if len(offsets) == 0 {
		return wire.Range{}
	}
	return wire.Range{First: offsets[0].First, End: offsets[len(offsets)-1].End}
}

// addTo reads one element of a frame's lists.
func (l *Line) addTo(frame wire.Frame) {
	switch f := frame.(type) {
	case *wire.Deliver:
		t := wire.Target{Group: l.Group()}
		l.Scan(&t.Offsets)
		l.options(stampOptions(&t.Stamp))
		f.Targets = append(f.Targets, t)
	case *wire.Confirm:
		l.oneOf([]string{"refuse"})
		r := wire.Refusal{Group: l.Group()}
		l.options(refusalOptions(&r))
		f.Refusals = append(f.Refusals, r)
	case *wire.Report:
		l.addToReport(f)
	case *wire.Follow:
		l.addToFollow(f)
	case *wire.Notice:
		l.addToNotice(f)
	case *wire.Span:
		l.addToSpan(f)
	}
}

func (l *Line) addToReport(f *wire.Report) {
	switch {
	case l.Flag("add"):
		f.Added = append(f.Added, wire.NewGroup{Group: l.Group(), Interest: l.Interest()})
	case l.Flag("remove"):
		f.Removed = append(f.Removed, l.Group())
	case l.Flag("demand"):
		d := wire.Demand{Group: l.Group(), Consumers: 1, Weight: 1, Bytes: ampleBytes}
		l.options([]option{{"consumers", &d.Consumers}, {"weight", &d.Weight}, {"messages", &d.Messages}, {"bytes", &d.Bytes}})
		f.Demands = append(f.Demands, d)
	default:
		s := wire.Settlement{Verdict: wire.Verdict(l.oneOf(verdicts)), Group: l.Group()}
		l.options(settlementOptions(&s))
		if l.More() {
			l.Scan(&s.Offsets)
		}
		f.Settlements = append(f.Settlements, s)
	}
}

var wordBoundary = regexp.MustCompile(`([a-z])([A-Z])`)

// nameOf spells a frame's type in lower case: a StopPuts is "stop-puts".
func nameOf(frame wire.Frame) string {
	return strings.ToLower(wordBoundary.ReplaceAllString(reflect.TypeOf(frame).Elem().Name(), "$1-$2"))
}

// optionsOf returns those of a frame's fields that are written as options.
func optionsOf(frame wire.Frame) []option {
	switch f := frame.(type) {
	case *wire.Open:
		return []option{{"queue", &f.Queue}, {"again", &f.Again}}
	case *wire.Opened:
		return []option{{"hops", &f.Hops}, {"generation", &f.Queue.Generation}, {"head", &f.Head}}
	case *wire.Closed:
		return []option{{"error", &f.Error}}
	case *wire.Put:
		return []option{{"tag", &f.Tag}, {"producer", &f.Producer}, {"seq", &f.Seq}, {"granted", &f.Granted}}
	case *wire.Ask:
		return []option{{"cost", &f.Cost}}
	case *wire.Receipt:
		return []option{{"tag", &f.Tag}, {"offset", &f.Offset}, {"count", &f.Count},
			{"duplicates", &f.Duplicates}, {"matched", &f.Matched}, {"error", &f.Error}}
	case *wire.Report:
		return []option{{"seq", &f.Seq}}
	case *wire.Deliver:
		return []option{{"from-log", &f.FromLog}, {"keep", &f.Keep}, {"forget", &f.Forget}}
	case *wire.Confirm:
		return []option{{"seq", &f.Seq}}
	case *wire.Follow:
		return []option{{"seq", &f.Seq}}
	case *wire.Notice:
		return []option{{"seq", &f.Seq}, {"head", &f.Head}, {"floor", &f.Floor}}
	case *wire.Span:
		return []option{{"floor", &f.Floor}}
	case *wire.AwaitApplied:
		return []option{{"through", &f.Through}}
	case *wire.Applied:
		return []option{{"through", &f.Through}}
	}
	return nil
}

func interestOptions(i *wire.Interest) []option {
	return []option{{"app", &i.App}, {"app-filter", &i.AppFilter}, {"topic", &i.Topic}, {"filter", &i.Filter},
		{"priority", &i.Priority}, {"dead", &i.Dead}, {"generation", &i.Generation}, {"consumer", &i.ConsumerID}}
}

func stampOptions(s *wire.Stamp) []option {
	return []option{{"failures", &s.Failures}, {"charges", &s.Charges}, {"suspect", &s.Suspect}, {"epoch", &s.Epoch}, {"reason", &s.Reason}}
}

func settlementOptions(s *wire.Settlement) []option {
	return []option{{"wait", &s.Wait}, {"charges", &s.Charges}, {"reason", &s.Reason}}
}

func refusalOptions(r *wire.Refusal) []option {
	return []option{{"error", &r.Error}, {"generation", &r.Generation}}
}
