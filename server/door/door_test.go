package door_test

import (
	"cmp"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestMain(m *testing.M) { program.InProcess(m) }

// site is the doors' side of a node.
type site struct {
	*Cluster
	broker *door.Broker
}

func start(t *testing.T, tune ...func(*server.NodeConfig)) site {
	t.Parallel()
	c := Start(t, 1, tune...)
	return site{c, c.Nodes[0].Doors()}
}

func (s site) admit(invitation client.Invitation) *door.Token {
	return Must(s.broker.Admit(s.Ctx, Must(s.Admin.Invite(s.Ctx, invitation))(s.T), Patience))(s.T)
}

func (s site) borrow(token *door.Token, options driver.ProducerOptions) *driver.PooledProducer {
	p, _, err := token.Borrow(s.Ctx, "jobs", options)
	s.Check(err)
	return p
}

var anyClient = client.Invitation{Role: "client"}

// A batch may be compressed, and its size would then tell one token of another's bytes.
func TestEachTokenRepliesThroughItsOwnProducer(t *testing.T) {
	s := start(t)
	ann, bob, replies := s.admit(anyClient), s.admit(anyClient), model.ReplyQueueOf("secret")
	Must(bob.Forwarder(s.Ctx, replies, driver.ForwardOptions{Secret: "secret"}))(t)
	s.Check(ann.Reply(s.Ctx, driver.NewReplyTo(replies+" 1"), "mark", driver.Message{}))
	for token, want := range map[*door.Token]bool{ann: false, bob: true} {
		if _, fresh, err := token.Borrow(s.Ctx, replies, driver.ProducerOptions{}); err != nil || fresh != want {
			t.Errorf("fresh is %v and not %v: %v", fresh, want, err)
		}
	}
}

func TestWhatATokenMayNotDoMakesNoQueue(t *testing.T) {
	s := start(t)
	elsewhere := s.admit(client.Invitation{Role: "client", Put: []string{"fanout"}, Get: []string{"fanout"}})
	for role, token := range map[string]*door.Token{"client": elsewhere, "node": s.admit(client.Invitation{Role: "node"})} {
		_, _, putting := token.Borrow(s.Ctx, "jobs", driver.ProducerOptions{})
		_, polling := token.Poller(s.Ctx, "jobs", leaf.ConsumerOptions{}, time.Time{})
		_, listening := token.Listen(s.Ctx, "broadcast/news", driver.ListenOptions{})
		_, multiplexing := token.Multiplexer(s.Ctx, "broadcast/news", nil)
		for i, err := range []error{putting, polling, listening, multiplexing} {
			if !errors.Is(err, leaf.ErrForbidden) {
				t.Errorf("use %d with the %s's token gave %v", i, role, err)
			}
		}
	}
	replies, token := model.ReplyQueueOf("secret"), s.admit(anyClient)
	if _, err := token.Poller(s.Ctx, replies, leaf.ConsumerOptions{}, time.Time{}); !errors.Is(err, leaf.ErrForbidden) {
		t.Errorf("reading another's replies gave %v", err)
	}
	if _, _, err := token.Borrow(s.Ctx, replies, driver.ProducerOptions{}); !errors.Is(err, leaf.ErrNotFound) {
		t.Errorf("replying to nobody gave %v", err)
	}
	for _, queue := range []string{"jobs", "broadcast/news", replies} {
		if _, err := s.Admin.Queue(s.Ctx, queue); !errors.Is(err, client.ErrNotFound) {
			t.Errorf("looking for %s gave %v", queue, err)
		}
	}
}

func TestTwoTokensHaveOneProducerOnlyOneAfterTheOther(t *testing.T) {
	s := start(t)
	first, second := s.admit(anyClient), s.admit(anyClient)
	shared, alone := driver.ProducerOptions{}, driver.ProducerOptions{StopAtFailure: true}
	p := s.borrow(first, shared)
	if s.borrow(first, shared) != p {
		t.Error("a token does not share its producer")
	}
	if s.borrow(second, shared) == p {
		t.Error("two tokens share a producer")
	}
	p = s.borrow(first, alone)
	if s.borrow(first, alone) == p {
		t.Error("a producer that stops at a failure is shared")
	}
	p.Return()
	if s.borrow(second, alone) != p {
		t.Error("an idle producer is not used again")
	}
	if s.borrow(first, alone) == p {
		t.Error("a token gets back a producer that another has now")
	}
}

func TestTokensTakeNoConnectionButTheirConsumersCount(t *testing.T) {
	const consumers = 20
	s := start(t, func(config *server.NodeConfig) { config.MaxConnections, config.MaxConsumers = 2, consumers })
	for i := range consumers + 1 {
		_, err := s.admit(anyClient).Poller(s.Ctx, "jobs", leaf.ConsumerOptions{}, time.Time{})
		if i < consumers && err != nil || i == consumers && !errors.Is(err, leaf.ErrLimit) {
			t.Fatalf("poller %d gave %v", i, err)
		}
	}
}

func TestAKnownTokenNeedsItsSignature(t *testing.T) {
	s := start(t)
	text, other := s.Invite("client"), s.Invite("client")
	token := Must(s.broker.Admit(s.Ctx, text, Patience))(t)
	if Must(s.broker.Admit(s.Ctx, " "+text+"\n", Patience))(t) != token {
		t.Error("white space makes another token")
	}
	mixed := text[:strings.LastIndex(text, ".")] + other[strings.LastIndex(other, "."):]
	if _, err := s.broker.Admit(s.Ctx, mixed, Patience); !errors.Is(err, leaf.ErrUnauthorized) {
		t.Errorf("another token's signature gave %v", err)
	}
}

func TestARevocationDuringTheCheckIsNotMissed(t *testing.T) {
	var broker *door.Broker
	broker = door.NewBroker(door.Config{Authenticate: func(text string) (auth.Caller, error) {
		broker.Review(&model.View{Revoked: []string{"id"}})
		return auth.Caller{Token: text, ID: "id"}, nil
	}})
	defer broker.Close()
	if _, err := broker.Admit(t.Context(), "a.b", Patience); !errors.Is(err, leaf.ErrUnauthorized) {
		t.Errorf("the token gave %v", err)
	}
}

func TestATokenEndsWhenTheServerSaysThatItHasExpired(t *testing.T) {
	var checks atomic.Int64
	broker := door.NewBroker(door.Config{Now: time.Now, Authenticate: func(text string) (auth.Caller, error) {
		// The second check stands for a clock that has been set back.
		if checks.Add(1) <= 2 {
			return auth.Caller{Token: text, Expires: time.Now()}, nil
		}
		return auth.Caller{}, model.Errorf(model.CodeUnauthorized, "it expired")
	}})
	defer broker.Close()
	token := Must(broker.Admit(t.Context(), "a.b", Patience))(t)
	select {
	case <-token.Context().Done():
	case <-time.After(Patience):
	}
	if err := token.CheckGet("jobs"); !errors.Is(err, leaf.ErrUnauthorized) || checks.Load() != 3 {
		t.Errorf("after %d checks the token gives %v", checks.Load(), err)
	}
}

// pausingReceiver holds up the reader of the doors' connection, as a busy processor would, until it is closed.
type pausingReceiver chan struct{}

func (r pausingReceiver) Receive([]driver.Event, []driver.Match) { <-r }
func (pausingReceiver) Lost(string, error)                       {}

func TestLargeMessagesForOneTokenCostAnotherNoGap(t *testing.T) {
	const large, small = "broadcast/large", "broadcast/small"
	s := start(t)
	paused := make(pausingReceiver)
	resume := sync.OnceFunc(func() { close(paused) })
	defer resume()
	multiplexer := Must(s.admit(anyClient).Multiplexer(s.Ctx, large, paused))(t)
	Must(multiplexer.Join(s.Ctx, []string{""}))(t)
	bystander := Must(s.admit(anyClient).Listen(s.Ctx, small, driver.ListenOptions{}))(t)

	producer := s.Producer(s.Dial(), large)
	for _, size := range []int{1, 9 << 20, 9 << 20} {
		Must(producer.Put(s.Ctx, client.Message{Body: make([]byte, size)}))(t)
	}
	Must(s.Producer(s.Dial(), small).Put(s.Ctx, client.Message{Body: []byte("x")}))(t)
	resume()
	for event, err := range bystander.Messages(s.Ctx) {
		if err != nil || event.Gap != nil {
			t.Fatalf("the bystander got %+v and %v", event, err)
		}
		break
	}
}

// Options stand in for tokens here, since either gives a borrower a producer of its own.
func TestThePoolKeepsAnyNumberOfTokensProducers(t *testing.T) {
	s := start(t)
	token := s.admit(anyClient)
	var first *driver.PooledProducer
	for n := range 1100 {
		p := s.borrow(token, driver.ProducerOptions{BatchBytes: 1024 + n})
		p.Return()
		first = cmp.Or(first, p)
	}
	if err := first.Err(); err != nil {
		t.Errorf("the first producer ended with %v", err)
	}
}
