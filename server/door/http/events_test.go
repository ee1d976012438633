package httpdoor_test

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func eventsAreFiltered(t *testing.T, d door) {
	request := d.request(d.Ctx, "GET", "broadcast/news/events?"+url.Values{"topic": {"eu.#"}, "filter": {"n > 1"}}.Encode(), nil)
	request.Header.Set("Last-Event-ID", "0")
	stream := d.open(request)
	r := d.expect("", "broadcast/news/put", `{"messages":[{"topic":"us.a","props":{"n":2},"body":"no"},{"topic":"eu.a","props":{"n":1},"body":"no"},
		{"topic":"eu.a","props":{"n":2},"body":"two\n\ndata: lines"}]}`)
	if r.Receipts[0].Subscribers != 0 || r.Receipts[2].Subscribers != 1 || strings.Contains(r.text, "offset") {
		t.Errorf("the receipts are %s", r.text)
	}
	if m, data := stream.next(); m.Gap == nil || !m.Gap.Live {
		t.Errorf("a stream that was reopened began with %s", data)
	}
	if m, data := stream.next(); m.Body != "two\n\ndata: lines" {
		t.Errorf("the stream got %s", data)
	}
}

func aStalledStreamIsCutOff(t *testing.T, d door) {
	stalled := d.limited(func(l *httpdoor.Limits) { l.WriteStall = 200 * time.Millisecond }).raw("GET", "broadcast/flood/events", "Accept: */*", "")
	Must(stalled.Read(make([]byte, 1)))(t)
	reader, producer := d.events("broadcast/flood/events"), d.Producer(d.Dial(), "broadcast/flood")
	body := strings.Repeat("x", 256<<10)
	d.Await("only the reader is left", func() bool {
		receipt := Must(producer.Put(d.Ctx, client.Message{Body: []byte(body)}))(t)
		if m, _ := reader.next(); m.Body != body {
			t.Fatalf("the reader got the gap %+v", m.Gap)
		}
		return receipt.Subscribers == 1
	})
}

// A standard reader gives up for good at any status but 200, and remembers an ID only if its event has data.
func aReaderIsAskedToComeBack(t *testing.T, d door) {
	const path = "broadcast/back/events"
	asReader := func(d door, path string) *http.Request {
		request := d.request(d.Ctx, "GET", path, nil)
		request.Header.Set("Accept", "text/event-stream")
		return request
	}
	full := d.atProxyWithOneConnection("back")
	if e := full.open(asReader(full, path)).nextEvent(); e.name != "live" || e.id == "" {
		t.Errorf("a new stream began with %+v", e)
	}
	turnedAway := full.open(asReader(full, path))
	gap := turnedAway.nextEvent()
	if gap.name != "gap" || gap.id == "" || !strings.Contains(gap.data, "--max-connections") || !strings.Contains(gap.data, `"live":false`) {
		t.Errorf("a reader at a full server got %+v", gap)
	}
	if rest := Must(io.ReadAll(turnedAway))(t); len(rest) > 0 {
		t.Errorf("after its gap it got %q", rest)
	}

	again := asReader(d, path)
	again.Header.Set("Last-Event-ID", gap.id)
	stream := d.open(again)
	if first, second := stream.nextEvent(), stream.nextEvent(); !strings.Contains(first.data, `reopened","live":true`) || second.name != "live" {
		t.Errorf("a stream that was reopened began with %+v and %+v", first, second)
	}

	// Other callers get the status, and so does a reader for which trying again cannot help.
	full.expectOn(full.raw("GET", path, "Accept: */*", ""), "events", "limit")
	d.as("guess").expectOn(d.as("guess").raw("GET", path, "Accept: text/event-stream", ""), "events", "unauthorized")
	d.expectOn(d.raw("GET", "priority/back/events", "Accept: text/event-stream", ""), "events", "wrong_mode")
}
