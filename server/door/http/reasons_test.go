package httpdoor_test

import (
	"bufio"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// innerWords mean something only to a reader of the source.
var innerWords = regexp.MustCompile(`EOF|to memory|://memory|context (deadline|canceled)|closed pipe|^closed$`)

func expectReason(t *testing.T, of, reason, says string) {
	t.Helper()
	if !strings.Contains(reason, says) || innerWords.MatchString(reason) {
		t.Errorf("%s gave the reason %q, which should say %q in plain words", of, reason, says)
	}
}

func (d door) eventsUnlessUnauthorized(path string) eventStream {
	response := Must(http.DefaultClient.Do(d.request(d.Ctx, "GET", path, nil)))(d.T)
	d.T.Cleanup(func() { response.Body.Close() })
	if response.StatusCode == http.StatusUnauthorized {
		return eventStream{}
	}
	return eventStream{d, bufio.NewReader(response.Body)}
}

func aTokenThatEndsSaysSo(t *testing.T, d door) {
	for _, end := range []string{"revoked", "expired"} {
		var holder door
		var stream eventStream
		// On a busy machine the token may have expired before it is first used.
		for life := time.Second; stream.Reader == nil; life *= 2 {
			invitation := client.Invitation{Role: "client"}
			if end == "expired" {
				invitation.Expires = life
			}
			holder = d.as(Must(d.Admin.Invite(d.Ctx, invitation))(t))
			stream = holder.eventsUnlessUnauthorized("broadcast/" + end + "/events")
		}
		poll := holder.background("priority/"+end+"/get", `{"wait":"5m"}`)
		if end == "revoked" {
			d.Await("the poll waits", func() bool { return d.app("priority/revoked").Consumers == 1 })
			d.Check(d.Admin.RevokeToken(d.Ctx, holder.token))
		}
		r := <-poll
		expectReason(t, "the poll", r.Error.Code+": "+r.Error.Message, "unauthorized: the token")
		expectReason(t, "the poll", r.Error.Message, end)
		for more := true; more; {
			m, _ := stream.next()
			expectReason(t, "the stream", m.Gap.Reason, end)
			_, err := stream.Peek(len(":\n\nevent"))
			more = err == nil
		}
	}
}

func aTokenThatEndsTakesOnlyItsOwn(t *testing.T, d door) {
	const q, news = "priority/neighbours", "broadcast/neighbours"
	leaving := d.as(d.Invite("client"))
	d.put(q, "a", "b")
	lost := leaving.get(q, `{"lease":"12h"}`, "a")
	kept := d.get(q, `{"lease":"12h"}`, "b")
	ending, lasting := leaving.events(news+"/events"), d.events(news+"/events")
	d.Check(d.Admin.RevokeToken(d.Ctx, leaving.token))

	m, _ := ending.next()
	expectReason(t, "the stream", m.Gap.Reason, "revoked")
	d.put(news, "later")
	if m, data := lasting.next(); m.Body != "later" {
		t.Errorf("another token's stream got %s", data)
	}
	if again := d.get(q, "", "a"); again[0].Attempt != 1 {
		t.Errorf("the revoked token's message came back as %+v", again)
	}
	d.settle("not_held", q, verdict("ack", lost...))
	d.settle("", q, verdict("ack", kept...))
}

func anOutageIsToldInPlainWords(t *testing.T, d door) {
	d.Cluster = Start(t, 1)
	d = d.as(d.Invite("client")).atNewProxy("cut")
	stream, subscriber := d.events("broadcast/cut/events"), d.Listen(d.Dial(), "broadcast/cut", client.ListenOptions{})
	d.Nodes[0].Close()
	m, _ := stream.next()
	expectReason(t, "the stream", m.Gap.Reason, "")
	expectReason(t, "a Go subscriber", d.Next(subscriber).Gap.Reason, "")

	hasty := d.limited(func(l *httpdoor.Limits) { l.Patience = 200 * time.Millisecond })
	for path, body := range map[string]string{"priority/cut/put": `{"messages":[{"body":"b"}]}`, "priority/cut/get": "", "priority/new/get": ""} {
		expectReason(t, path, hasty.expect("unavailable", path, body).Error.Message, "")
	}
}
