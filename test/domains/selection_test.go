package domains

import (
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func (r *rig) changes(want int, got int, err error) {
	r.T.Helper()
	if err != nil || got != want {
		r.T.Fatalf("%d messages were changed (%v), want %d", got, err, want)
	}
}

// putWithIDs puts numbered messages that have the ID "m" and their number, and are due after a delay.
func (r *rig) putWithIDs(queue string, first, end int, delay time.Duration) {
	r.T.Helper()
	p := r.Producer(r.at, queue)
	for _, n := range Numbers(first, end) {
		m := Numbered(n)
		m.ID, m.Delay = fmt.Sprint("m", n), delay
		Must(p.PutAsync(r.Ctx, m))(r.T)
	}
	r.Check(p.Close())
}

func TestSingleMessagesArePurgedRedrivenAndRetriedAndCountedOnce(t *testing.T) {
	r := start(t, 1)
	want := func(count int) func(int, error) {
		return func(got int, err error) { t.Helper(); r.changes(count, got, err) }
	}
	r.addApp(orders, "a", client.AppOptions{})
	r.addApp(orders, "b", client.AppOptions{})
	r.putWithIDs(orders, 0, 10, 0)
	r.putWithIDs(orders, 10, 14, time.Hour)
	worker := r.Consumer(r.at, orders, client.ConsumerOptions{App: "a", Limit: 6})
	for i, d := range r.Take(worker, 6) {
		if i < 4 {
			d.Reject("no")
		} else {
			d.ReleaseAfter(time.Hour)
		}
	}
	r.Check(worker.Close())

	// A message counts once, and only if the change is for such as it: 1 is dead for a, and unsettled for b.
	want(3)(r.admin.PurgeSelected(r.Ctx, orders, client.Selection{Offsets: []uint64{13, 1, 9, 9, 500}}))
	want(0)(r.admin.PurgeSelected(r.Ctx, orders, client.Selection{Offsets: []uint64{1}}))
	want(1)(r.admin.PurgeSelected(r.Ctx, orders, client.Selection{App: "b", ID: "m8"}))
	want(1)(r.admin.PurgeSelectedDead(r.Ctx, orders, client.Selection{Offsets: []uint64{0, 1, 7}, Filter: "n < 1"}))
	want(0)(r.admin.RedriveSelected(r.Ctx, orders, client.Selection{App: "b", All: true}))
	want(2)(r.admin.RedriveSelected(r.Ctx, orders, client.Selection{Filter: "n >= 2"}))
	want(2)(r.admin.Retry(r.Ctx, orders, client.Selection{Offsets: []uint64{5, 6, 10}}))
	want(1)(r.admin.Retry(r.Ctx, orders, client.Selection{App: "b", ID: "m11"}))

	want(0)(r.admin.PurgeSelectedScheduled(r.Ctx, orders, client.Selection{Offsets: []uint64{7, 10}}))
	r.putWithIDs(orders, 14, 15, time.Hour)
	want(1)(r.admin.PurgeSelectedScheduled(r.Ctx, orders, client.Selection{ID: "m14"}))

	r.restart()
	r.Same("a's dead letters", r.peek(orders, client.PeekOptions{App: "a", Dead: true}), []int{1})
	r.Same("what is scheduled for any", r.peek(orders, client.PeekOptions{Scheduled: true}), []int{11, 12})
	r.Same("what is scheduled for b", r.peek(orders, client.PeekOptions{App: "b", Scheduled: true}), []int{12})
	if info := r.Info(orders); info.Scheduled != 2 || info.Apps[0].Delayed != 1 || info.Apps[0].Lag != 8 || info.Apps[1].Scheduled != 1 {
		t.Fatalf("the queue is %+v", info)
	}
	r.Same("what a gets", r.drain(orders, "a", 7), []int{2, 3, 5, 6, 7, 8, 10})
	r.Same("what b gets", r.drain(orders, "b", 9), []int{0, 2, 3, 4, 5, 6, 7, 10, 11})

	// What was purged for all apps is out of the reach of a new one.
	r.addApp(orders, "c", client.AppOptions{})
	r.Same("what a new app has", r.peek(orders, client.PeekOptions{App: "c"}), []int{0, 2, 3, 4, 5, 6, 7, 8, 10, 11, 12})
}

func TestASelectionOfManyPagesMissesNothing(t *testing.T) {
	r := start(t, 1)
	const all = 20_000
	r.Put(r.Producer(r.at, "jobs"), 0, all)
	var everyThird []uint64
	for offset := uint64(0); offset < 6000; offset += 3 {
		everyThird = append(everyThird, offset)
	}
	purged, err := r.admin.PurgeSelected(r.Ctx, "jobs", client.Selection{Offsets: everyThird})
	r.changes(2000, purged, err)
	purged, err = r.admin.PurgeSelected(r.Ctx, "jobs", client.Selection{Filter: "n < 3000 && n % 3 == 1 || n > 9000"})
	r.changes(1000+all-9001, purged, err)
	r.Same("what is left", r.peek("jobs", client.PeekOptions{}), where(Numbers(0, 9001), func(n int) bool { return n >= 6000 || n%3 == 2 || n >= 3000 && n%3 == 1 }))
}

func TestASelectionThatCannotBeRightIsRefused(t *testing.T) {
	r := start(t, 1)
	r.Check(r.Producer(r.at, "jobs").Close())
	r.Put(r.Producer(r.at, "stream/news"), 0, 1)
	r.refused(errorOf(r.admin.PurgeSelected(r.Ctx, "jobs", client.Selection{Offsets: []uint64{}})), client.ErrInvalid, "no message is selected")
	r.refused(errorOf(r.admin.PurgeSelected(r.Ctx, "jobs", client.Selection{Filter: "n = 1"})), client.ErrBadFilter)
	r.refused(errorOf(r.admin.Retry(r.Ctx, "jobs", client.Selection{App: "absent", All: true})), client.ErrNotFound, "no app")
	r.refused(errorOf(r.admin.Retry(r.Ctx, "absent", client.Selection{All: true})), client.ErrNotFound)
	r.refused(errorOf(r.admin.PurgeSelected(r.Ctx, "stream/news", client.Selection{Offsets: []uint64{0}})), client.ErrInvalid, "stream")
	user := r.DialWith(client.Config{Token: r.Invite("client")})
	r.refused(errorOf(user.Admin().Retry(r.Ctx, "jobs", client.Selection{All: true})), client.ErrForbidden)
}
