package transcript

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/stream"
)

// Link is a routing.Peer that writes each frame into a transcript, as "name <- frame".
type Link struct {
	Name string
	// Lines is the transcript's output, which all its links share.
	Lines *[]string

	stalled bool
	drained []func()
}

// Send writes a frame.
func (l *Link) Send(frame wire.Frame) { *l.Lines = append(*l.Lines, l.Name+" <- "+Format(frame)) }

// Fail writes that the link was ended.
func (l *Link) Fail(reason error) { *l.Lines = append(*l.Lines, l.Name+" is cut off: "+reason.Error()) }

// Backlog is beyond every limit while the link is stalled, and otherwise 0.
func (l *Link) Backlog() int {
	if l.stalled {
		return 1 << 30
	}
	return 0
}

// WhenDrained calls notify when the link stops being stalled.
func (l *Link) WhenDrained(notify func()) { l.drained = append(l.drained, notify) }

func (l *Link) drain() {
	waiting := l.drained
	l.stalled, l.drained = false, nil
	for _, notify := range waiting {
		notify()
	}
}

// Children does for a hop what its loop would: it attaches channels, and gives the hop their frames.
// An input starts with the name of a child, which is attached when it is first named. Then comes one of these:
//
//	consume g1 credit=2 app=a    a report that adds a group, with one consumer and by default credit for 100 messages
//	ack g1 0-3                   a report with only that element, which may be any but "add"
//	put a b                      a put, which by default has the child's next tag and sequence number
//	read r1 oldest topic=a renew a Follow that adds a reader of a stream or of state, by default with ample credit
//	state r1 applied=4           a Follow with only that element
//	closes, crashes, is-lost     the channel ends: by a Close, with its client, or with the hop at its other end
//	stalls, drains               the link stops being read, or catches up
//
// or a whole frame, as Line.Frame reads it. To the hop of a stream or of state, a child is a client unless its name starts with "hop".
type Children struct {
	Lines  []string
	Credit *routing.PutCredit
	byName map[string]*child
}

type child struct {
	Link
	// channel is nil between channels. The producer and its numbers outlive them, as a client's do.
	channel          *routing.Child
	producer         wire.ProducerID
	lastTag, lastSeq uint64
}

// Output returns the lines that were written since the last call.
func (cs *Children) Output() []string {
	lines := cs.Lines
	cs.Lines = nil
	return lines
}

// Forget drops the channels of a hop that has ended.
func (cs *Children) Forget() {
	for _, c := range cs.byName {
		c.channel = nil
	}
}

// attach leaves out of the transcript an Opened that comes at once, unless the input asks for it with "open".
func (cs *Children) attach(hop routing.Hop, name string, showOpened bool) *child {
	if cs.byName == nil {
		cs.byName = map[string]*child{}
	}
	c := cs.byName[name]
	if c == nil {
		c = &child{Link: Link{Name: name, Lines: &cs.Lines}, producer: wire.ProducerID{uint64(len(cs.byName) + 1)}}
		cs.byName[name] = c
	}
	if c.channel == nil {
		written := len(cs.Lines)
		c.channel = hop.Router().Attach(routing.NewBranch(&c.Link, cs.Credit), 1)
		hop.Attached(c.channel)
		if !showOpened {
			cs.Lines = cs.Lines[:written]
		}
	}
	return c
}

// Do takes an input of a child. The caller must then flush the hop, and grant credit for puts.
func (cs *Children) Do(hop routing.Hop, now time.Time, l *Line) {
	name := l.Next()
	c := cs.attach(hop, name, l.Peek() == "open")
	readers := stream.Of(hop)
	if readers != nil {
		c.channel.Client = !strings.HasPrefix(name, "hop")
	}
	endings := map[string]wire.Verdict{"closes": wire.Return, "crashes": wire.Crash, "is-lost": wire.Strand}
	verdict, ends := endings[l.Peek()]
	switch {
	case ends:
		l.Next()
		var silence time.Duration
		l.Option("silent", &silence)
		for readers != nil && !readers.Detach(c.channel, verdict == wire.Return && c.channel.Client) {
		}
		for detach := hop.Router().Detach(c.channel, verdict, silence); !detach(); {
		}
		c.channel = nil
	case l.Flag("stalls"):
		c.stalled = true
	case l.Flag("drains"):
		c.drain()
	default:
		if err := c.give(hop, now, l.frameFromChild()); err != nil {
			c.Fail(err)
		}
	}
	hop.Wake()
}

// frameFromChild is Frame with the short forms of reports and of Follow.
func (l *Line) frameFromChild() wire.Frame {
	word := l.Peek()
	if word == "demand" || word == "remove" || slices.Contains(verdicts, word) {
		l.words = append([]string{"report", "|"}, l.words...)
	}
	if word == "state" {
		l.words = append([]string{"follow", "|"}, l.words...)
		f := l.Frame(1).(*wire.Follow)
		if slices.ContainsFunc(f.States, func(s wire.ReaderState) bool { return s.Renew }) {
			f.Seq = 1
		}
		return f
	}
	if word == "read" {
		l.Next()
		return l.readFrame()
	}
	if word != "consume" {
		return l.Frame(1)
	}
	l.Next()
	demand := wire.Demand{Group: l.Group(), Consumers: 1, Messages: 100, Bytes: ampleBytes}
	report := &wire.Report{Channel: 1}
	l.options([]option{{"seq", &report.Seq}, {"credit", &demand.Messages}, {"bytes", &demand.Bytes}, {"consumers", &demand.Consumers}})
	demand.Weight = demand.Consumers
	report.Added = []wire.NewGroup{{Group: demand.Group, Interest: l.Interest()}}
	report.Demands = []wire.Demand{demand}
	for l.More() {
		if clause := l.clause(); clause.More() {
			clause.addTo(report)
			clause.end()
		}
	}
	return report
}

func (c *child) give(hop routing.Hop, now time.Time, frame wire.Frame) (err error) {
	switch f := frame.(type) {
	case *wire.Report:
		for done := false; !done; {
			done, err = hop.Router().Apply(c.channel, f)
		}
	case *wire.Follow, *wire.Pull, *wire.AwaitApplied:
		for done := false; !done; {
			done, err = stream.Of(hop).FromChild(c.channel, f.(wire.ChannelFrame))
		}
	case *wire.Ask:
		err = c.channel.Ask(f)
	case *wire.PutsStopped:
		c.channel.StoppedPuts()
	case *wire.Put:
		c.number(f)
		ticket, err := c.channel.Admit(f)
		if err != nil {
			return err
		}
		return hop.Put(now, f, ticket)
	}
	return err
}

// number fills in what the input has left out of a put.
func (c *child) number(put *wire.Put) {
	c.lastTag++
	put.Tag = cmp.Or(put.Tag, c.lastTag)
	put.Producer = cmp.Or(put.Producer, c.producer)
	put.Seq = cmp.Or(put.Seq, c.lastSeq+1)
	c.lastSeq = max(c.lastSeq, put.Seq)
}
