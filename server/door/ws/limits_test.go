package ws_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	gobwas "github.com/gobwas/ws"
	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/server/door/ws"
	"github.com/ramify-mq/ramify/server/web"
	"github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

// awaitMemoryBack waits until no connection is left, and none of the budget is charged for any.
func (s *site) awaitMemoryBack() {
	memory := s.Nodes[0].Budget()
	s.Await("the door holds nothing", func() bool {
		return s.door.Counts().Connections+s.door.Counts().Subscriptions == 0 && memory.Used(budget.Receiving)+memory.Used(budget.DoorsIn) == 0 && memory.Used(budget.DoorsOut) == 0
	})
}

func header(op gobwas.OpCode, fin bool, length int64) []byte {
	var encoded bytes.Buffer
	_ = gobwas.WriteHeader(&encoded, gobwas.Header{Fin: fin, OpCode: op, Length: length, Masked: true})
	return encoded.Bytes()
}

// whole is a frame under a mask of zeros.
func whole(op gobwas.OpCode, fin bool, payload string) []byte {
	return append(header(op, fin, int64(len(payload))), payload...)
}

func TestABadFrameClosesOnlyItsOwnConnection(t *testing.T) {
	s := newSite(t, func(c *ws.Config) { c.FrameTime, c.FrameBytes = 300*time.Millisecond, 1<<20 })
	const text, binary, more = gobwas.OpText, gobwas.OpBinary, gobwas.OpContinuation
	bystander := s.connect()
	for name, bad := range map[string]struct {
		subprotocol string
		input       []byte
		code, words string
	}{
		"oversized":           {wsclient.JSON, header(text, true, 1<<40), "too_large", "1.0 MiB"},
		"oversized in pieces": {wsclient.JSON, append(whole(text, false, strings.Repeat(" ", 600_000)), header(more, true, 600_000)...), "too_large", "1.0 MiB"},
		"nested JSON":         {wsclient.JSON, whole(text, true, `{"op":`+strings.Repeat("[", 100_000)), "invalid", "nested"},
		"nested msgpack":      {wsclient.Msgpack, whole(binary, true, "\x81\xa2op"+strings.Repeat("\x91", 100_000)), "invalid", "nested"},
		"an announced list":   {wsclient.Msgpack, whole(binary, true, "\x81\xa2op\xdd\x7f\xff\xff\xff"), "invalid", "too soon"},
		"an announced string": {wsclient.Msgpack, whole(binary, true, "\x81\xa2op\xdb\x7f\xff\xff\xff"), "invalid", "too soon"},
		"half a header":       {wsclient.JSON, header(text, true, 10)[:1], "too_slow", "finish"},
		"half a payload":      {wsclient.JSON, whole(text, true, strings.Repeat(" ", 100_000))[:50_000], "too_slow", "finish"},
		"no last fragment":    {wsclient.JSON, whole(text, false, "{"), "too_slow", "finish"},
		"endless fragments":   {wsclient.JSON, append(whole(text, false, "{"), bytes.Repeat(whole(more, false, ""), 200_000)...), "limit", "too often"},
		"a flood of pings":    {wsclient.JSON, bytes.Repeat(whole(gobwas.OpPing, true, ""), 200_000), "limit", "too often"},
		"no mask":             {wsclient.JSON, []byte("\x81\x02{}"), "invalid", "mask"},
		"the other format":    {wsclient.Msgpack, whole(text, true, `{"op":"ping"}`), "invalid", "subprotocol"},
		"empty":               {wsclient.JSON, whole(text, true, ""), "invalid", "one map"},
		"two in one":          {wsclient.JSON, whole(text, true, `{"op":"ping"}{"op":"ping"}`), "invalid", "one map"},
		"no op":               {wsclient.JSON, whole(text, true, `{"id":1}`), "invalid", `"op"`},
		"no id":               {wsclient.JSON, whole(text, true, `{"op":"listen","queue":"stream/s"}`), "invalid", `"id"`},
	} {
		t.Run(name, func(t *testing.T) {
			c := wsclient.Connect(t, s.url, bad.subprotocol, s.Token)
			go func() { _, _ = c.Conn.Write(bad.input) }()
			closedWith(t, c, bad.code, bad.words)
		})
	}
	quiet(bystander)
	bystander.Conn.Close()
	s.awaitMemoryBack()
}

func TestAFrameMayComeInFragmentsWithPingsBetween(t *testing.T) {
	s := newSite(t)
	c := wsclient.Connect(t, s.url, wsclient.JSON, s.Token)
	body := strings.Repeat("x", 70_000)
	testcluster.Must(c.Conn.Write(slices.Concat(whole(gobwas.OpText, false, `{"op":"put","id":1,"queue":"stream/s",`), whole(gobwas.OpPing, true, "hi"),
		whole(gobwas.OpContinuation, false, `"messages":[{"body":"`+body), whole(gobwas.OpContinuation, true, `"}]}`))))(t)
	c.Expect("receipts")
	same(t, "the stream", s.stored("stream/s"), []string{body})
}

func TestAMistakeInACallEndsOnlyThatCall(t *testing.T) {
	s := newSite(t)
	c := s.connect()
	for _, bad := range []struct {
		frame       frame
		code, words string
	}{
		{frame{"op": "subscribe"}, "invalid", "no op"},
		{frame{"op": "listen", "queue": "stream/s", "topics": "a"}, "invalid", `no field "topics"`},
		{frame{"op": "listen"}, "invalid", `needs the field "queue"`},
		{frame{"op": "listen", "queue": 5}, "invalid", "must be a string"},
		{frame{"op": "listen", "queue": "stream/s", "from": "yesterday"}, "invalid", "not a position"},
		{frame{"op": "listen", "queue": "stream/s", "filter": "a ="}, "bad_filter", "column"},
		{frame{"op": "listen", "queue": "nowhere/s"}, "not_found", "nowhere"},
		{frame{"op": "listen", "queue": "jobs"}, "wrong_mode", "consumer"},
		{frame{"op": "listen", "queue": "broadcast/b", "from": "oldest"}, "wrong_mode", "stores nothing"},
		{frame{"op": "consume", "queue": "stream/s"}, "wrong_mode", "listen"},
		{frame{"op": "consume", "queue": "jobs", "window": 1 << 30}, "invalid", "100000"},
		{frame{"op": "consume", "secret": "short"}, "invalid", "16 to 64"},
		{frame{"op": "put", "queue": "jobs", "messages": []frame{}}, "invalid", "at least one"},
		{frame{"op": "put", "queue": "jobs", "messages": []string{"hello"}}, "invalid", "messages[0]"},
		{frame{"op": "put", "queue": "jobs", "messages": slices.Repeat(bodies("x"), 4097)}, "invalid", "4096"},
		{frame{"op": "put", "queue": "jobs", "messages": []frame{{"props": frame{"n": uint64(1 << 63)}}}}, "invalid", "int64"},
		{frame{"op": "reply", "to": "jobs 1", "message": frame{"body": "x"}}, "invalid", "reply_to"},
		{frame{"op": "wait_applied", "queue": "jobs", "offset": 0}, "wrong_mode", "coherent"},
		{frame{"op": "change", "consumer": 9, "priority": 1}, "not_found", "consumer"},
	} {
		bad.frame["id"] = 1
		refused(t, c.Call(bad.frame, "error"), bad.code, bad.words)
	}
	c.Call(frame{"op": "listen", "id": 1, "queue": "stream/s", "topic": nil}, "live")
	c.Send(frame{"op": "listen", "id": 1, "queue": "stream/s"})
	closedWith(t, c, "invalid", "still open")
	c.Conn.Close()
	s.awaitMemoryBack()
}

func TestAStrangerMustSayHelloSoon(t *testing.T) {
	s := newSite(t, func(c *ws.Config) { c.Patience = time.Second })
	dial := func() *wsclient.Client { return wsclient.Dial(t, s.url, wsclient.JSON, nil) }
	for first, want := range map[*frame][2]string{
		{"op": "listen", "id": 1, "queue": "stream/s"}: {"unauthorized", "first frame"},
		{"op": "hello"}:                                       {"unauthorized", "token"},
		{"op": "hello", "token": s.Token + "x"}:               {"unauthorized", "token"},
		{"op": "hello", "token": strings.Repeat("x", 17<<10)}: {"too_large", "16 KiB"},
	} {
		c := dial()
		c.Send(*first)
		closedWith(t, c, want[0], want[1])
	}
	closedWith(t, dial(), "too_slow", "hello")
}

func TestOnlyAllowedPagesAndKnownSubprotocolsAreUpgraded(t *testing.T) {
	s := newSite(t, func(c *ws.Config) { c.Origins = []string{"https://shop.example"} })
	for _, try := range []struct{ origin, subprotocol, refusal string }{
		{"https://shop.example", wsclient.JSON, ""},
		{s.url, wsclient.Msgpack, ""},
		{"https://evil.example", wsclient.JSON, "403"},
		{"null", wsclient.JSON, "403"},
		{"https://shop.example", "mqtt", "400"},
	} {
		dialer := gobwas.Dialer{Protocols: []string{try.subprotocol}, Header: gobwas.HandshakeHeaderHTTP{"Origin": {try.origin}}}
		conn, _, _, err := dialer.Dial(s.Ctx, "ws"+strings.TrimPrefix(s.url, "http"))
		if err == nil {
			conn.Close()
		}
		if (err == nil) != (try.refusal == "") || !strings.Contains(fmt.Sprint(err), try.refusal) {
			t.Errorf("%+v: got %v", try, err)
		}
	}
}

func TestASilentClientIsClosedAndOneThatAnswersPingsIsNot(t *testing.T) {
	s := newSite(t, func(c *ws.Config) { c.VisitEvery = 500 * time.Millisecond })
	answering := s.connect()
	woken := make(chan error)
	go func() {
		_, err := answering.Read()
		woken <- err
	}()
	s.connect()
	s.Await("the silent one has gone", func() bool { return s.door.Counts().ClosedAsSlow == 1 })
	answering.Send(frame{"op": "ping"})
	s.Check(<-woken)
}

func TestAClientThatNeverReadsIsClosedAndDelaysNobody(t *testing.T) {
	for name, tune := range map[string]func(*ws.Config){
		"broadcast/for-its-backlog": func(c *ws.Config) { c.BroadcastBytes, c.Patience = 1<<20, time.Hour },
		"stream/for-its-stall":      func(c *ws.Config) { c.Patience = time.Second },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, tune)
			stalled, reading, putter := s.connect(), s.connect(), s.connect()
			for _, c := range []*wsclient.Client{stalled, reading} {
				c.Call(frame{"op": "listen", "id": 1, "queue": name}, "live")
			}
			body := strings.Repeat("x", 200_000)
			for n := 0; s.door.Counts().ClosedAsSlow == 0; n++ {
				if n > 50 {
					body = "x"
					time.Sleep(20 * time.Millisecond)
				}
				putter.Call(frame{"op": "put", "id": 1, "queue": name, "messages": bodies(body)}, "receipts")
				same(t, "the size", len(collect(reading, "messages", 1)[0].Text("body")), len(body))
			}
			quiet(reading)
			reading.Conn.Close()
			putter.Conn.Close()
			s.awaitMemoryBack()
		})
	}
}

func TestAReaderOverTLSThatPausesGetsEveryByte(t *testing.T) {
	s := newSite(t)
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	listener := testcluster.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	served := web.Serve(listener, web.Config{Handler: s.door, Limits: web.DefaultLimits,
		Certificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return &certified.TLS.Certificates[0], nil }}, func(err error) { t.Error(err) })
	defer served.Close()
	c := wsclient.Dial(t, "https://"+listener.Addr().String(), wsclient.Msgpack, certified.Client().Transport.(*http.Transport).TLSClientConfig)
	c.Call(frame{"op": "hello", "token": s.Token}, "welcome")
	c.Call(frame{"op": "listen", "id": 1, "queue": "broadcast/b"}, "live")
	var messages []client.Message
	for n := range 120 {
		messages = append(messages, testcluster.Padded(n, n%3*100_000))
	}
	s.put("broadcast/b", messages...)
	for i, m := range collect(c, "messages", len(messages)) {
		if m.Text("body") != string(messages[i].Body) {
			t.Fatalf("message %d differs", i)
		}
	}
}

func TestAClientThatDiesWhileItIsNotReadIsFoundOut(t *testing.T) {
	s := newSite(t, func(c *ws.Config) { c.Patience = time.Hour })
	c := wsclient.Dial(t, s.url, wsclient.Msgpack, nil)
	c.Call(frame{"op": "hello", "token": s.Token, "timeout": 500}, "welcome")
	c.Call(frame{"op": "listen", "id": 1, "queue": "broadcast/b"}, "live")
	// Its producer waits behind this backlog, and its reader then waits for the producer.
	witness := s.connect()
	witness.Call(frame{"op": "listen", "id": 1, "queue": "broadcast/b"}, "live")
	s.put("broadcast/b", slices.Repeat([]client.Message{testcluster.Padded(0, 200_000)}, 60)...)
	collect(witness, "messages", 60)
	witness.Call(frame{"op": "listen", "id": 2, "queue": "stream/s"}, "live")
	c.Send(frame{"op": "put", "id": 2, "queue": "stream/s", "messages": bodies("x")})
	collect(witness, "messages", 1)
	for id := 3; id < 100; id++ {
		c.Send(frame{"op": "put", "id": id, "queue": "stream/s", "messages": bodies("x")})
	}
	s.Await("its reader waits", func() bool { return s.door.NotRead() == 1 })
	c.Conn.Close()
	witness.Conn.Close()
	s.awaitMemoryBack()
}
