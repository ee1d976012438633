package door_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/door"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

var allModes = []string{"priority", "fanout", "broadcast", "stream", "state"}

// wideIssuer grants every built-in domain.
func (s site) wideIssuer(settings client.IssuerSettings) *Issuer {
	settings.Name, settings.Get, settings.Put = "shop", allModes, allModes
	return s.AddIssuer(settings)
}

func (s site) enter(text string) *door.Token {
	s.T.Helper()
	return Must(s.broker.Admit(s.Ctx, text, Patience))(s.T)
}

func (s site) wantCode(what string, err error, code door.Code) {
	s.T.Helper()
	if err == nil || door.ProblemOf(err).Code != code {
		s.T.Errorf("%s gave %v, want the code %s", what, err, code)
	}
}

func (s site) awaitEnd(what string, token *door.Token, code door.Code) {
	s.T.Helper()
	s.Await(what+" ends the token", func() bool { return token.Err() != nil })
	s.wantCode(what, token.Err(), code)
}

func (s site) put(token *door.Token, queue string, m driver.Message) driver.Receipt {
	s.T.Helper()
	messages := []driver.Message{m}
	s.Check(token.AdmitPuts(queue, messages))
	p, _, err := token.Borrow(s.Ctx, queue, driver.ProducerOptions{})
	s.Check(err)
	defer p.Return()
	return Must(p.Put(s.Ctx, &messages[0]))(s.T)
}

func TestAnEndUserWorksBehindChainedProxiesUntilItsIssuerIsRemoved(t *testing.T) {
	s := start(t)
	s.broker = s.AddProxy("outer", s.AddProxy("inner").Addr()).Doors()
	shop := s.AddIssuer(client.IssuerSettings{Name: "shop", Get: []string{"stream"}})
	text := shop.Token("ann", []string{"stream/news?topic=odd", "state"}, []string{"stream"})
	token := s.enter(text)
	s.wantCode("a get beyond the issuer's", token.CheckGet("state/board"), door.CodeForbidden)
	s.wantCode("a put beyond the issuer's", token.CheckPut("stream/news"), door.CodeForbidden)
	s.wantCode("a token without grants", s.enter(shop.Sign(map[string]any{"sub": "bob"})).CheckGet("stream/news"), door.CodeForbidden)

	// Finding a time is a call to a node, in the user's name.
	s.Put(s.Producer(s.Dial(), "stream/news"), 0, 2)
	subscriber := Must(token.Listen(s.Ctx, "stream/news", driver.ListenOptions{From: driver.From{Position: &model.Position{Ago: time.Hour}}}))(t)
	for event, err := range subscriber.Messages(s.Ctx) {
		if err != nil || event.Offset != 1 {
			t.Errorf("the user got %+v and %v", event, err)
		}
		break
	}

	_, err := client.Dial(s.Ctx, client.Config{Token: text, Addrs: []string{s.Nodes[0].Addr()}})
	if !errors.Is(err, client.ErrUnauthorized) || !strings.Contains(err.Error(), "end user's") {
		t.Errorf("the Go client gave %v", err)
	}

	s.Check(s.Admin.RemoveIssuer(s.Ctx, "shop"))
	s.awaitEnd("the removal", token, door.CodeUnauthorized)
	_, err = s.broker.Admit(s.Ctx, text, Patience)
	s.wantCode("coming back", err, door.CodeUnauthorized)
}

func TestReplacingAnIssuerEndsOnlyTheTokensThatItConcerns(t *testing.T) {
	s := start(t)
	first := s.AddIssuer(client.IssuerSettings{Name: "shop", Get: []string{"state", "stream"}})
	ofState, ofStream := s.enter(first.Token("ann", []string{"state/a"}, nil)), s.enter(first.Token("ann", []string{"stream/a"}, nil))

	settings := first.Settings
	settings.Get = []string{"fanout", "state", "stream/b"}
	second := s.AddIssuer(settings)
	s.awaitEnd("a narrower grant", ofStream, door.CodeUnavailable)
	s.Check(ofState.Err())

	text := second.Token("ann", []string{"state/a"}, nil)
	ofNewKey := s.enter(text)
	settings.Keys = second.Settings.Keys[1:]
	Must(s.Admin.AddIssuer(s.Ctx, settings))(t)
	s.awaitEnd("the removal of its key", ofState, door.CodeUnauthorized)
	s.Check(ofNewKey.Err())

	settings.MaxMessageSize = 7
	Must(s.Admin.AddIssuer(s.Ctx, settings))(t)
	s.awaitEnd("another limit", ofNewKey, door.CodeUnavailable)
	if got := s.enter(text).MaxMessageSize(); got != 7 {
		t.Errorf("afresh, the token's limit is %d", got)
	}

	brief := s.enter(second.Sign(map[string]any{"sub": "ann", "exp": float64(time.Now().UnixMilli())/1000 + 2.5}))
	s.awaitEnd("its expiry", brief, door.CodeUnauthorized)
}

func TestAUsersLimitsSpanItsTokens(t *testing.T) {
	s := start(t)
	shop := s.wideIssuer(client.IssuerSettings{MaxSubscriptions: 2, MaxPutRate: 1, MaxMessageSize: 20})
	text := shop.Token("ann", allModes, allModes)
	ann, annAgain, bob := s.enter(text), s.enter(shop.Token("ann", allModes[:1], allModes[:1])), s.enter(shop.Token("bob", allModes, allModes))
	if ann.Owner() != annAgain.Owner() || ann.Owner() == bob.Owner() {
		t.Errorf("the owners are %s, %s and %s", ann.Owner(), annAgain.Owner(), bob.Owner())
	}

	s.Check(errors.Join(ann.TakeSubscription(), annAgain.TakeSubscription(), bob.TakeSubscription()))
	s.wantCode("a third subscription", ann.TakeSubscription(), door.CodeLimit)
	annAgain.FreeSubscription()
	s.Check(ann.TakeSubscription())

	s.wantCode("a large body", ann.AdmitPuts("jobs", []driver.Message{{Body: make([]byte, 21)}}), door.CodeTooLarge)
	s.wantCode("large properties", ann.AdmitPuts("jobs", []driver.Message{{Props: map[string]any{"p": make([]byte, 21)}}}), door.CodeTooLarge)
	s.Check(ann.AdmitPuts("jobs", []driver.Message{{Body: make([]byte, 20)}, {}}))
	s.wantCode("puts beyond the rate", annAgain.AdmitPuts("jobs", make([]driver.Message, 2)), door.CodeLimit)
	s.Check(bob.AdmitPuts("jobs", make([]driver.Message, 2)))

	s.wantCode("coherence", ann.Narrow("stream/news", &driver.ListenOptions{Coherent: true}), door.CodeForbidden)
	s.wantCode("waiting for replies", ann.CheckConsume(model.ReplyQueueOf("secret"), "secret"), door.CodeForbidden)

	for range 32 {
		s.enter(text)
	}
	_, err := s.broker.Admit(s.Ctx, text, Patience)
	s.wantCode("one connection too many", err, door.CodeLimit)
	annAgain.Release()
	s.enter(text)
}

func TestAnEndUserMakesOnlyAQueueThatIsNamedInFull(t *testing.T) {
	s := start(t)
	s.broker = s.AddProxy("edge").Doors()
	token := s.enter(s.wideIssuer(client.IssuerSettings{}).Token("ann", []string{"stream", "priority"}, []string{"priority", "priority/named"}))
	_, _, putting := token.Borrow(s.Ctx, "jobs", driver.ProducerOptions{})
	_, polling := token.Poller(s.Ctx, "jobs", leaf.ConsumerOptions{}, time.Time{})
	_, listening := token.Listen(s.Ctx, "stream/news", driver.ListenOptions{})
	for _, err := range []error{putting, polling, listening} {
		s.wantCode("a queue that is new", err, door.CodeForbidden)
	}
	s.put(token, "named", driver.Message{})
	if queues := Must(s.Admin.Queues(s.Ctx))(t); len(queues) != 1 {
		t.Errorf("the queues are %+v", queues)
	}
	s.Producer(s.Dial(), "jobs")
	s.put(token, "jobs", driver.Message{})

	// The Redis door counts a stream's subscribers in a queue of its own.
	_, err := token.Multiplexer(s.Ctx, model.RosterOf("stream/news"), nil)
	s.wantCode("the roster of a stream that is new", err, door.CodeForbidden)
	s.Producer(s.Dial(), "stream/news")
	Must(token.Multiplexer(s.Ctx, model.RosterOf("stream/news"), nil))(t)
}

func TestAUsersMessageIDsAreItsOwn(t *testing.T) {
	s := start(t)
	shop := s.wideIssuer(client.IssuerSettings{})
	user := func(name string, get ...string) *door.Token { return s.enter(shop.Token(name, get, allModes)) }
	at := s.Dial()
	Must(s.Producer(at, "jobs").Put(s.Ctx, client.Message{ID: "1"}))(t)
	for i, token := range []*door.Token{user("ann"), user("bob"), user("ann", "state")} {
		if receipt := s.put(token, "jobs", driver.Message{ID: "1"}); receipt.Duplicate != (i == 2) {
			t.Errorf("put %d gave %+v", i, receipt)
		}
	}

	// A worker passes them all on, and none is taken for a duplicate there.
	onward := s.Producer(at, "done")
	deliveries := s.Take(s.Consumer(at, "jobs", client.ConsumerOptions{}), 3)
	for _, d := range deliveries {
		if receipt := Must(onward.Put(s.Ctx, d.Message))(t); d.ID != "1" || receipt.Duplicate {
			t.Errorf("a message with the ID %q gave %+v", d.ID, receipt)
		}
	}

	// A trail gives a user no way to the ID under which the worker will put a message back.
	s.put(user("bob"), "jobs", driver.Message{ID: "1", Trail: deliveries[0].Trail})
	if Must(s.Producer(at, "jobs").Put(s.Ctx, deliveries[0].Message))(t).Duplicate {
		t.Error("a user has kept the worker from putting a message back")
	}
}

// A roster is covered by the grant of its stream, and is itself a broadcast that no grant names.
func TestAnEndUserCannotUseARosterAsAQueue(t *testing.T) {
	s := start(t)
	granted := []string{"priority/my_jobs"}
	token := s.enter(s.wideIssuer(client.IssuerSettings{}).Token("ann", granted, granted))
	for _, roster := range []string{model.RosterOf("priority/my_jobs"), "broadcast/redis-subscribers:priority:my_jobs"} {
		_, _, putting := token.Borrow(s.Ctx, roster, driver.ProducerOptions{})
		s.wantCode("a put to "+roster, putting, door.CodeForbidden)
		_, listening := token.Listen(s.Ctx, roster, driver.ListenOptions{})
		s.wantCode("listening to "+roster, listening, door.CodeForbidden)
	}
	if queues := Must(s.Admin.Queues(s.Ctx))(t); len(queues) != 0 {
		t.Errorf("the user has made %d queues", len(queues))
	}
}

// A token can be spelled in any number of ways, so nothing that outlasts its use may be kept for each spelling.
func TestAUsersTokensShareAProducer(t *testing.T) {
	s := start(t)
	shop := s.wideIssuer(client.IssuerSettings{})
	borrow := func(user string, get ...string) *driver.PooledProducer {
		return s.borrow(s.enter(shop.Token(user, get, []string{"priority/jobs"})), driver.ProducerOptions{})
	}
	anns := borrow("ann")
	if borrow("ann", "state") != anns {
		t.Error("another token of the user has a producer of its own")
	}
	if borrow("bob") == anns {
		t.Error("two users share a producer")
	}
}

func TestAPutThatNoWaitCanHelpSaysSo(t *testing.T) {
	s := start(t)
	token := s.enter(s.wideIssuer(client.IssuerSettings{MaxPutRate: 1}).Token("ann", nil, allModes))
	err := token.AdmitPuts("jobs", make([]driver.Message, 3))
	s.wantCode("more than a burst", err, door.CodeLimit)
	if err == nil || !strings.Contains(err.Error(), "send fewer at a time") {
		t.Errorf("the refusal is %v", err)
	}
	s.Check(token.AdmitPuts("jobs", make([]driver.Message, 2)))
}
