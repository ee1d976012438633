//go:build unix

package behaviours

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
)

const maxMessageSize = 1000

var tooLarge = text(strings.Repeat("x", maxMessageSize+1))

func (s *scene) queueOfSmallMessages() string {
	return s.queueWith(client.DomainSettings{Name: "small", Mode: client.Priority, MaxMessageSize: new(maxMessageSize)})
}

// putter has an actor put in one queue, and remembers all that it was told.
type putter struct {
	*actor
	queue    string
	messages []message
	open     []*call
	outcomes []outcome
}

// put does not wait.
func (p *putter) put(messages ...message) {
	p.Helper()
	p.messages = append(p.messages, messages...)
	p.open = append(p.open, p.send(command{Op: "put", Queue: p.queue, Messages: messages}))
}

// fresh is messages that are unlike all before them.
func (p *putter) fresh(count int) []message { return numbered(len(p.messages), len(p.messages)+count) }

// putAroundARefusal puts messages of which one in the middle is too large.
func (p *putter) putAroundARefusal() { p.put(slices.Insert(p.fresh(6), 3, tooLarge)...) }

// check waits for the outcomes of the puts since the last check. Only one that is too large may fail, unless its code is allowed.
// The queue must have each message with a receipt at that offset, none that was refused, and none twice or out of order.
func (p *putter) check(allowed ...string) {
	p.Helper()
	checked := len(p.outcomes)
	for _, asked := range p.open {
		p.outcomes = append(p.outcomes, asked.succeed().Outcomes...)
	}
	p.open = nil
	p.same("the number of outcomes", len(p.outcomes), len(p.messages))
	var stored []string
	for m, err := range p.observer.Peek(p.ctx, p.queue, client.PeekOptions{}) {
		p.must(err)
		stored = append(stored, string(m.Body))
	}
	var want []string
	for i, got := range p.outcomes {
		body, usualCode := string(p.messages[i].Body), ""
		if len(body) > maxMessageSize {
			usualCode = "too_large"
		}
		if i >= checked && got.Code != usualCode && !slices.Contains(allowed, got.Code) {
			p.Fatalf("the put of %.10s has ended with %+v, want the code %q", body, got, usualCode)
		}
		if got.Code == "" {
			p.same("the receipt of "+body, got, outcome{Offset: uint64(len(want))})
		}
		if got.Code == "" || got.Code == "outcome_unknown" && slices.Contains(stored, body) {
			want = append(want, body)
		}
	}
	p.same("the queue's messages", stored, want)
}

func putsAreStoredOnceAndInOrder(s *scene) {
	p := &putter{actor: s.connect(s.language), queue: s.queueOfSmallMessages()}
	p.put(p.fresh(1)...)
	p.check()
	s.throughFaults(p.queue, func(strike func(...func())) {
		strike(func() { p.put(p.fresh(2)...) })
		p.put(p.fresh(100)...)
		p.check()
		p.putAroundARefusal()
		p.put(p.fresh(10)...)
		p.check()
	})
}

func TestAPutWhoseAnswerIsLostIsStoredOnce(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		first, second := s.startRelay(s.proxyAddrs[0]), s.startRelay(s.proxyAddrs[1])
		p := &putter{actor: s.connect(s.language, first.addr, second.addr), queue: s.queueOfSmallMessages()}
		loseAnswers := func(way *relay, putMore func()) {
			before := s.info(p.queue).NextOffset
			way.muted.Store(true)
			p.put(p.fresh(5)...)
			s.await("a put is stored", func() bool { return s.info(p.queue).NextOffset > before })
			putMore()
			p.put(p.fresh(5)...)
			s.suffer(killProxy, p.queue)
			way.muted.Store(false)
		}
		p.put(p.fresh(1)...)
		p.check()
		loseAnswers(first, func() {})
		p.check()

		// A WebSocket's second server cannot know that the first has refused the message too, since a limit may have changed.
		loseAnswers(second, p.putAroundARefusal)
		p.check("outcome_unknown")
		p.putAroundARefusal()
		p.check()
	})
}

func TestARefusalSaysWhyAndStoresNothing(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		a := s.connect(s.language)
		p := &putter{actor: a, queue: s.queueWith(client.DomainSettings{Name: "short", Mode: client.Priority, MaxMessages: new(int64(5))})}
		p.put(p.fresh(3)...)
		p.check()
		p.put(p.fresh(10)...)
		p.check("queue_full")
		s.same("the code of the last put", p.outcomes[12].Code, "queue_full")

		put := func(queue string, m message) outcome {
			return a.send(command{Op: "put", Queue: queue, Messages: []message{m}}).succeed().Outcomes[0]
		}
		s.must(s.observer.Admin().Purge(s.ctx, p.queue, client.PurgeOptions{}))
		once := message{ID: "once"}
		stored := put(p.queue, once)
		s.same("a put once there is room", stored, outcome{Offset: s.info(p.queue).NextOffset - 1})
		s.same("a put with the same ID", put(p.queue, once), outcome{Offset: stored.Offset, Duplicate: true})

		s.same("a put in no domain", put("nowhere/jobs", text("lost")).Code, "not_found")
		a.send(command{Op: "consume", Queue: s.queue("broadcast")}).end("wrong_mode")
		a.send(command{Op: "consume", Queue: p.queue, Filter: "n >"}).end("bad_filter")
		a.send(command{Op: "listen", Queue: p.queue}).end("wrong_mode")
		a.send(command{Op: "table", Queue: s.queue("stream")}).end("wrong_mode")
	})
}

func TestARevokedTokenEndsItsClientAndIsRefused(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		token, err := s.observer.Admin().Invite(s.ctx, client.Invitation{Role: "client", Get: []string{"stream"}})
		s.must(err)
		a := s.start(s.language)
		s.same("the failure to connect", a.connect(token, s.proxyAddrs), failure{})
		a.send(command{Op: "consume", Queue: s.queue("priority")}).end("forbidden")
		waiting := a.listen(s.queue("stream"), command{}).send(command{Op: "next"})
		s.must(s.observer.Admin().RevokeToken(s.ctx, token))
		waiting.end("unauthorized")
		s.same("the code for a new connection", a.connect(token, s.proxyAddrs).Code, "unauthorized")
	})
}

func TestEveryLanguageReadsTheValuesThatAnyHasPut(t *testing.T) {
	t.Parallel()
	const queue = "fanout/values"
	s := startSite(t, 1)
	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	messages := []message{
		{Body: everyByte, Topic: "eu.münchen", Key: "日本 🌳", Props: map[string]string{
			"most": "int:9223372036854775807", "least": "int:-9223372036854775808", "odd": "int:9007199254740993",
			"wide": "int:4294967296", "small": "int:-7", "zero": "int:0", "tenth": "float:0.1", "yes": "bool:true", "no": "bool:false",
			"text": "text:grüße 🌳", "empty": "text:", "bytes": "bytes:00ff80", "constructor": "text:a name that objects have",
		}},
		{},
		{Body: bytes.Repeat(everyByte, 8<<10)},
	}
	var consumers []*receiver
	for _, l := range languages {
		a := s.connect(l)
		consumers = append(consumers, a.consume(queue, command{App: l.name}))
		for _, got := range a.send(command{Op: "put", Queue: queue, Messages: messages}).succeed().Outcomes {
			s.same("the failure of a put", got.failure, failure{})
		}
	}
	for _, consumer := range consumers {
		for _, from := range languages {
			for _, want := range messages {
				got := consumer.next()
				if !bytes.Equal(got.Body, want.Body) || got.Topic != want.Topic || got.Key != want.Key || !maps.Equal(got.Props, want.Props) {
					t.Errorf("from %s, %s got %d bytes with %q, %q and %v, want %d bytes with %q, %q and %v", from.name, consumer.actor.name,
						len(got.Body), got.Topic, got.Key, got.Props, len(want.Body), want.Topic, want.Key, want.Props)
				}
			}
		}
	}
}
