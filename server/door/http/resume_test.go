package httpdoor_test

import (
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/budget"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const isLive = `{"live":true}`

// reconnect opens events as a standard reader does.
func (d door) reconnect(path, lastID string) eventStream {
	request := d.request(d.Ctx, "GET", path, nil)
	request.Header.Set("Accept", "text/event-stream")
	request.Header.Set("Last-Event-ID", lastID)
	return d.open(request)
}

// expectBodies returns the cursor of the last.
func (s eventStream) expectBodies(bodies ...string) (cursor string) {
	s.T.Helper()
	for _, body := range bodies {
		m, data := s.next()
		if m.Body != body || m.Cursor == "" {
			s.T.Fatalf("got %.300s, want the body %.40q and a cursor", data, body)
		}
		cursor = m.Cursor
	}
	return cursor
}

// untilLive returns the events before the first that says that the reader has caught up, without those that say it has not.
func (s eventStream) untilLive() (events []event) {
	s.T.Helper()
	for e := s.nextEvent(); e.data != isLive; e = s.nextEvent() {
		if e.name != "live" {
			events = append(events, e)
		}
	}
	return events
}

func eventsResumeAtACursor(t *testing.T, d door) {
	const queue, path = "stream/resume", "stream/resume/events"
	d.put(queue, "a")
	stream := d.events(path)
	start := stream.nextEvent()
	if start.name != "live" || start.data != isLive {
		t.Fatalf("a new stream began with %+v", start)
	}
	d.expect("", queue+"/put", `{"messages":[{"body":"b","id":"once"},{"body":"c"}]}`)
	b := stream.nextEvent()
	if !strings.HasPrefix(b.data, `{"offset":1,"cursor":"`+b.id+`"`) {
		t.Errorf("the message is %+v", b)
	}
	d.reconnect(path, start.id).expectBodies("b", "c")
	d.events(path + "?from=" + b.id).expectBodies("c")
	d.events(path + "?from=2").expectBodies("c")
	d.events(path+"?from=1h").expectBodies("a", "b", "c")
	d.reconnect(path+"?from=oldest", b.id).expectBodies("c")
	// This is the ID of a reader that was turned away before it had a cursor.
	d.reconnect(path+"?from=oldest", "0").expectBodies("a", "b", "c")
}

func aQuietReadersCursorAdvances(t *testing.T, d door) {
	const queue = "stream/quiet"
	stream := d.limited(func(l *httpdoor.Limits) { l.CursorEvery = 20 * time.Millisecond }).events(queue + "/events?topic=rare")
	start := stream.nextEvent()
	d.put(queue, "left out")
	later := start
	for later.id == start.id {
		later = stream.nextEvent()
	}
	d.put(queue, "next")
	d.reconnect(queue+"/events", later.id).expectBodies("next")
}

func stateComesWhole(t *testing.T, d door) {
	const queue = "state/prices"
	d.expect("", queue+"/put", `{"messages":[{"key":"tea","body":"3"},{"key":"milk","body":"1"}]}`)
	stream := d.events(queue + "/events")
	entries := stream.untilLive()
	if len(entries) != 2 {
		t.Fatalf("the snapshot was whole after %+v", entries)
	}
	if rest := d.reconnect(queue+"/events", entries[0].id).untilLive(); len(rest) != 1 || rest[0] != entries[1] {
		t.Errorf("a snapshot that was resumed in its middle went on with %+v", rest)
	}
	d.expect("", queue+"/put", `{"messages":[{"key":"tea","delete":true}]}`)
	for _, s := range []eventStream{stream, d.reconnect(queue+"/events", entries[1].id)} {
		if m, data := s.next(); m.Key != "tea" || !m.Delete {
			t.Errorf("the delete came as %s", data)
		}
	}
}

func aReaderIsToldWhenItIsCutOff(t *testing.T, d door) {
	const queue = "stream/cut"
	c := Start(t, 1)
	d = door{Cluster: c, description: d.description, token: c.Token}.atNewProxy("edge")
	stream := d.events(queue + "/events")
	stream.untilLive()
	c.Nodes[0].Close()
	if e := stream.nextEvent(); e.name != "live" || e.data != `{"live":false}` {
		t.Errorf("the outage began with %+v", e)
	}
	c.Nodes[0].Start()
	if events := stream.untilLive(); len(events) > 0 {
		t.Errorf("the outage ended with %+v", events)
	}
	d.put(queue, "after")
	stream.expectBodies("after")
}

func aVoidCursorGetsAGap(t *testing.T, d door) {
	const queue = "stream/void"
	stream := d.events(queue + "/events")
	d.put(queue, "old")
	cursor := stream.expectBodies("old")
	d.Check(d.Admin.RemoveQueue(d.Ctx, queue))
	last := stream.nextEvent()
	for !strings.Contains(last.data, "reason") {
		last = stream.nextEvent()
	}
	if last.name != "live" || last.id != cursor || !strings.Contains(last.data, `"live":false`) || !strings.Contains(last.data, "removed") {
		t.Errorf("the stream ended with %+v", last)
	}
	d.put(queue, "new")
	events := d.reconnect(queue+"/events", cursor).untilLive()
	if len(events) != 2 || events[0].name != "gap" || events[0].id != cursor || !strings.Contains(events[1].data, `"new"`) {
		t.Errorf("a cursor of the earlier queue got %+v", events)
	}
}

func aReaderThatIsTurnedAwayKeepsItsPlace(t *testing.T, d door) {
	const path = "stream/away/events"
	full := d.atProxyWithOneConnection("away")
	cursor := full.events(path).nextEvent().id
	text := string(Must(io.ReadAll(full.reconnect(path, cursor)))(t))
	if strings.Count(text, "\n\n") != 1 || !strings.Contains(text, "event: live\nid: "+cursor+"\n"+`data: {"live":false,"reason":`) {
		t.Errorf("a reader at a full server got %q", text)
	}
}

func aSlowReaderLosesNothing(t *testing.T, d door) {
	const queue, count, size = "stream/slow", 96, 256 << 10
	memory := budget.New(16 * mib)
	d = d.within(memory, func(l *httpdoor.Limits) { l.WriteStall = time.Hour })
	slow, quick := d.events(queue+"/events"), d.events(queue+"/events")
	producer, padding := d.Producer(d.Dial(), queue), strings.Repeat(" ", size)
	// Whole lines are compared, since decoding so much JSON is slow.
	expect := func(s eventStream, n int) {
		line := ""
		for !strings.HasPrefix(line, `data: {"offset"`) {
			line = Must(s.ReadString('\n'))(t)
		}
		if !strings.HasSuffix(line, `"body":"`+strconv.Itoa(n)+padding+"\"}\n") {
			t.Fatalf("got %.200s, want message %d", line, n)
		}
	}
	for n := range count {
		Must(producer.Put(d.Ctx, Padded(n, size)))(t)
		expect(quick, n)
		if held := memory.Total(); held > 12*mib {
			t.Fatalf("%d bytes are held after message %d", held, n)
		}
	}
	if memory.Total() == 0 {
		t.Error("nothing is charged for the reader that is behind")
	}
	for n := range count {
		expect(slow, n)
	}
	d.Await("all is given back", func() bool { return memory.Total() == 0 })
}

func aPutWaitsForCoherentSubscribers(t *testing.T, d door) {
	const queue, request = "stream/users", `{"messages":[{"key":"7"}],"wait_applied":true}`
	d.events(queue + "/events")
	stalled := d.Listen(d.Dial(), queue, client.ListenOptions{Coherent: true})
	if r := d.expect("", queue+"/put", request); len(r.Receipts) != 1 || stalled.Live() {
		t.Errorf("the put answered %s, and a subscriber that has applied nothing is live: %v", r.text, stalled.Live())
	}
	d.expect("wrong_mode", "priority/unwaited/put", request)
	if lag := d.app("priority/unwaited").Lag; lag != 0 {
		t.Errorf("a put that was refused stored %d messages", lag)
	}
}

func streamsAndStateRefuseWithTheCause(t *testing.T, d door) {
	says := func(r reply, cause string) {
		t.Helper()
		if !strings.Contains(r.Error.Message, cause) {
			t.Errorf("the refusal %s should say %q", r.text, cause)
		}
	}
	foreign := d.events("stream/other/events").nextEvent().id
	for _, try := range []struct{ path, lastID, code, cause string }{
		{"stream/bad/events", foreign[:len(foreign)-2], "invalid", "damaged"},
		{"stream/bad/events", "7", "invalid", "damaged"},
		{"stream/bad/events?from=", "", "invalid", "not a position"},
		{"stream/bad/events", foreign, "invalid", "another queue"},
		{"stream/bad/events?from=" + foreign, "", "invalid", "another queue"},
		{"stream/bad/events?from=" + foreign + "A", "", "invalid", "damaged"},
		{"stream/bad/events?from=soon", "", "invalid", "not a position"},
		{"stream/bad/events?from=99", "", "invalid", "no offset 99"},
		{"stream/bad/events?coherent=true", "", "invalid", "not expected"},
		{"state/bad/events?filter=n>1", "", "bad_filter", "only $topic and $key"},
		{"broadcast/bad/events?from=oldest", "", "wrong_mode", "stores nothing"},
	} {
		request := d.request(d.Ctx, "GET", try.path, nil)
		request.Header.Set("Accept", "text/event-stream")
		request.Header.Set("Last-Event-ID", try.lastID)
		response := Must(http.DefaultClient.Do(request))(t)
		if response.StatusCode == http.StatusOK {
			response.Body.Close()
			t.Fatalf("%+v was not refused", try)
		}
		r := d.read("events", response)
		if r.Error.Code != try.code {
			t.Errorf("%+v answered %s", try, r.text)
		}
		says(r, try.cause)
	}
	for _, queue := range []string{"stream/bad", "state/bad"} {
		says(d.expect("wrong_mode", queue+"/get", ""), "events")
		says(d.settle("wrong_mode", queue, `"ack":["a"]`), "events")
	}
	says(d.expect("invalid", "state/bad/put", `{"messages":[{"body":"a"}]}`), "neither a topic nor a key")
	says(d.expect("invalid", "stream/bad/put", `{"messages":[{"key":"a","delete":true}]}`), "only a state queue")
	says(d.expect("invalid", "stream/bad/put", `{"messages":[],"wait_applied":"yes"}`), "true or false")
}
