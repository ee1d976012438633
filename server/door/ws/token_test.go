package ws_test

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

func TestANewTokenChecksEverySubscriptionAgain(t *testing.T) {
	s := newSite(t)
	issuer := s.AddIssuer(client.IssuerSettings{Name: "shop", Get: []string{"state", "stream", "priority"}})
	entry := func(topic string) client.Message { return client.Message{Topic: topic, Body: []byte(topic)} }
	s.put("state/board", entry("a"), entry("b"))
	s.put("stream/news", entry("a"), entry("b"))
	before := issuer.Token("7", []string{"state/board?topic=a", "stream/news?topic=a", "priority/jobs"}, nil)
	after := issuer.Token("7", []string{"state/board?topic=b", "stream/news?topic=b"}, nil)

	state, stream, worker := s.connectAs(before), s.connectAs(before), s.connectAs(before)
	state.Send(frame{"op": "listen", "id": 1, "queue": "state/board"})
	same(t, "the entries", texts(collect(state, "messages", 1), "body"), "[a]")
	cursor := state.Expect("live").Text("cursor")
	stream.Call(frame{"op": "listen", "id": 1, "queue": "stream/news"}, "live")
	worker.Call(frame{"op": "consume", "id": 1, "queue": "jobs"}, "ok")

	// story lists what a client is told, but for the answer to its renewal, until it is live again.
	story := func(c *wsclient.Client, answers int) (told []string) {
		for live := false; !live || answers > 0; {
			switch f := c.Next(); f.Text("op") {
			case "ok":
				answers--
			case "live":
				live = f["live"] == true
			default:
				told = append(append(told, f.Text("op")), texts(f.List("messages"), "body")...)
			}
		}
		return told
	}
	renewal := frame{"op": "token", "id": 9, "token": after}
	state.Send(renewal)
	same(t, "a reader of state", story(state, 1), "[gap messages b]")
	stream.Send(renewal)
	same(t, "a reader of a stream", story(stream, 1), "[]")
	s.put("stream/news", entry("a"), entry("b"))
	same(t, "the next of the stream", texts(collect(stream, "messages", 1), "body"), "[b]")
	worker.Send(renewal)
	answers := map[string]frame{}
	for range 2 {
		f := worker.Next()
		answers[f.Text("op")] = f
	}
	refused(t, answers["error"], "forbidden", "jobs")

	for token, want := range map[string]string{before: "[]", after: "[gap messages b]"} {
		c := s.connectAs(token)
		c.Send(frame{"op": "listen", "id": 1, "queue": "state/board", "from": cursor})
		same(t, "a reader that resumes", story(c, 0), want)
	}
	// The cursor that a paced listener is given first must not spare it the gap.
	same(t, "the first cursor", s.connectAs(after).Call(frame{"op": "listen", "id": 1, "queue": "state/board", "from": cursor, "paced": true}, "ok").Text("cursor"), "")

	refused(t, state.Call(frame{"op": "listen", "id": 2, "queue": "stream/news", "whole": true}, "error"), "forbidden", "only some topics")
	refused(t, state.Call(frame{"op": "token", "id": 9, "token": issuer.Token("8", nil, nil)}, "error"), "conflict", "another user")
	refused(t, state.Call(frame{"op": "token", "id": 9, "token": s.Token}, "error"), "conflict", "another user")
	refused(t, state.Call(frame{"op": "token", "id": 9, "token": "nonsense"}, "error"), "unauthorized", "")
	quiet(state)
}

func TestAConnectionEndsWithItsTokenUnlessThatIsRenewed(t *testing.T) {
	s := newSite(t)
	issuer := s.AddIssuer(client.IssuerSettings{Name: "shop", Get: []string{"stream"}})
	brief := issuer.Sign(map[string]any{"sub": "7", "exp": time.Now().Add(4 * time.Second).Unix()})
	lapsing, renewing := s.connectAs(brief), s.connectAs(brief)
	if left := renewing.Call(frame{"op": "token", "id": 1, "token": issuer.Token("7", nil, nil)}, "ok").Int("expires_in"); left < 3_000_000 {
		t.Errorf("the new token lasts for %d ms", left)
	}
	closedWith(t, lapsing, "unauthorized", "expired")
	quiet(renewing)
	s.Check(s.Admin.RemoveIssuer(s.Ctx, "shop"))
	closedWith(t, renewing, "unauthorized", "shop")
}

func TestAUsersSubscriptionsAreCountedAcrossItsConnections(t *testing.T) {
	s := newSite(t)
	token := s.AddIssuer(client.IssuerSettings{Name: "shop", Get: []string{"stream"}, MaxSubscriptions: 1}).Token("7", []string{"stream/s"}, nil)
	first, second := s.connectAs(token), s.connectAs(token)
	listen := frame{"op": "listen", "id": 1, "queue": "stream/s"}
	first.Call(listen, "live")
	refused(t, second.Call(listen, "error"), "limit", "")
	first.Conn.Close()
	s.Await("the subscription is free", func() bool {
		second.Send(listen)
		return second.Next().Text("op") == "live"
	})
}

func TestAUserCannotMakeAPartitionRememberProducersWithoutEnd(t *testing.T) {
	s := newSite(t)
	issuer := s.AddIssuer(client.IssuerSettings{Name: "shop", Put: []string{"stream"}, MaxPutRate: 10_000})
	connect := func(user string) *wsclient.Client { return s.connectAs(issuer.Token(user, nil, []string{"stream/s"})) }
	// refusal makes puts until one is refused, and returns nil if none is.
	refusal := func(put func(n int) frame) frame {
		for n := range 300 {
			if answer := put(n); answer.Text("op") == "error" {
				return answer
			}
		}
		return nil
	}
	ask := func(c *wsclient.Client, put frame) frame {
		c.Send(put)
		return c.Next()
	}
	leaping, orderly := connect("leaping"), connect("orderly")
	refused(t, refusal(func(n int) frame { return ask(leaping, numbered("stream/s", n<<20, 1, "x")) }), "limit", "new producers")
	for user, put := range map[string]frame{"plain": {"op": "put", "id": 1, "queue": "stream/s", "messages": bodies("x")}, "named": numbered("stream/s", 0, 1, "x")} {
		refused(t, refusal(func(n int) frame {
			c := connect(user)
			defer c.Conn.Close()
			if user == "named" {
				put["producer"] = strconv.Itoa(n)
			}
			return ask(c, put)
		}), "limit", "new producers")
	}
	// A producer that goes on at another connection, or with its next epoch, is not new. Nor is a service held to the limit.
	connect("named").Call(frame{"op": "put", "id": 1, "queue": "stream/s", "producer": "0", "seq": 2, "messages": bodies("x")}, "receipts")
	same(t, "the refusal of epochs", refusal(func(n int) frame { return ask(orderly, numbered("stream/s", n, 1, "x")) }), frame(nil))
	service := s.connect()
	same(t, "the refusal of a service", refusal(func(n int) frame { return ask(service, numbered("stream/s", n<<20, 1, "x")) }), frame(nil))
}

func TestAReaderOfAStreamThatIsBehindKeepsItsPlaceUnderNewGrants(t *testing.T) {
	s := newSite(t)
	const count = 200
	m := testcluster.Padded(0, 10_000)
	m.Topic = "a"
	s.put("stream/s", slices.Repeat([]client.Message{m}, count)...)
	issuer := s.AddIssuer(client.IssuerSettings{Name: "shop", Get: []string{"stream"}})
	c := s.connectAs(issuer.Token("7", []string{"stream/s?topic=a"}, nil))
	c.Call(frame{"op": "listen", "id": 1, "queue": "stream/s", "from": 0, "paced": true}, "ok")
	c.Send(frame{"op": "token", "id": 2, "token": issuer.Token("7", []string{"stream/s"}, nil)})
	next := 0
	for f := c.Next(); f["live"] != true; f = c.Next() {
		for _, m := range f.List("messages") {
			same(t, "the offset", m.Int("offset"), next)
			next++
		}
		if seq := f.Int("seq"); seq != 0 {
			c.Send(frame{"op": "applied", "id": 1, "seq": seq})
		}
	}
	same(t, "the messages", next, count)
}

func TestNewGrantsBringNoLeaseWhileAnEarlierMessageIsUnapplied(t *testing.T) {
	s := newSite(t)
	issuer := s.AddIssuer(client.IssuerSettings{Name: "shop", Get: []string{"stream"}, Coherent: true})
	c := s.connectAs(issuer.Token("7", []string{"stream/s?topic=a"}, nil))
	listen := func(id int) {
		c.Call(frame{"op": "listen", "id": id, "queue": "stream/s", "coherent": true}, "ok")
		c.Expect("live")
	}
	listen(1)
	s.put("stream/s", client.Message{Topic: "a"})
	seq := c.Expect("messages").Int("seq")
	c.Send(frame{"op": "token", "id": 9, "token": issuer.Token("7", []string{"stream/s"}, nil)})
	for renewed, live := false, false; !renewed || !live; {
		f := c.Next()
		renewed, live = renewed || f.Int("id") == 9, live || f["live"] == true
	}
	c.Send(frame{"op": "lease", "id": 1, "asked": 1})
	// The lease of a later listener would come second.
	listen(2)
	same(t, "the first with a lease", c.Call(frame{"op": "lease", "id": 2, "asked": 1}, "lease").Int("id"), 2)
	same(t, "the next", c.Call(frame{"op": "applied", "id": 1, "seq": seq}, "lease").Int("id"), 1)
}

func TestAUsersConnectionHasFewProducersAndCalls(t *testing.T) {
	s := newSite(t)
	_, url := openDoor(t, s.AddProxy("edge").Server)
	token := s.AddIssuer(client.IssuerSettings{Name: "shop", Put: []string{"stream"}}).Token("7", nil, []string{"stream/s"})
	c := wsclient.Connect(t, url, wsclient.Msgpack, token)
	put := numbered("stream/s", 0, 1, "x")
	for n := range 16 {
		put["producer"] = strconv.Itoa(n)
		c.Send(put)
	}
	put["producer"] = "one too many"
	c.Send(put)
	answers := map[string]int{}
	for range 17 {
		f := c.Next()
		answers[f.Text("op")+" "+f.Text("code")]++
	}
	same(t, "the answers", answers, map[string]int{"receipts ": 16, "error limit": 1})
	put["seq"] = 2
	refused(t, c.Call(put, "error"), "resend", "an earlier one of its epoch has failed")

	s.Nodes[0].Close()
	for id := 1; id <= 17; id++ {
		c.Send(frame{"op": "wait_applied", "id": id, "queue": "stream/s", "offset": 100})
	}
	refused(t, c.Call(frame{"op": "ping"}, "error"), "limit", "16 calls")
}

func TestAUserWithAllItsConnectionsCanRenewItsToken(t *testing.T) {
	s := newSite(t)
	issuer := s.AddIssuer(client.IssuerSettings{Name: "shop", Get: []string{"stream"}, MaxSubscriptions: 1})
	token := issuer.Token("7", nil, nil)
	var c *wsclient.Client
	for range 33 {
		c = s.connectAs(token)
	}
	c.Call(frame{"op": "token", "id": 1, "token": issuer.Token("7", []string{"stream/s"}, nil)}, "ok")
}
