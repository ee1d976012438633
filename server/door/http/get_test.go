package httpdoor_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func verdictsAreCommitted(t *testing.T, d door) {
	const q = "priority/verdicts"
	d.put(q, "a", "b", "c", "d")
	var m []message
	for _, body := range []string{"a", "b", "c", "d"} {
		m = append(m, d.get(q, `{"wait":"1m"}`, body)...)
	}
	d.settle("", q, verdict("ack", m[0]), verdict("release", m[1]), verdict("reject", m[2]), verdict("extend", m[3]), `"reason":"bad"`, `"delay":"1h"`)
	if app := d.app(q); app.Lag != 2 || app.Delayed != 1 || app.Dead != 1 || app.Held != 1 {
		t.Errorf("right after the settle the app is %+v", app)
	}
	if r := d.settle("not_held", q, verdict("ack", m[0]), verdict("release", m[3]), `"delay":"0s"`); !slices.Equal(r.NotHeld, []string{m[0].Lease}) {
		t.Errorf("a second ack gave %s", r.text)
	}
	again, dead := d.get(q, "", "d"), d.get(q, `{"dead":true}`, "c")
	if again[0].Attempt != 2 || dead[0].Reason != "bad" {
		t.Errorf("got %+v and %+v", again, dead)
	}
	d.Check(d.Admin.SeekApp(d.Ctx, q, "default", client.Position{}))
	d.Await("the seek has taken the lease", func() bool { return d.post(q+"/settle", "{"+verdict("extend", again...)+"}").Error.Code == "not_held" })
}

func aDelayedReleaseKeepsItsReason(t *testing.T, d door) {
	const q = "once/q"
	d.domain(client.DomainSettings{Name: "once", Mode: client.Priority, MaxAttempts: new(1)})
	d.put(q, "a")
	d.settle("", q, verdict("release", d.get(q, "", "a")...), `"delay":"1s"`, `"reason":"no stock"`)
	if dead := d.get(q, `{"dead":true}`, "a"); !strings.Contains(dead[0].Reason, "no stock") {
		t.Errorf("the dead letter is %+v", dead)
	}
}

func aLeaseRunsOut(t *testing.T, d door) {
	d.domain(client.DomainSettings{Name: "hasty", Mode: client.Priority, AckTimeout: new(100 * time.Millisecond), RetryDelay: new(time.Millisecond)})
	const q = "hasty/q"
	d.put(q, "long", "short")
	long, short := d.get(q, `{"lease":"1h"}`, "long"), d.get(q, `{"lease":"400ms"}`, "short")
	if again := d.get(q, `{"max":5}`, "short"); again[0].Attempt != 2 {
		t.Errorf("it came again as %+v", again)
	}
	d.settle("not_held", q, verdict("ack", short...))
	d.settle("", q, verdict("extend", long...), `"lease":"100ms"`)
	d.get(q, "", "long")
}

func aLeaseIsForItsQueueAndGrant(t *testing.T, d door) {
	const q = "priority/mine"
	d.put(q, "a")
	m := d.get(q, "", "a")
	for _, grants := range []client.Invitation{{Role: "client", Put: []string{"priority"}}, {Role: "client", Get: []string{"fanout"}}} {
		d.as(Must(d.Admin.Invite(d.Ctx, grants))(t)).settle("not_held", q, verdict("ack", m...))
	}
	d.settle("not_held", "priority/other", verdict("ack", m...))
	d.settle("invalid", q, verdict("ack", m...), verdict("reject", m...))
	renewed := d.as(Must(d.Admin.Invite(d.Ctx, client.Invitation{Role: "client", Get: []string{"priority"}}))(t))
	renewed.settle("", q, verdict("extend", m...))
	renewed.settle("", q, verdict("ack", m...))
	if app := d.app(q); app.Lag != 0 {
		t.Errorf("after an ack under another token the app is %+v", app)
	}
}

func aPollerKeepsItsPriority(t *testing.T, d door) {
	const q, high = "priority/standby", `{"priority":5,"max":2,"wait":"0s"}`
	d.get(q, high, "")
	standby := d.Consumer(d.Dial(), q, client.ConsumerOptions{})
	d.put(q, "a", "b", "c", "d", "e")
	d.Await("all wait for the poller", func() bool { return d.app(q).Ready == 5 })
	d.settle("", q, verdict("ack", d.get(q, `{"priority":5,"max":2}`, "a b")...))
	if app := d.app(q); app.Ready != 3 || app.Held != 0 || standby.Prefetched() != 0 {
		t.Errorf("between polls the app is %+v, and the standby has %d", app, standby.Prefetched())
	}

	// A lease keeps the place beyond the linger.
	brief, other := d.limited(func(l *httpdoor.Limits) { l.Linger = time.Millisecond }), q+"2"
	d.put(other, "a", "b")
	held := brief.get(other, `{"priority":5}`, "a")
	d.get(other, `{"wait":"200ms"}`, "")
	brief.settle("", other, verdict("ack", held...))
	if m := d.get(other, "", "b"); m[0].Attempt != 1 {
		t.Errorf("the standby got %+v", m)
	}
}

func anAbandonedPollCostsNothing(t *testing.T, d door) {
	const q = "priority/abandoned"
	d = d.limited(func(l *httpdoor.Limits) { l.Linger, l.WriteStall = time.Millisecond, 300*time.Millisecond })
	ctx, abandon := context.WithCancel(d.Ctx)
	poll := d.request(ctx, "POST", q+"/get", strings.NewReader(`{"wait":"5m"}`))
	go func() {
		if answer, err := http.DefaultClient.Do(poll); err == nil {
			answer.Body.Close()
		}
	}()
	d.Await("the poll waits", func() bool { return d.app(q).Consumers == 1 })
	abandon()
	d.Await("the poller has gone", func() bool { return d.app(q).Consumers == 0 })

	// An answer that is larger than the sockets' buffers, and that nobody reads.
	Must(d.Producer(d.Dial(), q).Put(d.Ctx, client.Message{Body: []byte(strings.Repeat("x", 12<<20))}))(t)
	unread := d.raw("POST", q+"/get", "Content-Length: 0", "")
	Must(unread.Read(make([]byte, 1)))(t)
	if got := d.Take(d.Consumer(d.Dial(), q, client.ConsumerOptions{}), 1)[0]; got.Attempt != 1 {
		t.Errorf("it came as attempt %d", got.Attempt)
	}
}

// collect polls until the bodies, which are numbers, have come to a count.
func (d door) collect(queue, options string, enough func(more int) bool) (numbers []int) {
	for done := false; !done && d.Ctx.Err() == nil; {
		r := d.post(queue+"/get", options)
		for _, m := range r.Messages {
			n, _ := strconv.Atoi(m.Body)
			numbers = append(numbers, n)
			if m.Attempt != 1 {
				d.T.Errorf("%d came as attempt %d", n, m.Attempt)
			}
		}
		if len(r.Messages) > 3 || d.post(queue+"/settle", "{"+verdict("ack", r.Messages...)+"}").status != http.StatusOK {
			d.T.Errorf("%s has too many, or could not be settled", r.text)
		}
		done = enough(len(r.Messages))
	}
	return numbers
}

func (d door) trickle(queue string, count int) {
	for n := range count {
		d.post(queue+"/put", fmt.Sprintf(`{"messages":[{"body":"%d"}]}`, n))
	}
}

func aLonePollerSeesStoredOrder(t *testing.T, d door) {
	var putting sync.WaitGroup
	defer putting.Wait()
	putting.Go(func() { d.trickle("priority/lone", 60) })
	count := 0
	d.Same("the order", d.collect("priority/lone", `{"max":3,"wait":"0s"}`, func(more int) bool { count += more; return count >= 60 }), Numbers(0, 60))
}

func alikePollersShare(t *testing.T, d door) {
	var working sync.WaitGroup
	var mu sync.Mutex
	count, got := 0, make([][]int, 4)
	for i := range got {
		working.Go(func() {
			got[i] = d.collect("priority/alike", `{"max":3,"wait":"50ms"}`, func(more int) bool {
				mu.Lock()
				defer mu.Unlock()
				count += more
				return count >= 60
			})
		})
	}
	d.trickle("priority/alike", 60)
	working.Wait()
	d.Same("all together", slices.Sorted(slices.Values(slices.Concat(got...))), Numbers(0, 60))
}

func anExclusiveDomainHasOneWorker(t *testing.T, d door) {
	d.domain(client.DomainSettings{Name: "solo", Mode: client.Priority, Exclusive: new(true)})
	d.put("solo/alike", "a", "b")
	first := d.get("solo/alike", "", "a")
	d.get("solo/alike", `{"wait":"100ms"}`, "")
	second := d.background("solo/alike/get", "")
	d.settle("", "solo/alike", verdict("ack", first...))
	if r := <-second; r.bodies() != "b" {
		t.Errorf("the next tenure got %s", r.text)
	}

	brief := d.limited(func(l *httpdoor.Limits) { l.Linger = time.Millisecond })
	d.put("solo/named", "a", "b", "c")
	active := slices.Concat(brief.get("solo/named", `{"consumer":"one"}`, "a"), brief.get("solo/named", `{"consumer":"one"}`, "b"))
	brief.get("solo/named", `{"consumer":"two","wait":"100ms"}`, "")
	brief.settle("", "solo/named", verdict("ack", active...))
	if next := brief.get("solo/named", `{"consumer":"two"}`, "c"); next[0].Epoch <= active[0].Epoch {
		t.Errorf("the epoch went from %d to %d", active[0].Epoch, next[0].Epoch)
	}
}

func aKickAndARevocationEndPolls(t *testing.T, d door) {
	const q = "priority/ended"
	d = d.as(d.Invite("client"))
	poll := d.background(q+"/get", `{"wait":"5m"}`)
	d.Await("the poll waits", func() bool { return d.app(q).Consumers == 1 })
	d.Check(d.Admin.Kick(d.Ctx, Must(d.Admin.Consumers(d.Ctx, q))(t)[0].ID))
	if r := <-poll; r.Error.Code != "kicked" {
		t.Errorf("the kicked poll ended with %s", r.text)
	}

	d.put(q, "a")
	held, stream := d.get(q, "", "a"), d.events("broadcast/ended/events")
	poll = d.background(q+"/get", `{"wait":"5m"}`)
	d.Check(d.Admin.RevokeToken(d.Ctx, d.token))
	if r := <-poll; r.Error.Code != "unauthorized" {
		t.Errorf("the revoked poll ended with %s", r.text)
	}
	if m, data := stream.next(); m.Gap == nil || m.Gap.Live {
		t.Errorf("the stream got %s", data)
	}
	d.settle("unauthorized", q, verdict("ack", held...))
	if m := d.as(d.Token).get(q, "", "a"); m[0].Attempt != 1 {
		t.Errorf("it came again as %+v", m)
	}
}

func aRevocationEndsTheWaitForTenure(t *testing.T, d door) {
	const q = "turns/q"
	d.domain(client.DomainSettings{Name: "turns", Mode: client.Priority, Exclusive: new(true)})
	d = d.as(d.Invite("client"))
	d.put(q, "a")
	d.get(q, `{"lease":"12h"}`, "a")
	poll := d.background(q+"/get", `{"wait":"15s"}`)
	d.get(q, `{"wait":"100ms"}`, "")
	d.Check(d.Admin.RevokeToken(d.Ctx, d.token))
	if r := <-poll; r.Error.Code != "unauthorized" {
		t.Errorf("the revoked poll ended with %s", r.text)
	}
}

func aServerThatStopsGivesBack(t *testing.T, d door) {
	const q = "priority/stopping"
	leaving := d.atNewProxy("leaving")
	d.put(q, "a")
	leaving.get(q, `{"lease":"1h"}`, "a")
	poll, stream := leaving.background(q+"/get", `{"wait":"5m","consumer":"other"}`), leaving.events("broadcast/stopping/events")
	d.Await("the poll waits", func() bool { return d.app(q).Consumers == 2 })
	leaving.proxy.Shutdown()
	if r := <-poll; r.Error.Code != "unavailable" {
		t.Errorf("the poll ended with %s", r.text)
	}
	if m, data := stream.next(); m.Gap == nil || m.Gap.Live {
		t.Errorf("the stream got %s", data)
	}
	if m := d.get(q, "", "a"); m[0].Attempt != 1 {
		t.Errorf("it came again as %+v", m)
	}
}
