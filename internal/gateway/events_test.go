package gateway_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/gateway"
	. "github.com/ramify-mq/ramify/internal/testcluster"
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
	stalled := d.limited(func(l *gateway.Limits) { l.WriteStall = 200 * time.Millisecond }).raw("GET", "broadcast/flood/events", "Accept: */*", "")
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
