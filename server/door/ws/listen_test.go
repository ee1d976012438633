package ws_test

import (
	"bytes"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/door/ws"
	"github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

func TestAMessageIsTheSameInBothFormats(t *testing.T) {
	s := newSite(t)
	binary, text := s.connect(), wsclient.Connect(t, s.url, wsclient.JSON, s.Token)
	for _, c := range []*wsclient.Client{binary, text} {
		c.Call(frame{"op": "listen", "id": 7, "queue": "stream/all"}, "live")
	}
	props := frame{"big": int64(math.MaxInt64), "small": int64(math.MinInt64), "whole": 2.0, "yes": true, "bytes": []byte{0, 255}, "word": "é"}
	sent := frame{"body": []byte{255, 0, 1}, "topic": "a.b", "key": []byte{255}, "id": "m1", "props": props}
	s.connect().Call(frame{"op": "put", "id": 1, "queue": "stream/all", "messages": []frame{sent}}, "receipts")

	got := collect(binary, "messages", 1)[0]
	for name, want := range sent {
		if name == "props" {
			want = map[string]any(props)
		}
		same(t, name, got[name], want)
	}
	if _, isFloat := got["props"].(map[string]any)["whole"].(float64); !isFloat {
		t.Errorf("a whole float has become %v", got["props"])
	}
	asJSON := collect(text, "messages", 1)[0]
	same(t, "the body in JSON", asJSON["body_base64"], "/wAB")
	same(t, "the properties in JSON", asJSON["props"], "map[big:9223372036854775807 bytes:map[base64:AP8=] small:-9223372036854775808 whole:2.0 word:é yes:true]")
	for _, name := range []string{"offset", "cursor", "time", "topic", "id", "trail"} {
		same(t, name, asJSON[name], got[name])
	}
	// What was received can be put again.
	binary.Call(frame{"op": "put", "id": 8, "queue": "stream/copy", "messages": []frame{got}}, "receipts")
	text.Call(frame{"op": "put", "id": 8, "queue": "stream/copy2", "messages": []frame{asJSON}}, "receipts")
	same(t, "the copies", s.stored("stream/copy"), s.stored("stream/copy2"))
}

func TestAPlainListenerReplaysFarMoreThanItsWindowAndResumesAtAnyCursor(t *testing.T) {
	s := newSite(t)
	const count = 3000
	var messages []client.Message
	for n := range count {
		m := testcluster.Padded(n, 300+n%7*400)
		m.Topic = []string{"odd", "even"}[(n+1)%2]
		messages = append(messages, m)
	}
	s.put("stream/long", messages...)
	for _, subprotocol := range []string{wsclient.Msgpack, wsclient.JSON} {
		c := wsclient.Connect(t, s.url, subprotocol, s.Token)
		c.Send(frame{"op": "listen", "id": 1, "queue": "stream/long", "from": "oldest", "topic": "odd"})
		got := collect(c, "messages", count/2)
		for i, m := range got {
			same(t, "the body", m.Text("body"), string(messages[2*i+1].Body))
		}
		c.Expect("live")
		c.Send(frame{"op": "listen", "id": 2, "queue": "stream/long", "from": got[len(got)-2].Text("cursor")})
		rest := collect(c, "messages", 2)
		same(t, "the offsets after a cursor", []int64{rest[0].Int("offset"), rest[1].Int("offset")}, []int{count - 2, count - 1})
	}
}

func TestAPacedListenerIsSentNoMoreUntilItHasApplied(t *testing.T) {
	s := newSite(t)
	const count = 400
	s.put("stream/paced", slices.Repeat([]client.Message{testcluster.Padded(0, 10_000)}, count)...)
	c := s.connect()
	same(t, "the mode", c.Call(frame{"op": "listen", "id": 1, "queue": "stream/paced", "from": 0, "paced": true}, "ok")["mode"], "stream")
	// Another listener reads all, so the first would have had the time too.
	other := s.connect()
	other.Send(frame{"op": "listen", "id": 1, "queue": "stream/paced", "from": 0})
	collect(other, "messages", count)
	c.Send(frame{"op": "ping"})
	got, seq := 0, int64(0)
	for f := c.Next(); f.Text("op") != "pong"; f = c.Next() {
		got, seq = got+len(f.List("messages")), max(seq, f.Int("seq"))
	}
	if got > count/2 {
		t.Fatalf("%d messages came without credit", got)
	}
	for got < count {
		if seq != 0 {
			c.Send(frame{"op": "applied", "id": 1, "seq": seq})
		}
		f := c.Expect("messages")
		got, seq = got+len(f.List("messages")), f.Int("seq")
	}
	c.Expect("live")
}

func TestBroadcastListenersShareASubscriptionAndLeaveItOneByOne(t *testing.T) {
	s := newSite(t)
	first, second, putter := s.connect(), s.connect(), s.connect()
	for _, c := range []*wsclient.Client{first, second} {
		same(t, "live", c.Call(frame{"op": "listen", "id": 1, "queue": "broadcast/news", "topic": "eu.#"}, "live")["live"], true)
	}
	broadcast := func() []frame {
		messages := []frame{{"body": "a", "topic": "eu.de"}, {"body": "b", "topic": "us"}, {"body": "c", "topic": "eu"}}
		return putter.Call(frame{"op": "put", "id": 1, "queue": "broadcast/news", "messages": messages}, "receipts").List("receipts")
	}
	receipts := broadcast()
	same(t, "the subscribers", []int64{receipts[0].Int("subscribers"), receipts[1].Int("subscribers")}, []int{2, 0})
	for _, c := range []*wsclient.Client{first, second} {
		same(t, "the bodies", texts(collect(c, "messages", 2), "body"), "[a c]")
	}
	first.Call(frame{"op": "stop", "id": 1}, "stopped")
	broadcast()
	collect(second, "messages", 2)
	quiet(first)
	second.Conn.Close()
	s.Await("nobody is counted", func() bool { return broadcast()[0].Int("subscribers") == 0 })
}

func TestListenersHearOfALostPathAndGoOn(t *testing.T) {
	s := newSite(t)
	_, url := openDoor(t, s.AddProxy("edge").Server)
	stream, broadcast := wsclient.Connect(t, url, wsclient.JSON, s.Token), wsclient.Connect(t, url, wsclient.JSON, s.Token)
	stream.Call(frame{"op": "listen", "id": 1, "queue": "stream/s"}, "live")
	broadcast.Call(frame{"op": "listen", "id": 1, "queue": "broadcast/b"}, "live")
	s.Nodes[0].Close()
	same(t, "live", stream.Expect("live")["live"], false)
	same(t, "the gap's live", broadcast.Expect("gap")["live"], false)
	same(t, "live", broadcast.Expect("live")["live"], false)
	s.Nodes[0].Start()
	same(t, "live", stream.Expect("live")["live"], true)
	same(t, "the gap's live", broadcast.Expect("gap")["live"], true)
	s.put("stream/s", testcluster.Numbered(1))
	collect(stream, "messages", 1)
}

func TestACursorAdvancesThroughWhatTheFilterLeavesOut(t *testing.T) {
	s := newSite(t, func(c *ws.Config) { c.VisitEvery = 400 * time.Millisecond })
	c := s.connect()
	first := c.Call(frame{"op": "listen", "id": 1, "queue": "stream/s", "topic": "rare"}, "live").Text("cursor")
	s.put("stream/s", testcluster.Numbered(1))
	later := c.Expect("live").Text("cursor")
	if later == first {
		t.Fatal("the cursor has not moved")
	}
	c.Call(frame{"op": "listen", "id": 2, "queue": "stream/s", "from": later}, "live")
}

func TestEachMessageOfASnapshotHasACursorThatResumesIt(t *testing.T) {
	s := newSite(t)
	s.put("state/t", client.Message{Key: "a", Body: []byte("1")}, client.Message{Key: "b", Body: bytes.Repeat([]byte("2"), 5000)}, client.Message{Key: "c", Body: []byte("3")})
	var want []string
	for event, err := range s.Listen(s.Dial(), "state/t", client.ListenOptions{Snapshot: true}).Messages(s.Ctx) {
		s.Check(err)
		want = append(want, event.Cursor())
	}
	for _, subprotocol := range []string{wsclient.Msgpack, wsclient.JSON} {
		c := wsclient.Connect(t, s.url, subprotocol, s.Token)
		c.Send(frame{"op": "listen", "id": 1, "queue": "state/t"})
		same(t, "the cursors", texts(collect(c, "messages", 3), "cursor"), want)
	}
}

// coherent opens a coherent listener, and returns it when it has a lease, with the end of that by its own clock.
func (s *site) coherent(queue string) (*wsclient.Client, time.Time) {
	c := s.connect()
	c.Call(frame{"op": "listen", "id": 1, "queue": queue, "coherent": true}, "ok")
	c.Expect("live")
	asked := time.Now()
	lease := c.Call(frame{"op": "lease", "id": 1, "asked": 52}, "lease")
	same(s.T, "the request", lease.Int("asked"), 52)
	return c, asked.Add(time.Duration(lease.Int("ms")) * time.Millisecond)
}

func TestAWriterWaitsForACoherentClientUntilItAppliesOrItsLeaseEnds(t *testing.T) {
	s := newSite(t)
	writer := s.connect()
	write := func(queue string) {
		receipt := writer.Call(frame{"op": "put", "id": 1, "queue": queue, "messages": bodies("x")}, "receipts").List("receipts")[0]
		writer.Send(frame{"op": "wait_applied", "id": 2, "queue": queue, "offset": receipt.Int("offset")})
	}
	// This also outwaits the leases that a new primary allows for.
	write("stream/warm")
	writer.Expect("ok")

	for name, behave := range map[string]func(*wsclient.Client){
		"silent":   func(*wsclient.Client) {},
		"vanished": func(c *wsclient.Client) { c.Conn.Close() },
	} {
		c, until := s.coherent("stream/" + name)
		behave(c)
		write("stream/" + name)
		writer.Expect("ok")
		if left := time.Until(until); left > 0 {
			t.Errorf("the wait for a client that is %s ended %v before its lease", name, left)
		}
	}
	c, _ := s.coherent("stream/good")
	write("stream/good")
	c.Send(frame{"op": "applied", "id": 1, "seq": c.Expect("messages").Int("seq")})
	writer.Expect("ok")
	// An offset that nobody has stored must not be waited for.
	writer.Call(frame{"op": "wait_applied", "id": 2, "queue": "stream/good", "offset": 1 << 40}, "ok")
}

func TestAWaitAtAnotherServerThanThePutAlsoOutlastsTheLease(t *testing.T) {
	s := newSite(t)
	_, url := openDoor(t, s.AddProxy("edge").Server)
	waiter := wsclient.Connect(t, url, wsclient.Msgpack, s.Token)
	wait := frame{"op": "wait_applied", "id": 1, "queue": "stream/s", "offset": 0}
	// This outwaits the leases that a new primary allows for.
	s.put("stream/s", testcluster.Numbered(0))
	waiter.Call(wait, "ok")

	_, until := s.coherent("stream/s")
	s.put("stream/s", testcluster.Numbered(1))
	wait["offset"] = 1
	waiter.Call(wait, "ok")
	if left := time.Until(until); left > 0 {
		t.Errorf("the wait ended %v before the lease", left)
	}
}

func TestAClientIsLentOnlyWhatIsLeftOfTheDoorsLease(t *testing.T) {
	s := newSite(t)
	c, _ := s.coherent("stream/s")
	// Only a request that has to wait for the door's next lease is given a whole one.
	for asked := range 20 {
		if c.Call(frame{"op": "lease", "id": 1, "asked": asked}, "lease").Int("ms") < wire.LeaseLength.Milliseconds() {
			return
		}
	}
	t.Error("every lease was a whole one")
}
