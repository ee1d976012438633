package ws_test

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

func putOf(queue string, messages ...frame) frame {
	return frame{"op": "put", "id": 1, "queue": queue, "messages": messages}
}

func TestAMessageIsScheduledInBothFormats(t *testing.T) {
	s := newSite(t)
	for _, format := range []string{wsclient.Msgpack, wsclient.JSON} {
		c := wsclient.Connect(t, s.url, format, s.Token)
		date := time.Now().Add(100 * time.Millisecond).In(time.FixedZone("", 2*3600))
		for _, wrong := range []frame{{"delay": -1}, {"delay": 0.5}, {"delay": "10m"}, {"delay": int64(1) << 62}, {"not_before": 1798859045},
			{"not_before": "2027-03-04 05:00"}, {"not_before": "9999-01-01T00:00:00Z"}, {"not_before": date.Format(time.RFC3339), "delay": 1}} {
			wrong["body"] = "wrong"
			refusal := c.Call(putOf(format, frame{"body": "before"}, wrong), "error")
			same(t, "the refusal", []any{refusal["code"], refusal["index"]}, "[invalid 1]")
		}
		c.Call(putOf(format, frame{"body": "distant", "delay": 3_600_000}, frame{"body": "dated", "not_before": date.Format(time.RFC3339Nano)},
			frame{"body": "delayed", "delay": 150}), "receipts")
		c.Call(frame{"op": "consume", "id": 2, "queue": format}, "ok")
		got := collect(c, "deliveries", 2)
		same(t, "the deliveries", texts(got, "body"), "[dated delayed]")
		stored := testcluster.Must(time.Parse(time.RFC3339, got[1].Text("time")))(t)
		same(t, "when they were due", texts(got, "not_before"),
			[]string{date.UTC().Format(time.RFC3339Nano), stored.Add(150 * time.Millisecond).Format(time.RFC3339Nano)})
		c.Call(putOf("stream/moved", got[0]), "receipts")
	}
}

func TestADeliveryWithEveryFieldFitsItsMap(t *testing.T) {
	s := newSite(t)
	s.domain(client.DomainSettings{Name: "one", Mode: client.Priority, Exclusive: new(true)})
	c := s.connect()
	request := putOf("one/q", frame{"body": "b", "topic": "t", "key": "k", "id": "i", "urgent": true, "delay": 1, "props": frame{"p": 1}})
	request["reply_to"] = c.Call(frame{"op": "consume", "id": 2, "secret": "sixteen or more bytes"}, "ok").Text("queue") + " 1"
	c.Call(request, "receipts")
	c.Call(frame{"op": "consume", "id": 3, "queue": "one/q"}, "ok")
	c.Send(frame{"op": "settle", "consumer": 3, "reject": []int64{collect(c, "deliveries", 1)[0].Int("tag")}, "reason": "r"})
	c.Call(frame{"op": "stop", "id": 3}, "stopped")
	c.Call(frame{"op": "consume", "id": 4, "queue": "one/q", "dead": true}, "ok")
	dead := collect(c, "deliveries", 1)[0]
	for _, name := range []string{"body", "topic", "key", "id", "trail", "urgent", "not_before", "props", "reply_to", "reason"} {
		if dead[name] == nil {
			t.Errorf("%q is not in %v", name, dead)
		}
	}
}

func TestAnEndUserMayNotSchedule(t *testing.T) {
	s := newSite(t)
	grants := []string{"priority/jobs"}
	c := s.connectAs(s.AddIssuer(client.IssuerSettings{Name: "shop", Put: grants}).Token("ann", nil, grants))
	refused(t, c.Call(putOf("jobs", frame{"body": "", "delay": 1}), "error"), "forbidden", "may not schedule")
	refused(t, c.Call(putOf("jobs", frame{"body": "", "not_before": time.Now().Add(time.Hour).Format(time.RFC3339)}), "error"), "forbidden", "may not schedule")
	c.Call(putOf("jobs", frame{"body": "", "not_before": "2020-01-01T00:00:00Z"}), "receipts")
}
