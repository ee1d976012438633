package sdk

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// ask makes a request in the background, and returns what waits for its replies: count of them, or all if count is 0.
func (s site) ask(ctx context.Context, from *client.Client, queue string, m client.Message, count int) func() ([]string, error) {
	var bodies []string
	var failure error
	var asking sync.WaitGroup
	asking.Go(func() {
		for reply, err := range from.Replies(ctx, queue, m) {
			failure = err
			if err == nil {
				bodies = append(bodies, string(reply.Body))
			}
			if len(bodies) == count {
				return
			}
		}
	})
	return func() ([]string, error) {
		asking.Wait()
		return bodies, failure
	}
}

func (s site) expectReplies(wait func() ([]string, error), want ...string) {
	s.T.Helper()
	if got, err := wait(); err != nil || !slices.Equal(got, want) {
		s.T.Fatalf("the replies are %q and %v, want %q", got, err, want)
	}
}

func (s site) replyQueues() (names []string) {
	for _, q := range Must(s.Admin.Queues(s.Ctx))(s.T) {
		if model.IsReplyQueue(q.Name) {
			names = append(names, q.Name)
		}
	}
	return names
}

func TestManyRequestsAtOnceShareOneQueueAndEachGetsItsOwnReply(t *testing.T) {
	s := newSite(t, 3)
	for range 2 {
		worker := s.Consumer(s.client(), "echo", client.ConsumerOptions{})
		go func() {
			_ = worker.Run(s.Ctx, 8, func(ctx context.Context, d *client.Delivery) error { return d.Reply(ctx, d.Message) })
		}()
	}
	requester := s.client()
	var asking sync.WaitGroup
	for n := range 200 {
		asking.Go(func() {
			reply, err := requester.Request(s.Ctx, "echo", Numbered(n))
			if err != nil || Number(reply) != n || reply.Props["n"] != int64(n) || reply.Topic != Numbered(n).Topic || reply.IsRequest() {
				t.Errorf("request %d got %+v, %v", n, reply, err)
			}
		})
	}
	asking.Wait()
	queues := s.replyQueues()
	if len(queues) != 1 {
		t.Fatalf("the reply queues are %q", queues)
	}
	s.AwaitDrained(queues[0])
	s.Check(requester.Close())
	if len(s.replyQueues()) != 0 {
		t.Error("the reply queue has outlived its owner")
	}
}

func TestEachAppRepliesOnceHoweverOftenItIsGivenTheRequest(t *testing.T) {
	s := newSite(t, 1)
	const queue = "fanout/quotes"
	north, south := s.Consumer(s.client(), queue, client.ConsumerOptions{App: "north"}), s.Consumer(s.client(), queue, client.ConsumerOptions{App: "south"})
	wait := s.ask(s.Ctx, s.client(), queue, text("price?"), 3)

	s.Check(s.Take(north, 1)[0].Reply(s.Ctx, text("north")))
	s.Check(north.Close())
	again := s.Take(s.Consumer(s.client(), queue, client.ConsumerOptions{App: "north"}), 1)[0]
	s.Check(again.Reply(s.Ctx, text("north, repeated")))
	s.Check(again.Reply(s.Ctx, text("north, continued")))
	s.Check(s.Take(south, 1)[0].Reply(s.Ctx, text("south")))
	s.expectReplies(wait, "north", "north, continued", "south")
}

func TestABroadcastRequestEndsWhenAllThatItReachedHaveReplied(t *testing.T) {
	s := newSite(t, 1)
	const queue = "broadcast/roll-call"
	requester, shared := s.client(), s.client()
	s.Listen(s.client(), queue, client.ListenOptions{Topic: "other"})
	s.expectError(errorOf(requester.Request(s.Ctx, queue, text("anybody?"))), client.ErrNoSubscribers, queue)

	var subscribers []*client.Subscriber
	for _, at := range []*client.Client{shared, shared, requester} {
		subscribers = append(subscribers, s.Listen(at, queue, client.ListenOptions{}))
	}
	wait := s.ask(s.Ctx, requester, queue, text("anybody?"), 0)
	for i, subscriber := range subscribers {
		s.Check(s.Next(subscriber).Reply(s.Ctx, text(strconv.Itoa(i))))
	}
	s.expectReplies(wait, "0", "1", "2")
}

func TestALateReplyIsNotTakenForThatOfTheNextRequest(t *testing.T) {
	s := newSite(t, 1)
	requester, worker := s.client(), s.Consumer(s.client(), "work", client.ConsumerOptions{})
	impatient, giveUp := context.WithCancel(s.Ctx)
	wait := s.ask(impatient, requester, "work", text("first"), 1)
	first := s.Take(worker, 1)[0]
	giveUp()
	s.expectError(errorOf(wait()), client.ErrOutcomeUnknown, "")

	wait = s.ask(s.Ctx, requester, "work", text("second"), 1)
	second := s.Take(worker, 1)[0]
	s.Check(first.Reply(s.Ctx, first.Message))
	s.Check(second.Reply(s.Ctx, second.Message))
	s.expectReplies(wait, "second")
	s.AwaitDrained(s.replyQueues()[0])
}

func TestARequesterThatHasGoneIsNoFailureAndGetsNoNewQueue(t *testing.T) {
	s := newSite(t, 3)
	for _, repliedBefore := range []bool{false, true} {
		requester, replier := s.client(), s.client()
		worker := s.Consumer(replier, "work", client.ConsumerOptions{})
		wait := s.ask(s.Ctx, requester, "work", text("request"), 2)
		d := s.Take(worker, 1)[0]
		if repliedBefore {
			s.Check(d.Reply(s.Ctx, text("early")))
		}
		s.Check(requester.Close())
		s.expectError(errorOf(wait()), client.ErrOutcomeUnknown, "closed")
		for range 3 {
			s.Check(d.Reply(s.Ctx, text("late")))
		}
		d.Ack()
		s.Check(replier.Close())
		if len(s.replyQueues()) != 0 {
			t.Fatal("the reply made its queue anew")
		}
	}
}

func TestARequestThatIsPassedOnIsAnsweredFromThere(t *testing.T) {
	s := newSite(t, 1)
	router := s.client()
	wait := s.ask(s.Ctx, s.client(), "front", text("request"), 1)
	Must(s.Producer(router, "back").Put(s.Ctx, s.Take(s.Consumer(router, "front", client.ConsumerOptions{}), 1)[0].Message))(t)
	s.Check(s.Take(s.Consumer(s.client(), "back", client.ConsumerOptions{}), 1)[0].Reply(s.Ctx, text("reply")))
	s.expectReplies(wait, "reply")
}

func TestARequestGoesToAQueueThatWasRemovedAndMadeAgain(t *testing.T) {
	s := newSite(t, 1)
	requester := s.client()
	for round := range 2 {
		wait := s.ask(s.Ctx, requester, "work", Numbered(round), 1)
		d := s.Take(s.Consumer(s.client(), "work", client.ConsumerOptions{}), 1)[0]
		s.Check(d.Reply(s.Ctx, d.Message))
		s.expectReplies(wait, strconv.Itoa(round))

		watcher := s.Consumer(requester, "work", client.ConsumerOptions{Filter: "false"})
		s.Check(s.Admin.RemoveQueue(s.Ctx, "work"))
		for _, err := range watcher.Messages(s.Ctx) {
			s.expectError(err, client.ErrNotFound, "")
		}
		s.Await("the name is free", func() bool { return errorOf(s.client().Producer(s.Ctx, "work", client.ProducerOptions{})) == nil })
	}
}

func TestAReplyGoesToNothingButAReplyQueue(t *testing.T) {
	s := newSite(t, 1)
	s.Producer(s.client(), "payments")
	var forged []wire.Message
	for _, address := range []string{"", "priority/payments", "priority/payments 1", "payments 1", "priority/~short 1", "priority/new 1"} {
		forged = append(forged, wire.Message{ReplyTo: []byte(address)})
	}
	s.putRaw("priority/work", forged...)
	for _, d := range s.Take(s.Consumer(s.client(), "work", client.ConsumerOptions{}), len(forged)) {
		s.expectError(d.Reply(s.Ctx, text("pay me")), client.ErrInvalid, "not a request")
	}
	if queues := Must(s.Admin.Queues(s.Ctx))(t); len(queues) != 2 || s.Info("payments").NextOffset != 0 {
		t.Errorf("the queues are %+v", queues)
	}
}

func TestAClientsTokenRemovesNoQueueButAReplyQueue(t *testing.T) {
	s := newSite(t, 1)
	s.Put(s.Producer(s.client(), "payments"), 0, 1)
	l, info := s.dialRaw(func(wire.Frame) {}), s.Info("payments")
	for name, want := range map[string]model.Code{info.Name: model.CodeForbidden, model.ReplyQueueOf("secret"): model.CodeForbidden, model.ReplyQueueOf(""): model.CodeNotFound} {
		body := Must(json.Marshal(wire.Aim{Name: name, Location: model.Location{ID: model.QueueID(info.ID), Partition: model.PartitionID(info.Partition)}}))(t)
		if _, err := l.Call(s.Ctx, wire.Call{Method: wire.MethodReplyQueueRm, Body: body}); err == nil || model.AsError(err).Code != want {
			t.Errorf("%s: got %v, want %s", name, err, want)
		}
	}
	s.Same("the messages", s.Drain(s.Consumer(s.client(), "payments", client.ConsumerOptions{}), 1), []int{0})
}
