package httpdoor_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
)

// lingering is a door at which no poller goes by itself during a test.
func (d door) lingering(handover time.Duration) door {
	return d.limited(func(l *httpdoor.Limits) { l.Linger, l.Handover = time.Hour, handover })
}

func (d door) exclusiveDomain(name string) {
	d.domain(client.DomainSettings{Name: name, Mode: client.Priority, Exclusive: new(true)})
}

func aChangedWorkerDoesNotWait(t *testing.T, d door) {
	d.exclusiveDomain("changed")
	never, soon, renewed := d.lingering(time.Hour), d.lingering(time.Millisecond), d.Invite("client")
	for i, change := range []struct {
		what                  string
		at                    door
		domain, before, after string
		token                 string
	}{
		{"its token", never, "changed", `{"consumer":"w"}`, `{"consumer":"w"}`, renewed},
		{"its filter", never, "changed", `{"consumer":"w"}`, `{"consumer":"w","topic":"#","app":"default"}`, d.token},
		{"its token, without a name", soon, "changed", `{}`, `{}`, renewed},
		{"its priority", soon, "changed", `{"consumer":"w","priority":1}`, `{"consumer":"w"}`, d.token},
		{"its priority, in a shared queue", soon, "priority", `{"consumer":"w","priority":1}`, `{"consumer":"w"}`, d.token},
		{"its token, in a shared queue", never, "priority", `{"consumer":"w"}`, `{"consumer":"w"}`, renewed},
	} {
		q := fmt.Sprint(change.domain, "/changed-", i)
		d.put(q, "a", "b")
		before := change.at.get(q, change.before, "a")
		changed := change.at.as(change.token)
		change.at.settle("", q, verdict("ack", before...))
		after := changed.expect("", q+"/get", change.after)
		if after.bodies() != "b" || after.Messages[0].Attempt != 1 || change.domain == "changed" && after.Messages[0].Epoch <= before[0].Epoch {
			t.Errorf("a worker that changed %s had %+v, and then got %s", change.what, before, after.text)
		}
	}
}

func aChangedWorkerStaysBeforeAStandby(t *testing.T, d door) {
	const q, worker = "senior/q", `{"consumer":"w"}`
	d.exclusiveDomain("senior")
	d = d.lingering(time.Hour)
	d.put(q, "a", "b")
	held := d.get(q, worker, "a")
	d.Consumer(d.Dial(), q, client.ConsumerOptions{})
	renewed := d.as(d.Invite("client"))
	renewed.settle("", q, verdict("ack", held...))
	renewed.get(q, worker, "b")
}

func aNewPollerWaitsForWhatIsHeld(t *testing.T, d door) {
	const q, worker = "holding/q", `{"consumer":"w"}`
	d.exclusiveDomain("holding")
	d = d.lingering(time.Millisecond)
	d.put(q, "a", "b")
	held := d.get(q, worker, "a")
	renewed := d.as(d.Invite("client"))
	renewed.get(q, `{"consumer":"w","wait":"100ms"}`, "")
	renewed.settle("", q, verdict("ack", held...))
	renewed.get(q, worker, "b")
}

func aPollerInUseIsNotReplaced(t *testing.T, d door) {
	const q, active, brief = "kept/q", `{"consumer":"w"}`, `,"wait":"100ms"}`
	d.exclusiveDomain("kept")
	d = d.lingering(time.Millisecond)
	d.put(q, "a", "b", "c")

	// Its name comes with another token, and the active worker shows that it is still there.
	namesake := d.as(d.Invite("client"))
	a := d.get(q, active, "a")
	namesake.get(q, `{"consumer":"w"`+brief, "")
	b := d.get(q, active, "b")
	d.settle("", q, verdict("ack", a[0], b[0]))
	namesake.get(q, `{"consumer":"w"`+brief, "")

	// None of these takes its place: a lower priority, a reader of dead letters, and its name under a token that may not get.
	d.get(q, `{"consumer":"low","priority":-1`+brief, "")
	d.get(q, `{"consumer":"w","dead":true`+brief, "")
	stranger, err := d.Admin.Invite(d.Ctx, client.Invitation{Role: "client", Put: []string{"kept"}})
	d.Check(err)
	d.as(stranger).expect("forbidden", q+"/get", active)
	if c := d.get(q, active, "c"); c[0].Epoch != a[0].Epoch {
		t.Errorf("the epoch went from %d to %d", a[0].Epoch, c[0].Epoch)
	}
}

func aStandbyWaitsForAWorkerThatPauses(t *testing.T, d door) {
	d.exclusiveDomain("paused")
	d = d.lingering(time.Millisecond)
	for i, pair := range []struct{ active, standby string }{{"w", "standby"}, {"w", ""}, {"", "standby"}} {
		q, active := fmt.Sprint("paused/q-", i), fmt.Sprintf(`{"consumer":%q}`, pair.active)
		d.put(q, "a", "b")
		a := d.get(q, active, "a")
		d.settle("", q, verdict("ack", a...))
		d.get(q, fmt.Sprintf(`{"consumer":%q,"wait":"200ms"}`, pair.standby), "")
		if b := d.get(q, active, "b"); b[0].Epoch != a[0].Epoch {
			t.Errorf("%+v: the epoch went from %d to %d", pair, a[0].Epoch, b[0].Epoch)
		}
	}
}
