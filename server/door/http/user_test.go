package httpdoor_test

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func anEndUserIsHeldToItsIssuersLimits(t *testing.T, d door) {
	const news, jobs = "stream/for-users", "priority/for-users"
	granted := []string{news, jobs}
	shop := d.AddIssuer(client.IssuerSettings{Name: "shop", Get: granted, Put: granted, MaxSubscriptions: 1, MaxPutRate: 5, MaxMessageSize: 4})
	d = d.limited(func(limits *httpdoor.Limits) { limits.Linger = 50 * time.Millisecond })
	ann, bob := d.as(shop.Token("ann", granted, granted)), d.as(shop.Token("bob", granted, granted))

	events := ann.events(news + "/events")
	ann.expect("limit", jobs+"/get", `{"wait":"0s"}`)
	bob.expect("too_large", news+"/put", `{"messages":[{"body":"large"}]}`)
	bob.expect("too_large", news+"/put", `{"messages":[{"body":"a"}]}`+strings.Repeat(" ", 300<<10))
	bob.expect("limit", news+"/put", `{"messages":[`+strings.Repeat(`{"body":"a"},`, 10)+`{"body":"a"}]}`)
	bob.expect("", news+"/put", `{"messages":[{"body":"hi","id":"1"}]}`)
	if m, data := events.next(); m.Body != "hi" || !strings.Contains(data, `"id":"1"`) {
		t.Errorf("the event is %s", data)
	}

	// A poller counts for as long as it holds a lease, and each request gives its connection back.
	bob.put(jobs, "job")
	leased := bob.get(jobs, "{}", "job")
	for range 40 {
		bob.expect("limit", jobs+"/get", `{"wait":"0s","consumer":"other"}`)
	}
	bob.settle("", jobs, verdict("ack", leased...))
	d.Await("the poller has gone", func() bool { return bob.post(jobs+"/get", `{"wait":"0s","consumer":"other"}`).status == http.StatusOK })

	d.Check(d.Admin.RemoveIssuer(d.Ctx, "shop"))
	if rest := string(Must(io.ReadAll(events))(t)); !strings.Contains(rest, "issuer shop has been removed") {
		t.Errorf("the stream ended with %q", rest)
	}
	bob.expect("unauthorized", jobs+"/get", "{}")
}

func aStalledStreamEndsWithItsToken(t *testing.T, d door) {
	const queue = "broadcast/stalled-user"
	issuer := d.AddIssuer(client.IssuerSettings{Name: "stalled", Get: []string{queue}})
	ann := d.limited(func(l *httpdoor.Limits) { l.WriteStall = time.Hour }).as(issuer.Token("ann", []string{queue}, nil))
	Must(ann.raw("GET", queue+"/events", "Accept: */*", "").Read(make([]byte, 1)))(t)
	producer := d.Producer(d.Dial(), queue)
	subscribers := func(size int) int {
		return Must(producer.Put(d.Ctx, client.Message{Body: make([]byte, size)}))(t).Subscribers
	}
	// This is more than the sockets hold.
	for range 64 {
		subscribers(256 << 10)
	}
	d.Check(d.Admin.RemoveIssuer(d.Ctx, "stalled"))
	d.Await("the stream has ended", func() bool { return subscribers(0) == 0 })
}

func anEndUserLeavesLeasesForOthers(t *testing.T, d door) {
	const queue = "priority/leased-by-users"
	issuer := d.AddIssuer(client.IssuerSettings{Name: "leasing", Get: []string{queue}})
	d = d.limited(func(l *httpdoor.Limits) { l.Leases = 1002 })
	d.put(queue, slices.Repeat([]string{"job"}, 1003)...)
	ann := d.as(issuer.Token("ann", []string{queue}, nil))
	var held []message
	for len(held) < 1000 {
		held = append(held, ann.expect("", queue+"/get", `{"max":600,"lease":"1h"}`).Messages...)
	}
	if len(held) != 1000 {
		t.Fatalf("the user has %d leases", len(held))
	}
	annAgain := d.as(issuer.Token("ann", []string{"priority"}, nil))
	annAgain.expect("limit", queue+"/get", "{}")
	d.as(issuer.Token("bob", []string{queue}, nil)).get(queue, "{}", "job")
	ann.settle("", queue, verdict("ack", held[0]))
	annAgain.get(queue, "{}", "job")
}

func endUsersLeaveServicesSomePollers(t *testing.T, d door) {
	const queue = "priority/crowded"
	issuer := d.AddIssuer(client.IssuerSettings{Name: "crowded", Get: []string{queue}})
	d = d.limited(func(l *httpdoor.Limits) { l.Pollers = 4 })
	for user, code := range []string{"", "", "", "limit"} {
		d.as(issuer.Token(strconv.Itoa(user), []string{queue}, nil)).expect(code, queue+"/get", `{"wait":"0s"}`)
	}
	d.expect("", queue+"/get", `{"wait":"0s"}`)
}
