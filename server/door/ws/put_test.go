package ws_test

import (
	"bytes"
	"slices"
	"strconv"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

func numbered(queue string, epoch, seq int, texts ...string) frame {
	return frame{"op": "put", "id": seq, "queue": queue, "producer": "p", "epoch": epoch, "seq": seq, "messages": bodies(texts...)}
}

func again(put frame) frame {
	put["again"] = true
	return put
}

func TestAPutThatIsResentAtAnotherServerIsStoredOnce(t *testing.T) {
	s := newSite(t)
	_, elsewhere := openDoor(t, s.AddProxy("edge").Server)
	first := s.connect()
	first.Call(numbered("stream/s", 0, 1, "a", "b"), "receipts")
	receipts := first.Call(numbered("stream/s", 0, 2, "c"), "receipts")["receipts"]

	second := wsclient.Connect(t, elsewhere, wsclient.Msgpack, s.Token)
	same(t, "the receipts of the resend", second.Call(again(numbered("stream/s", 0, 2, "c")), "receipts")["receipts"], receipts)
	second.Call(again(numbered("stream/s", 0, 3, "d")), "receipts")
	// Another token's producer of that name is its own.
	s.connectAs(s.Invite("client")).Call(numbered("stream/s", 0, 1, "e"), "receipts")
	same(t, "the stream", s.stored("stream/s"), "[a b c d e]")
}

func TestAFailedPutEndsItsEpoch(t *testing.T) {
	s := newSite(t)
	s.domain(client.DomainSettings{Name: "small", Mode: client.Stream, MaxMessageSize: new(10)})
	s.domain(client.DomainSettings{Name: "short", Mode: client.Priority, MaxMessages: new(int64(1))})
	c := s.connect()
	for _, put := range []frame{numbered("small/s", 0, 1, "a"), numbered("small/s", 0, 2, "b", "far too long a body"), numbered("small/s", 0, 3, "c")} {
		c.Send(put)
	}
	c.Expect("receipts")
	culprit := c.Next()
	refused(t, culprit, "too_large", "messages[1]")
	same(t, "the index", culprit["index"], 1)
	refused(t, c.Next(), "resend", "not stored")
	c.Call(numbered("small/s", 1, 1, "b", "c"), "receipts")
	same(t, "the stream", s.stored("small/s"), "[a b c]")

	refused(t, c.Call(numbered("small/s", 1, 5, "x"), "error"), "invalid", `"seq" is 2`)
	refused(t, c.Call(numbered("small/s", 2, 9, "x"), "error"), "resend", "no longer remembers")
	// Only the primary's refusal shows that an earlier copy was not stored.
	refused(t, c.Call(again(numbered("small/s", 3, 1, "far too long a body")), "error"), "outcome_unknown", "first sent")
	refused(t, c.Call(again(numbered("broadcast/b", 0, 1, "x")), "error"), "outcome_unknown", "may have gone out")
	c.Call(numbered("short/q", 0, 1, "a"), "receipts")
	refused(t, c.Call(again(numbered("short/q", 0, 2, "b")), "error"), "queue_full", "")
}

func TestPlainPutsKeepTheirOrderThroughRefusalsAndBeyondWhatMayWait(t *testing.T) {
	s := newSite(t)
	c := s.connect()
	const count = 300
	var want []string
	for n := 1; n <= count; n++ {
		message := frame{"body": strconv.Itoa(n)}
		if n%50 == 0 {
			message["colour"] = "red"
		} else {
			want = append(want, strconv.Itoa(n))
		}
		c.Send(frame{"op": "put", "id": n, "queue": "stream/s", "messages": []frame{message}, "compress": true})
	}
	for n := 1; n <= count; n++ {
		answer := c.Next()
		same(t, "the answer", []any{answer.Int("id"), answer.Text("op") == "error"}, []any{n, n%50 == 0})
	}
	same(t, "the stream", s.stored("stream/s"), want)
}

func TestALargeMessagePassesBothWays(t *testing.T) {
	s := newSite(t)
	c := s.connect()
	body := bytes.Repeat([]byte("0123456789"), 400_000)
	c.Call(frame{"op": "put", "id": 1, "queue": "jobs", "messages": []frame{{"body": body}}, "compress": true}, "receipts")
	c.Call(frame{"op": "consume", "id": 2, "queue": "jobs"}, "ok")
	if got := collect(c, "deliveries", 1)[0].Text("body"); got != string(body) {
		t.Fatalf("got %d other bytes", len(got))
	}
	c.Conn.Close()
	s.awaitMemoryBack()
}

func TestADrainAnswersThePutsThatItHas(t *testing.T) {
	s := newSite(t)
	c := s.connect()
	c.Send(numbered("stream/s", 0, 1, "a"))
	c.Send(frame{"op": "ping"})
	answers := []string{c.Next().Text("op")}
	go s.door.Drain(testcluster.Patience)
	answers = append(answers, c.Next().Text("op"))
	slices.Sort(answers)
	same(t, "the answers", answers, "[pong receipts]")
	closedWith(t, c, "unavailable", "stopping")
}
