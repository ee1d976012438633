package domains

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const orders = "fanout/orders"

func TestAnAppThatHasAckedEverythingSeeksBackAndNoOtherNotices(t *testing.T) {
	r := start(t, 3)
	const half, all = 2000, 4000
	replayer := r.Consumer(r.at, orders, client.ConsumerOptions{App: "replayer"})
	other := r.Consumer(r.at, orders, client.ConsumerOptions{App: "other"})
	p := r.Producer(r.at, orders)
	r.Put(p, 0, half)
	middle := Must(p.Put(r.Ctx, Numbered(half)))(t).Time
	r.Put(p, half+1, all)
	r.Drain(replayer, all)
	r.Drain(other, all-10)
	held := r.Take(other, 10)

	replay := func(to client.Position, first int) {
		t.Helper()
		r.Await("the replayer has acked everything", func() bool { return r.app(orders, "replayer").Lag == 0 })
		r.Check(r.admin.SeekApp(r.Ctx, orders, "replayer", to))
		r.Same(fmt.Sprint("after a seek to ", to), r.Drain(replayer, all-first), Numbers(first, all))
	}
	replay(client.Oldest(), 0)
	replay(client.AtTime(middle), half)
	for _, d := range held {
		r.Check(d.AckWait(r.Ctx))
	}
	r.failOver(orders)
	replay(client.AtOffset(3999), 3999)
	replay(client.Ago(time.Hour), 0)

	r.Put(p, all, all+1)
	r.Same("the replayer's next message", r.Drain(replayer, 1), []int{all})
	r.Same("the other app's next message", r.Drain(other, 1), []int{all})
}

func TestASeekRecallsWhatIsHeldResetsAttemptsAndSkipsWhatIsBeforeIt(t *testing.T) {
	r := start(t, 1)
	s := r.Consumer(r.at, "jobs", client.ConsumerOptions{Window: 3})
	p := r.Producer(r.at, "jobs")
	r.Put(p, 0, 10)
	held := r.Take(s, 3)
	held[1].ReleaseAfter(time.Hour)
	held[2].Reject("no")
	r.Await("both verdicts are in", func() bool { app := r.app("jobs", "default"); return app.Delayed == 1 && app.Dead == 1 })

	r.Check(r.admin.SeekApp(r.Ctx, "jobs", "default", client.AtOffset(1)))
	// What was prefetched before the seek may still be taken until the recall has arrived.
	var again []int
	for len(again) < 9 {
		d := r.Take(s, 1)[0]
		if err := d.AckWait(r.Ctx); errors.Is(err, client.ErrNotHeld) {
			continue
		} else if err != nil || d.Attempt != 1 {
			t.Fatalf("attempt %d of message %d gave %v", d.Attempt, d.Offset, err)
		}
		again = append(again, Number(d.Message))
	}
	r.Same("after the seek", again, Numbers(1, 10))
	if err := held[0].AckWait(r.Ctx); !errors.Is(err, client.ErrNotHeld) {
		t.Fatalf("the ack of a recalled message gave %v", err)
	}

	r.Check(s.Close())
	r.Put(p, 10, 20)
	r.refused(r.admin.SeekApp(r.Ctx, "jobs", "default", client.AtOffset(3)), client.ErrConflict, "oldest that is kept is offset 10")
	r.refused(r.admin.SeekApp(r.Ctx, "jobs", "default", client.AtOffset(21)), client.ErrInvalid, "no offset 21")
	r.refused(r.admin.SeekApp(r.Ctx, "jobs", "other", client.Oldest()), client.ErrNotFound, "no app")
	r.Check(r.admin.SeekApp(r.Ctx, "jobs", "default", client.Now()))
	r.restart()
	r.Put(p, 20, 21)
	r.Same("after a seek to now", r.drain("jobs", "", 1), []int{20})
}

func TestAnAppIsAddedWhereItIsToldAndASecondTimeStaysThere(t *testing.T) {
	r := start(t, 1)
	if !r.addApp(orders, "odd", client.AppOptions{Filter: "n % 2 == 1", MaxLag: new(time.Hour)}) {
		t.Fatal("a new app is said to have existed")
	}
	p := r.Producer(r.at, orders)
	r.Put(p, 0, 10)
	r.addApp(orders, "oldest", client.AppOptions{})
	r.addApp(orders, "seventh", client.AppOptions{From: client.AtOffset(7)})
	r.addApp(orders, "now", client.AppOptions{From: client.Now()})
	r.Put(p, 10, 12)
	if r.addApp(orders, "now", client.AppOptions{}) || r.addApp(orders, "odd", client.AppOptions{From: client.Now()}) {
		t.Fatal("an app that existed is said to be new")
	}
	r.addApp(orders, "now", client.AppOptions{MaxLag: new(2 * time.Hour)})
	r.restart()
	if odd, now := r.app(orders, "odd"), r.app(orders, "now"); odd.MaxLag != time.Hour || now.MaxLag != 2*time.Hour {
		t.Fatalf("the apps are %+v and %+v", odd, now)
	}
	for app, want := range map[string][]int{"odd": {1, 3, 5, 7, 9, 11}, "oldest": Numbers(0, 12), "seventh": Numbers(7, 12), "now": {10, 11}} {
		r.Same(app, r.drain(orders, app, len(want)), want)
	}
	r.AwaitDrained(orders)
	r.Check(r.admin.SeekApp(r.Ctx, orders, "odd", client.AtOffset(6)))
	r.Same("a replay through the app's filter", r.drain(orders, "odd", 3), []int{7, 9, 11})

	add := func(queue, app string, options client.AppOptions) error {
		return errorOf(r.admin.AddApp(r.Ctx, queue, app, options))
	}
	r.refused(add(orders, "odd", client.AppOptions{Filter: "n > 1"}), client.ErrConflict, "n % 2 == 1")
	r.refused(add(orders, "late", client.AppOptions{From: client.AtOffset(13)}), client.ErrInvalid, "no offset 13")
	r.refused(add("fanout/new", "a", client.AppOptions{Filter: "n = 1"}), client.ErrBadFilter)
	r.refused(add("fanout/new", "a", client.AppOptions{MaxLag: new(-time.Second)}), client.ErrInvalid, "--max-lag")
	r.refused(add("fanout/new", "", client.AppOptions{}), client.ErrInvalid)
	r.refused(add("priority/new", "a", client.AppOptions{}), client.ErrInvalid, "priority queue")
	r.refused(add("broadcast/new", "a", client.AppOptions{}), client.ErrInvalid, "broadcast")
	r.refused(add("absent/new", "a", client.AppOptions{}), client.ErrNotFound, "no domain")
	if queues := Must(r.admin.Queues(r.Ctx))(t); len(queues) != 1 || len(queues[0].Apps) != 4 {
		t.Fatalf("the refusals have left %+v", queues)
	}
}

func TestRemovingAnAppEndsItsConsumersAndFreesWhatOnlyItHeld(t *testing.T) {
	r := start(t, 1)
	r.apply(client.DomainSettings{Name: "fanout", Retain: new(time.Duration(0))})
	r.addApp(orders, "stays", client.AppOptions{})
	s := r.Consumer(r.at, orders, client.ConsumerOptions{App: "goes", Filter: "false"})
	r.Put(r.Producer(r.at, orders), 0, 10)
	r.drain(orders, "stays", 6)
	r.Check(r.admin.RemoveApp(r.Ctx, orders, "goes"))
	for _, err := range s.Messages(r.Ctx) {
		r.refused(err, client.ErrNotFound, "goes")
	}
	if info := r.Info(orders); len(info.Apps) != 1 || info.Messages != 4 || info.OldestOffset != 6 {
		t.Fatalf("the queue is %+v", info)
	}
	r.refused(r.admin.RemoveApp(r.Ctx, orders, "goes"), client.ErrNotFound, "no app")
	r.refused(r.admin.RemoveApp(r.Ctx, orders, ""), client.ErrInvalid)
	r.Same("the same name again", r.drain(orders, "goes", 4), Numbers(6, 10))

	r.Producer(r.at, "jobs")
	r.refused(r.admin.RemoveApp(r.Ctx, "jobs", "default"), client.ErrInvalid, "priority queue")
}

func TestRetentionByBytesDropsOnlyWhatIsSettled(t *testing.T) {
	r := start(t, 1)
	r.apply(client.DomainSettings{Name: "priority", RetainBytes: new(int64(5500))})
	p := r.Producer(r.at, "jobs")
	for n := range 30 {
		Must(p.Put(r.Ctx, Padded(n, 980)))(t)
	}
	r.drain("jobs", "", 20)
	r.restart()
	r.Same("five settled messages and ten that are not", r.peek("jobs", client.PeekOptions{}), Numbers(15, 30))
	r.refused(r.admin.SeekApp(r.Ctx, "jobs", "default", client.AtOffset(14)), client.ErrConflict, "offset 15")
	r.refused(r.admin.SeekApp(r.Ctx, "jobs", "default", client.Ago(time.Hour)), client.ErrConflict, "offset 15")
	r.Same("a peek from the same time", r.peek("jobs", client.PeekOptions{From: client.Ago(time.Hour)}), Numbers(15, 30))
	r.Check(r.admin.SeekApp(r.Ctx, "jobs", "default", client.Oldest()))
	r.Same("the replay", r.drain("jobs", "", 7), Numbers(15, 22))

	r.apply(client.DomainSettings{Name: "priority", Retain: new(time.Duration(0))})
	r.Same("without retention", r.peek("jobs", client.PeekOptions{}), Numbers(22, 30))
}

func TestDeadLettersArePeekedRedrivenAndPurgedForOneAppOrAll(t *testing.T) {
	r := start(t, 3)
	apps := []string{"a", "b", "c"}
	r.apply(client.DomainSettings{Name: "fanout", Apps: apps})
	r.Put(r.Producer(r.at, orders), 0, 10)
	for _, app := range apps {
		s := r.Consumer(r.at, orders, client.ConsumerOptions{App: app, Filter: "n % 3 == 0"})
		for _, d := range r.Take(s, 4) {
			d.Reject(fmt.Sprint(app, " dislikes ", d.Offset))
		}
		r.Await("the rejections are in", func() bool { return r.app(orders, app).Dead == 4 })
		r.Check(s.Close())
	}
	counts := func(what string, want ...int) {
		t.Helper()
		var got []int
		for _, app := range r.Info(orders).Apps {
			got = append(got, app.Lag, app.Dead)
		}
		r.Same(what+": the lag and the dead letters of each app", got, want)
	}
	r.failOver(orders)
	var reasons []string
	for m, err := range r.at.Peek(r.Ctx, orders, client.PeekOptions{App: "b", Dead: true, From: client.AtOffset(1), Topic: "odd"}) {
		reasons = append(reasons, Must(m, err)(t).Reason)
	}
	if !slices.Equal(reasons, []string{"b dislikes 3", "b dislikes 9"}) {
		t.Fatalf("the reasons are %q", reasons)
	}
	counts("after a peek", 6, 4, 6, 4, 6, 4)

	r.Check(r.admin.Redrive(r.Ctx, orders, "a"))
	r.Check(r.admin.Purge(r.Ctx, orders, client.PurgeOptions{App: "b", Dead: true}))
	counts("after a redrive and a purge of dead letters", 10, 0, 6, 0, 6, 4)
	r.Same("the redriven app", r.drain(orders, "a", 10), Numbers(0, 10))
	r.Check(r.admin.Purge(r.Ctx, orders, client.PurgeOptions{}))
	counts("after a purge", 0, 0, 0, 0, 0, 4)
	r.Check(r.admin.Redrive(r.Ctx, orders, ""))
	s := r.Consumer(r.at, orders, client.ConsumerOptions{App: "c"})
	for i, d := range r.Take(s, 4) {
		d.Reject("still")
		if Number(d.Message) != 3*i || d.Attempt != 1 {
			t.Fatalf("got attempt %d of message %d", d.Attempt, d.Offset)
		}
	}
	r.Await("they are dead again", func() bool { return r.app(orders, "c").Dead == 4 })
	r.Check(r.admin.Purge(r.Ctx, orders, client.PurgeOptions{Dead: true}))
	counts("in the end", 0, 0, 0, 0, 0, 0)
}
