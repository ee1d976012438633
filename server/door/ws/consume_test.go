package ws_test

import (
	"fmt"
	"testing"
	"time"

	gobwas "github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

func settle(list string, messages ...frame) frame {
	var tags []int64
	for _, m := range messages {
		tags = append(tags, m.Int("tag"))
	}
	return frame{"op": "settle", "consumer": 1, list: tags}
}

func (s *site) putNumbers(queue string, count int) { s.Put(s.Producer(s.Dial(), queue), 0, count) }

func TestEveryVerdict(t *testing.T) {
	s := newSite(t)
	s.putNumbers("jobs", 4)
	c := s.connect()
	c.Call(frame{"op": "consume", "id": 1, "queue": "jobs", "window": 1}, "ok")
	next := func(offset, attempt int) frame {
		t.Helper()
		m := collect(c, "deliveries", 1)[0]
		same(t, "offset and attempt", []int64{m.Int("offset"), m.Int("attempt")}, []int{offset, attempt})
		return m
	}
	stale := next(0, 1)
	c.Send(settle("return", stale))
	m := next(0, 1)
	// A tag names one delivery, and not the message.
	late := settle("ack", stale)
	late["id"] = 2
	same(t, "not held", c.Call(late, "ok")["not_held"], []int64{stale.Int("tag")})
	c.Send(settle("ack", m))
	rejection := settle("reject", next(1, 1))
	rejection["reason"] = "it is bad"
	c.Send(rejection)
	c.Send(settle("ack", next(2, 1)))
	release := settle("release", next(3, 1))
	release["delay"] = 0
	c.Send(release)
	committed := settle("ack", next(3, 2))
	committed["id"] = 2
	same(t, "not held", c.Call(committed, "ok")["not_held"], "[]")
	c.Call(frame{"op": "stop", "id": 1}, "stopped")

	c.Call(frame{"op": "consume", "id": 1, "queue": "jobs", "dead": true}, "ok")
	same(t, "the reason", next(1, 1)["reason"], "it is bad")
}

func TestOnlyAConsumerThatVanishesCostsAnAttempt(t *testing.T) {
	s := newSite(t)
	s.domain(client.DomainSettings{Name: "work", Mode: client.Priority, RetryDelay: new(time.Millisecond)})
	for name, end := range map[string]struct {
		attempt int
		do      func(*wsclient.Client)
	}{
		"stop":    {1, func(c *wsclient.Client) { c.Send(frame{"op": "stop", "id": 1}) }},
		"close":   {1, func(c *wsclient.Client) { _ = wsutil.WriteClientMessage(c.Conn, gobwas.OpClose, nil) }},
		"reset":   {2, func(c *wsclient.Client) { c.Conn.Close() }},
		"silence": {2, func(*wsclient.Client) {}},
	} {
		t.Run(name, func(t *testing.T) {
			s, queue := s.in(t), "work/"+name
			s.putNumbers(queue, 1)
			c := wsclient.Dial(t, s.url, wsclient.Msgpack, nil)
			hello := frame{"op": "hello", "token": s.Token}
			if name == "silence" {
				hello["timeout"] = 1000
			}
			c.Call(hello, "welcome")
			c.Call(frame{"op": "consume", "id": 1, "queue": queue}, "ok")
			collect(c, "deliveries", 1)
			end.do(c)
			same(t, "the attempt", s.Take(s.Consumer(s.Dial(), queue, client.ConsumerOptions{}), 1)[0].Attempt, end.attempt)
		})
	}
}

func TestTheAckTimeoutOfAPrefetchedMessageRunsFromWhenItIsTaken(t *testing.T) {
	s := newSite(t)
	s.domain(client.DomainSettings{Name: "timed", Mode: client.Priority, AckTimeout: new(time.Second), RetryDelay: new(time.Millisecond)})
	s.putNumbers("timed/q", 3)
	c := s.connect()
	c.Call(frame{"op": "consume", "id": 1, "queue": "timed/q", "prefetch": true}, "ok")
	c.Send(settle("extend", collect(c, "deliveries", 3)[0]))
	for lost := 0; lost < 3; {
		lost += len(c.Expect("lost")["tags"].([]any))
	}
	// It hangs, and so gets nothing until it asks.
	quiet(c)
	c.Send(frame{"op": "settle", "consumer": 1})
	attempts := map[int64]int64{}
	for _, m := range collect(c, "deliveries", 3) {
		attempts[m.Int("offset")] = m.Int("attempt")
	}
	same(t, "the attempts", attempts, "map[0:2 1:1 2:1]")

	s.putNumbers("timed/plain", 1)
	plain := s.connect()
	plain.Call(frame{"op": "consume", "id": 1, "queue": "timed/plain"}, "ok")
	same(t, "timed", plain.Expect("deliveries")["timed"], true)
	plain.Expect("lost")
	same(t, "the attempt", collect(plain, "deliveries", 1)[0].Int("attempt"), 2)
}

func TestAConsumerChangesAndKeepsItsPlace(t *testing.T) {
	s := newSite(t)
	s.domain(client.DomainSettings{Name: "one", Mode: client.Priority, Exclusive: new(true)})
	active, standby := s.connect(), s.connect()
	since := active.Call(frame{"op": "consume", "id": 1, "queue": "one/q"}, "ok").Text("since")
	standby.Call(frame{"op": "consume", "id": 1, "queue": "one/q"}, "ok")
	var epoch int64
	goesTo := func(c *wsclient.Client) {
		t.Helper()
		s.putNumbers("one/q", 1)
		m := collect(c, "deliveries", 1)[0]
		if m.Int("epoch") <= epoch {
			t.Fatalf("epoch %d follows %d", m.Int("epoch"), epoch)
		}
		epoch = m.Int("epoch")
		ack := settle("ack", m)
		ack["id"] = 3
		c.Call(ack, "ok")
	}
	change := func(c *wsclient.Client, name string, value any) {
		t.Helper()
		c.Call(frame{"op": "change", "id": 2, "consumer": 1, name: value}, "ok")
	}
	goesTo(active)
	change(active, "paused", true)
	goesTo(standby)
	active.Call(frame{"op": "stop", "id": 1}, "stopped")
	active.Call(frame{"op": "consume", "id": 1, "queue": "one/q", "since": since, "priority": 1, "paused": true}, "ok")
	s.putNumbers("one/q", 1)
	standby.Send(settle("ack", collect(standby, "deliveries", 1)...))
	change(active, "paused", false)
	goesTo(active)
	change(standby, "priority", 2)
	goesTo(standby)
	refused(t, standby.Call(frame{"op": "change", "id": 2, "consumer": 1, "filter": "a ="}, "error"), "bad_filter", "column")
}

func TestRequestsAndRepliesCrossBetweenTheDoorAndGo(t *testing.T) {
	s := newSite(t)
	c, goClient := s.connect(), s.Dial()
	inbox := c.Call(frame{"op": "consume", "id": 1, "secret": "a secret of some length"}, "ok").Text("queue")
	c.Call(frame{"op": "put", "id": 2, "queue": "quotes", "reply_to": inbox + " 5", "messages": bodies("SFO")}, "receipts")
	s.Check(s.Take(s.Consumer(goClient, "quotes", client.ConsumerOptions{}), 1)[0].Reply(s.Ctx, client.Message{Body: []byte("42")}))
	reply := collect(c, "deliveries", 1)[0]
	same(t, "the reply", []string{reply.Text("body"), reply.Text("reply_to")}, "[42 5 priority/quotes/default#1]")
	refused(t, s.connectAs(s.Invite("client")).Call(frame{"op": "consume", "id": 1, "queue": inbox}, "error"), "forbidden", "another client")

	worker := s.connect()
	worker.Call(frame{"op": "listen", "id": 1, "queue": "broadcast/who"}, "live")
	answered := make(chan string)
	go func() {
		reply, err := goClient.Request(s.Ctx, "broadcast/who", client.Message{Body: []byte("?")})
		answered <- fmt.Sprint(string(reply.Body), err)
	}()
	worker.Call(frame{"op": "reply", "id": 2, "to": collect(worker, "messages", 1)[0]["reply_to"], "message": frame{"body": "me"}}, "ok")
	same(t, "the reply", <-answered, "me<nil>")
}

func TestARequesterMayMoveToTheServerOfItsWorker(t *testing.T) {
	s := newSite(t)
	_, elsewhere := openDoor(t, s.AddProxy("edge").Server)
	consume := frame{"op": "consume", "id": 1, "secret": "a secret of some length"}
	before := wsclient.Connect(t, elsewhere, wsclient.Msgpack, s.Token)
	inbox := before.Call(consume, "ok").Text("queue")
	before.Call(frame{"op": "stop", "id": 1}, "stopped")
	s.connect().Call(frame{"op": "reply", "id": 1, "to": inbox + " 1", "message": frame{"body": "42"}}, "ok")
	after := s.connect()
	after.Call(consume, "ok")
	same(t, "the reply", texts(collect(after, "deliveries", 1), "body"), "[42]")
}

func TestASettleIsAnsweredOnlyWhenItIsCommitted(t *testing.T) {
	s := newSite(t)
	_, url := openDoor(t, s.AddProxy("edge").Server)
	s.putNumbers("jobs", 1)
	c := wsclient.Connect(t, url, wsclient.Msgpack, s.Token)
	c.Call(frame{"op": "consume", "id": 1, "queue": "jobs"}, "ok")
	ack := settle("ack", collect(c, "deliveries", 1)...)
	s.Nodes[0].Close()
	same(t, "live", c.Expect("live")["live"], false)
	ack["id"] = 2
	c.Send(ack)
	for range 20 {
		quiet(c)
	}
	s.Nodes[0].Start()
	answer := c.Next()
	for answer.Int("id") != 2 {
		answer = c.Next()
	}
	same(t, "the answer", []any{answer["op"], answer["not_held"]}, "[ok []]")
	s.AwaitDrained("jobs")
}
