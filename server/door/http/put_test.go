package httpdoor_test

import (
	"math"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const awkwardFields = `"topic":"a.b","key":"k\udcff","id":"one",%"props":{"big":9223372036854775807,"bytes":{"base64":"AP8="},` +
	`"inf":{"float":"+Inf"},"least":-9223372036854775808,"text":"5","whole":2.0,"yes":true}`

func bytesAndTypesSurvive(t *testing.T, d door) {
	want := client.Message{Body: []byte{0, 0xff, '\n'}, Topic: "a.b", Key: "k\xff", ID: "one", Urgent: true, Props: client.Props{"big": int64(math.MaxInt64),
		"bytes": []byte{0, 0xff}, "inf": math.Inf(1), "least": int64(math.MinInt64), "text": "5", "whole": 2.0, "yes": true}}
	fields, at := strings.Replace(awkwardFields, "%", `"urgent":true,`, 1), d.Dial()
	put := `{"messages":[{` + fields + `,"body_base64":"AP8K"}]}`
	d.expect("", "priority/in/put", put)
	if again := d.expect("", "priority/in/put", put); !again.Receipts[0].Duplicate {
		t.Errorf("the same ID was stored again: %s", again.text)
	}
	taken := d.Take(d.Consumer(at, "priority/in", client.ConsumerOptions{}), 1)[0].Message
	taken.Trail = ""
	if !reflect.DeepEqual(taken, want) {
		t.Errorf("Go got %+v", taken)
	}

	Must(d.Producer(at, "fanout/out").Put(d.Ctx, want))(t)
	got := d.expect("", "fanout/out/get", `{"app":"a","app_filter":"yes","topic":"a.*","filter":"big > 0"}`)
	if !strings.Contains(regexp.MustCompile(`"trail":"[^"]+",`).ReplaceAllString(got.text, ""), fields+`,"attempt":1,"body_base64":"AP8K","lease":"`) {
		t.Errorf("HTTP got %s", got.text)
	}

	if back := d.expect("", "fanout/out/put", regexp.MustCompile(`"(offset|time|attempt)":[^,]+,|,"lease":"[^"]+"`).ReplaceAllString(got.text, "")); back.Receipts[0].Duplicate {
		t.Errorf("a message that was put back was left out: %s", back.text)
	}
	d.expectOn(d.raw("POST", "priority/passed-on/put", "Content-Length: "+strconv.Itoa(len(got.text)), got.text), "put", "")

	stream := d.events("broadcast/out/events")
	want.Urgent = false
	Must(d.Producer(at, "broadcast/out").Put(d.Ctx, want))(t)
	if _, data := stream.next(); !strings.HasSuffix(data, strings.Replace(awkwardFields, "%", "", 1)+`,"body_base64":"AP8K"}`) {
		t.Errorf("the stream got %s", data)
	}
}

func aPutInPartHasExactReceipts(t *testing.T, d door) {
	d.domain(client.DomainSettings{Name: "small", Mode: client.Priority, MaxMessages: new(int64(4)), MaxMessageSize: new(1024)})
	d.expect("invalid", "small/q/put", `{"messages":[{"body":"never"},{"body":5}]}`)
	large := d.expect("too_large", "small/q/put", `{"messages":[{"body":"a"},{"body":"`+strings.Repeat("x", 1025)+`"},{"body":"never"}]}`)
	full := d.expect("queue_full", "small/q/put", `{"messages":[{"body":"b"},{"body":"c"},{"body":"d"},{"body":"never"},{"body":"never"}]}`)
	if len(large.Receipts) != 1 || len(full.Receipts) != 3 || full.Receipts[2].Offset != 3 || large.Unknown+full.Unknown != 0 {
		t.Errorf("the answers are %s and %s", large.text, full.text)
	}
	if lag := d.app("small/q").Lag; lag != 4 {
		t.Errorf("%d messages are stored", lag)
	}
	d.settle("", "small/q", verdict("ack", d.get("small/q", "", "a")...))
	d.put("small/q", "e")
	d.expect("", "small/q/put", ` { "messages" : [ ] } `)
}

func aPutFollowsANewQueue(t *testing.T, d door) {
	d.put("priority/anew", "old")
	poll := d.background("priority/anew/get", `{"topic":"none","wait":"5m"}`)
	d.Await("the poll waits", func() bool { return d.app("priority/anew").Consumers == 1 })
	d.Check(d.Admin.RemoveQueue(d.Ctx, "priority/anew"))
	if r := <-poll; r.Error.Code != "not_found" {
		t.Errorf("the poll ended with %s", r.text)
	}
	d.put("priority/anew", "new")
	d.get("priority/anew", "", "new")
}

func aLostMajorityIsUnknownOrUnavailable(t *testing.T, d door) {
	d.Cluster = Start(t, 1)
	d = d.as(d.Invite("client")).atNewProxy("orphan").limited(func(l *httpdoor.Limits) { l.Patience = time.Second })
	// The patience is short for what follows, and a busy machine may need more tries.
	d.Await("a put is stored", func() bool { return d.post("priority/q/put", `{"messages":[{"id":"a","body":"a"}]}`).status == 200 })
	d.Listen(d.Dial(), "broadcast/q", client.ListenOptions{})
	held, stream := d.get("priority/q", "", "a"), d.events("broadcast/q/events")

	d.Nodes[0].Close()
	if m, data := stream.next(); m.Gap == nil || m.Gap.Live {
		t.Errorf("the stream got %s", data)
	}
	put := d.background("priority/q/put", `{"messages":[{"body":"b"},{"body":"c"},{"body":"d","topic":"`+strings.Repeat("x", 2000)+`"}]}`)
	other := d.background("priority/other/put", `{"messages":[{"body":"b"}]}`)
	poll := d.background("priority/q/get", `{"wait":"0s"}`)
	expectReason(t, "the settle", d.settle("outcome_unknown", "priority/q", verdict("ack", held...)).Error.Message, "not confirmed")
	if r := <-poll; r.Error.Code != "unavailable" {
		t.Errorf("a poll that could not reach its queue gave %s", r.text)
	}
	if r := <-put; r.Error.Code != "outcome_unknown" || r.Unknown != 2 || innerWords.MatchString(r.text) || len(r.Receipts) != 0 {
		t.Errorf("a put that was on its way gave %s", r.text)
	}
	if r := <-other; r.Error.Code != "unavailable" || r.Unknown != 0 {
		t.Errorf("a put that never left gave %s", r.text)
	}
	d.Nodes[0].Start()
	if m, data := stream.next(); m.Gap == nil || !m.Gap.Live {
		t.Errorf("the stream got %s", data)
	}
}
