package leaf

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/transcript"
)

// TestTranscripts runs each file against one attachment, whose timeout is 5 s. These are the inputs:
//
//	attach QUEUE [secret=S] [SETTINGS]   makes the attachment, and opens a channel
//	start QUEUE [SETTINGS]               the same with the server's answer, and no output
//	domain SETTINGS                      what the next "opened" says: id=N ack-timeout=D idle-delete=D exclusive ordered
//	server FRAME                         a frame on the latest channel; "stale FRAME" is one on the channel before
//	link-lost [silence=D], link-up       the link ends, and another begins
//	wait D                               time passes
//	status                               whether the path is live, and whether the link is stuck
//	producer, consumer, subscription     adds a user: its name follows, and then its options
//	reader NAME now|oldest|at            the same for a stream or a state queue
//	NAME ...                             a call of that user, as its do method reads it
//
// The first report is number 2, because the first channel opens with no group to report, which uses up number 1.
func TestTranscripts(t *testing.T) {
	transcript.Run(t, "testdata/transcripts", func(*testing.T) transcript.Machine { return newScript() })
}

// script is the host of a transcript's attachment.
type script struct {
	*Attachment
	lines []string
	// queue is what the server says when it opens a channel.
	queue       model.Queue
	now, wakeAt time.Duration
	draws       uint64
	link        *transcript.Link
	lastChannel wire.Channel
	users       map[string]interface{ do(*transcript.Line) }
}

func newScript() *script {
	s := &script{users: map[string]interface{ do(*transcript.Line) }{}}
	s.link = &transcript.Link{Name: "server", Lines: &s.lines}
	return s
}

func (s *script) say(format string, args ...any) {
	s.lines = append(s.lines, fmt.Sprintf(format, args...))
}

// ampleBytes matches the credit in bytes of a consumer whose transcript sets no bound on them.
var ampleBytes = regexp.MustCompile(` bytes=\d{9,}`)

func (s *script) Output() []string {
	lines := s.lines
	for i := range lines {
		lines[i] = ampleBytes.ReplaceAllString(lines[i], "")
	}
	s.lines = nil
	return lines
}

func (s *script) Now() time.Duration         { return s.now }
func (s *script) WakeAt(at time.Duration)    { s.wakeAt = at }
func (s *script) ChannelClosed(wire.Channel) {}

// Random gives 1, 0, 2, 0 and so on, which makes the producer IDs 1, 2 and so on.
func (s *script) Random() uint64 {
	s.draws++
	return s.draws % 2 * (s.draws + 1) / 2
}

func (s *script) NewChannel() (Link, wire.Channel) {
	if s.link == nil {
		return nil, 0
	}
	s.lastChannel++
	return s.link, s.lastChannel
}

func (s *script) Changed() {
	if s.Err() != nil {
		s.say("the attachment ends: %v", s.Err())
	}
}

func (s *script) Broadcast(d *wire.Deliver) {
	for _, target := range d.Targets {
		if user, ok := s.Subscriber(target.Group).(*scriptedSubscription); ok {
			s.say("%s gets %s", user.name, transcript.Offsets(target.Offsets))
		}
	}
}

func (s *script) Do(l *transcript.Line) {
	switch word := l.Next(); word {
	case "attach":
		s.attach(l)
	case "start":
		s.attach(l)
		s.receive(&wire.Opened{Channel: s.lastChannel})
		s.lines = nil
	case "domain":
		s.readSettings(l)
	case "server":
		s.receive(l.Frame(s.lastChannel))
	case "stale":
		s.receive(l.Frame(s.lastChannel - 1))
	case "link-lost":
		var silence time.Duration
		l.Option("silence", &silence)
		lost := s.link
		lost.Lines = new([]string)
		s.link = nil
		s.LinkLost(lost, "the link ended", silence)
	case "link-up":
		s.link = &transcript.Link{Name: "server", Lines: &s.lines}
		s.Open()
	case "wait":
		var span time.Duration
		l.Scan(&span)
		s.advanceTo(s.now + span)
	case "status":
		s.say("live=%t stuck=%t", s.Live(), s.StuckOn() != nil)
	case "producer":
		s.addProducer(l.Next(), l)
	case "consumer":
		s.addConsumer(l.Next(), l)
	case "subscription":
		s.addSubscription(l.Next(), l)
	case "reader":
		s.addReader(l.Next(), l)
	default:
		if s.users[word] == nil {
			l.Fatalf("%q is neither an input nor a user", word)
		}
		s.users[word].do(l)
	}
}

func (s *script) attach(l *transcript.Line) {
	name := l.Next()
	mode, _, _ := strings.Cut(name, "/")
	s.queue.ID = 1
	s.queue.Domain.Mode = model.Mode(mode)
	s.readSettings(l)
	var secret string
	l.Option("secret", &secret)
	s.Attachment = New(s, name, secret, 5*time.Second)
	s.Open()
}

func (s *script) readSettings(l *transcript.Line) {
	l.Option("id", &s.queue.ID)
	l.Option("ack-timeout", &s.queue.Domain.AckTimeout)
	l.Option("idle-delete", &s.queue.Domain.IdleDelete)
	l.Option("exclusive", &s.queue.Domain.Exclusive)
	l.Option("ordered", &s.queue.Domain.Ordered)
}

func (s *script) receive(frame wire.ChannelFrame) {
	if opened, ok := frame.(*wire.Opened); ok {
		s.queue.Generation = opened.Queue.Generation
		opened.Queue = s.queue
	}
	if err := s.Handle(frame); err != nil {
		s.say("the link must close: %v", err)
	}
}

// advanceTo ticks only when the attachment has asked for it, so a deadline that it does not tell its host is missed.
func (s *script) advanceTo(end time.Duration) {
	for s.wakeAt != 0 && s.wakeAt <= end {
		s.now = s.wakeAt
		s.wakeAt = 0
		s.Tick()
	}
	s.now = end
}

type scriptedProducer struct {
	*Producer
	script *script
	name   string
	bodies map[*Batch][]string
	wait   *AppliedWait
}

func (s *script) addProducer(name string, l *transcript.Line) {
	options := ProducerOptions{BatchBytes: 1 << 20, StopAtFailure: l.Flag("stop-at-failure")}
	l.Option("batch-bytes", &options.BatchBytes)
	if l.Option("first-seq", &options.FirstSeq) {
		options.ID = wire.ProducerID{77}
	}
	var rule string
	l.Option("on-lost-path", &rule)
	options.OnLostPath = map[string]OnLostPath{"stop": Stop, "repeat": Repeat}[rule]
	p := &scriptedProducer{script: s, name: name, bodies: map[*Batch][]string{}}
	p.Producer = s.NewProducer(options, p.finished)
	s.users[name] = p
}

func (p *scriptedProducer) do(l *transcript.Line) {
	switch word := l.Next(); word {
	case "put":
		for l.More() {
			p.put(l.Message())
		}
	case "put-large":
		p.put(wire.Message{Body: make([]byte, wire.FreePutBytes)})
	case "await-applied":
		p.wait = p.AwaitApplied(func(err error) { p.script.say("%s has waited: %v", p.name, cmp.Or[any](err, "all is applied")) })
	case "cancel":
		p.wait.Cancel()
	case "resume":
		p.script.say("%s resumes: %t", p.name, p.Resume())
	case "close":
		p.Close()
		p.Detach()
	default:
		l.Fatalf("a producer cannot %q", word)
	}
}

func (p *scriptedProducer) put(m wire.Message) {
	if err := p.Err(); err != nil {
		p.script.say("%s does not take %s: %v", p.name, m.Body, err)
		return
	}
	b, _ := p.Add(&m)
	p.bodies[b] = append(p.bodies[b], string(m.Body))
	p.Send()
}

func (p *scriptedProducer) finished(b *Batch) {
	for position, body := range p.bodies[b] {
		switch offset, duplicate := b.Receipt.OffsetAt(position); {
		case b.Err != nil && position >= b.Receipt.Count:
			p.script.say("%s: %s fails: %v", p.name, body, b.Err)
		case position < len(b.Receipt.Matched):
			p.script.say("%s: %s is sent to %d", p.name, body, b.Receipt.Matched[position])
		case duplicate:
			p.script.say("%s: %s is a duplicate of %d", p.name, body, offset)
		default:
			p.script.say("%s: %s is stored at %d", p.name, body, offset)
		}
	}
}

type scriptedConsumer struct {
	*Consumer
	script *script
	name   string
	taken  map[uint64]*Holding
}

func readConsumerOptions(l *transcript.Line, o *ConsumerOptions) {
	l.Option("app", &o.App)
	l.Option("filter", &o.Filter)
	l.Option("priority", &o.Priority)
	l.Option("window", &o.Window)
	l.Option("window-bytes", &o.WindowBytes)
	l.Option("limit", &o.Limit)
	l.Option("polled", &o.Polled)
	l.Option("forwards", &o.Forwards)
	var kept wire.Ranges
	if l.Option("keeps", &kept) {
		o.Keeps = kept.Has
	}
}

func (s *script) addConsumer(name string, l *transcript.Line) {
	options := ConsumerOptions{Window: 10, WindowBytes: wire.MaxWindowBytes}
	readConsumerOptions(l, &options)
	c := &scriptedConsumer{script: s, name: name, taken: map[uint64]*Holding{}}
	var err error
	c.Consumer, err = s.NewConsumer(options, wire.ConsumerID{Opened: int64(len(s.users) + 1)}, c)
	if err != nil {
		l.Fatalf("%v", err)
	}
	c.Announce()
	s.users[name] = c
}

func (c *scriptedConsumer) Arrived(*Slab) {}
func (c *scriptedConsumer) Drained(*Slab) {}
func (c *scriptedConsumer) Wake()         {}

func (c *scriptedConsumer) TakenAway(h *Holding, _ error) {
	c.script.say("%s loses %d", c.name, h.Offset)
}

func (c *scriptedConsumer) do(l *transcript.Line) {
	verdicts := map[string]wire.Verdict{"ack": wire.Ack, "release": wire.Release, "reject": wire.Reject, "return": wire.Return}
	var err error
	switch word := l.Next(); word {
	case "take":
		c.take(l)
	case "ack", "release", "reject", "return":
		verdict := Verdict{Kind: verdicts[word]}
		l.Option("wait", &verdict.Wait)
		l.Option("reason", &verdict.Reason)
		for _, h := range c.named(l) {
			h.Settle(verdict)
		}
	case "extend":
		for _, h := range c.named(l) {
			c.script.say("%s still holds %d: %t", c.name, h.Offset, h.Extend())
		}
	case "committed":
		for _, h := range c.named(l) {
			c.script.say("%s: the verdict on %d is committed: %t", c.name, h.Offset, h.Judged() && h.Committed(h.VerdictSeq()))
		}
	case "set":
		options := c.Options()
		readConsumerOptions(l, &options)
		err = c.SetOptions(options)
	case "pause", "resume":
		err = c.SetPaused(word == "pause")
		c.Announce()
	case "ask":
		var more int
		l.Scan(&more)
		c.Ask(more)
	case "asks":
		c.Asked()
	case "crashes":
		c.Crash()
		c.Close()
	case "waits":
		c.Waiting(1)
	case "close":
		c.Close()
	case "status":
		c.script.say("%s: held=%d available=%d unconfirmed=%t", c.name, c.Held(), c.Available(), c.Unconfirmed())
		err = c.Err()
	default:
		l.Fatalf("a consumer cannot %q", word)
	}
	if err != nil {
		c.script.say("%s: %v", c.name, err)
	}
}

// take takes one message, or as many as the line says.
func (c *scriptedConsumer) take(l *transcript.Line) {
	count := 1
	if l.More() {
		l.Scan(&count)
	}
	for range count {
		h := c.Take()
		if h == nil {
			c.script.say("%s gets nothing", c.name)
			return
		}
		c.taken[h.Offset] = h
		c.script.say("%s takes %d", c.name, h.Offset)
	}
}

// named reads offsets, and returns the holding that was last taken of each.
func (c *scriptedConsumer) named(l *transcript.Line) (holdings []*Holding) {
	var offsets wire.Ranges
	l.Scan(&offsets)
	for offset := range offsets.Offsets {
		holdings = append(holdings, c.taken[offset])
	}
	if slices.Contains(holdings, nil) {
		l.Fatalf("%s has not taken all of these", c.name)
	}
	return holdings
}

type scriptedSubscription struct {
	*Subscription
	script *script
	name   string
}

func (s *script) addSubscription(name string, l *transcript.Line) {
	user := &scriptedSubscription{script: s, name: name}
	user.Subscription = s.Subscribe(l.Interest(), user)
	user.EveryLoss = l.Flag("every-loss")
	s.Expect(user.Join())
	s.users[name] = user
}

func (s *scriptedSubscription) Gap(gap Gap) {
	if gap.Loss {
		s.script.say("%s has a gap, live=%t", s.name, gap.Live)
	} else {
		s.script.say("%s is live", s.name)
	}
}

func (s *scriptedSubscription) Ended(reason error) { s.script.say("%s ends: %v", s.name, reason) }

func (s *scriptedSubscription) do(l *transcript.Line) {
	switch word := l.Next(); word {
	case "join":
		s.script.Expect(s.Join())
	case "leave":
		s.script.Expect(s.Leave())
	case "close":
		s.Close()
	default:
		l.Fatalf("a subscription cannot %q", word)
	}
}
