package domains

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAScheduledMessageComesOnceAndNeverEarlyThroughAFailoverAndARestart(t *testing.T) {
	r := start(t, 3)
	p := r.Producer(r.at, "jobs")
	began := time.Now()
	waits := []time.Duration{900 * time.Millisecond, 100 * time.Millisecond, 1500 * time.Millisecond, 500 * time.Millisecond}
	for n, wait := range waits {
		m := Numbered(n)
		if n%2 == 0 {
			m.Delay = wait
		} else {
			m.NotBefore = began.Add(wait)
		}
		Must(p.Put(r.Ctx, m))(t)
	}
	r.Check(p.Close())
	seen := map[int]bool{}
	for _, fault := range []func(){func() {}, func() { r.failOver("jobs") }, r.restart, func() {}} {
		fault()
		worker := r.Consumer(r.at, "jobs", client.ConsumerOptions{Limit: 1})
		d := r.Take(worker, 1)[0]
		n := Number(d.Message)
		if due := began.Add(waits[n]); seen[n] || time.Now().Before(due) || d.Attempt != 1 || d.NotBefore.Sub(due) < -time.Millisecond || d.Delay != 0 {
			t.Fatalf("message %d came %v after its time, as %+v", n, time.Since(due), d)
		}
		seen[n] = true
		r.Check(d.AckWait(r.Ctx))
		r.Check(worker.Close())
	}
	if info := r.Info("jobs"); info.Messages != 0 {
		t.Fatalf("the queue is %+v", info)
	}
}

func TestAScheduleThatCannotBeKeptIsRefusedAlone(t *testing.T) {
	r := start(t, 1)
	jobs, tomorrow := r.Producer(r.at, "jobs"), time.Now().AddDate(0, 0, 1)
	r.refused(r.try(jobs, client.Message{NotBefore: time.Now().AddDate(1, 0, 2)}), client.ErrInvalid, "a year")
	r.refused(r.try(jobs, client.Message{NotBefore: time.Now().AddDate(9000, 0, 0)}), client.ErrInvalid, "a year")
	r.refused(r.try(jobs, client.Message{Delay: -time.Second}), client.ErrInvalid, "a year")
	r.refused(r.try(jobs, client.Message{Delay: time.Second, NotBefore: tomorrow}), client.ErrInvalid, "both")
	r.Check(r.try(jobs, client.Message{NotBefore: time.Now().AddDate(1, 0, 0)}))
	r.Check(r.try(jobs, client.Message{NotBefore: time.Now().AddDate(-900, 0, 0)}))
	if app := r.app("jobs", "default"); app.Scheduled != 1 || app.Ready != 1 || app.Lag != 1 {
		t.Fatalf("the app is %+v", app)
	}
	for _, queue := range []string{"broadcast/news", "stream/news", "state/news"} {
		p := r.Producer(r.at, queue)
		r.refused(r.try(p, client.Message{Key: "k", NotBefore: tomorrow}), client.ErrInvalid, "fan-out")
		r.refused(r.try(p, client.Message{Key: "k", Delay: time.Second}), client.ErrInvalid, "fan-out")
		// One that was scheduled, and has been received, can be passed on.
		r.Check(r.try(p, client.Message{Key: "k", NotBefore: time.Now().Add(-time.Second)}))
	}
}

func TestAMessageThatWasRetriedEarlyIsNotScheduledAgainWhenItIsPassedOn(t *testing.T) {
	r := start(t, 1)
	r.putWithIDs("jobs", 0, 1, time.Hour)
	Must(r.admin.Retry(r.Ctx, "jobs", client.Selection{All: true}))(t)
	d := r.Take(r.Consumer(r.at, "jobs", client.ConsumerOptions{}), 1)[0]
	r.Check(r.try(r.Producer(r.at, "stream/news"), d.Message))
	r.Check(r.try(r.Producer(r.at, "next"), d.Message))
	if app := r.app("next", "default"); app.Ready != 1 {
		t.Fatalf("the next queue has %+v", app)
	}
}

func TestScheduledMessagesCountTowardsAQueuesLimits(t *testing.T) {
	r := start(t, 1)
	r.apply(client.DomainSettings{Name: "priority", MaxMessages: new(int64(3))})
	r.putWithIDs("jobs", 0, 3, time.Hour)
	r.refused(r.try(r.Producer(r.at, "jobs"), Numbered(3)), client.ErrQueueFull, "3 scheduled")
}
