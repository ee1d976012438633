package faults

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// blame returns the cause that why gives first for a queue or its one app, which must be this one.
func (w *world) blame(admin client.Admin, queue, cause string, messages int) (client.Cause, client.Why) {
	w.T.Helper()
	w.pass(time.Second)
	why := Must(admin.Why(w.Ctx, queue))(w.T)
	causes := why.Causes
	for _, app := range why.Apps {
		causes = append(causes, app.Causes...)
	}
	if len(causes) == 0 || causes[0].Cause != cause || causes[0].Messages != messages || causes[0].Remedy == "" {
		w.T.Fatalf("want %s for %d messages, got %+v", cause, messages, why)
	}
	return causes[0], why
}

// kickAsAdvised runs the kick that a remedy names.
func (w *world) kickAsAdvised(cause client.Cause) {
	w.T.Helper()
	id := regexp.MustCompile(`ramify consumer kick ([0-9a-f-]+)`).FindStringSubmatch(cause.Remedy)
	if id == nil {
		w.T.Fatalf("the remedy names no kick: %s", cause.Remedy)
	}
	w.Check(w.Admin.Kick(w.Ctx, id[1]))
	if err := w.Admin.Kick(w.Ctx, id[1]); !errors.Is(err, client.ErrNotFound) {
		w.T.Fatalf("a second kick gave %v", err)
	}
}

func TestWhyNamesEachCauseAndItsRemedyWorks(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		edge := w.AddProxy("edge", w.AddProxy("middle").Addr())
		at := w.behind(edge, "worker")
		w.Put(w.Producer(at, queue), 0, 10)
		w.pass(10 * time.Second)
		if _, why := w.blame(w.Admin, queue, client.CauseNoConsumer, 10); why.Apps[0].Oldest.Age < 10*time.Second || why.Apps[0].Oldest.Holder != nil {
			t.Fatalf("the oldest is %+v", why.Apps[0].Oldest)
		}
		w.Drain(w.Consumer(at, queue, client.ConsumerOptions{Topic: "odd"}), 5)
		if cause, _ := w.blame(w.Admin, queue, client.CauseNoMatch, 5); !strings.Contains(cause.Detail, "topic odd") {
			t.Fatal(cause.Detail)
		}

		stuck := w.Consumer(w.behind(edge, "stuck"), queue, client.ConsumerOptions{Window: 2, Priority: 1})
		standby := w.Consumer(at, queue, client.ConsumerOptions{})
		cause, why := w.blame(w.Admin, queue, client.CauseWindowsFull, 3)
		if holder := why.Apps[0].Oldest.Holder; holder == nil || holder.Client != "stuck" || holder.Via != "edge" || holder.Held != 2 || !holder.Full {
			t.Fatalf("the holder is %+v", holder)
		}
		w.kickAsAdvised(cause)
		w.want(standby, 0, 1).ReleaseAfter(30 * time.Second)
		w.Same("after the kick", w.Drain(standby, 4), []int{2, 4, 6, 8})
		for _, err := range stuck.Messages(w.Ctx) {
			if !errors.Is(err, client.ErrKicked) {
				t.Fatalf("the kicked consumer got %v", err)
			}
		}
		w.blame(w.Admin, queue, client.CauseDelayed, 1)
		w.want(standby, 0, 2).Reject("")
		w.blame(w.Admin, queue, client.CauseDead, 1)

		w.rule(client.DomainSettings{Ordered: new(true)})
		w.putKeyed(w.Producer(at, ruled), 0, "A", "A", "A")
		w.want(w.Consumer(w.behind(edge, "slow"), ruled, client.ConsumerOptions{}), 0, 1)
		other := w.Consumer(at, ruled, client.ConsumerOptions{})
		cause, _ = w.blame(w.Admin, ruled, client.CauseKeyBlocked, 2)
		if !strings.Contains(cause.Detail, `offset 0 (key "A")`) {
			t.Fatal(cause.Detail)
		}
		w.rule(client.DomainSettings{MaxMessages: new(int64(3))})
		w.blame(w.Admin, ruled, client.CauseFull, 0)
		w.kickAsAdvised(cause)
		w.Same("the key", w.Drain(other, 3), Numbers(0, 3))

		nodes := w.ranked(queue)
		survivor := w.Dial(nodes[0].Addr()).Admin()
		w.kill(nodes[1:]...)
		w.pass(everyTimeout)
		cause, _ = w.blame(survivor, queue, client.CauseNoMajority, 0)
		if !strings.Contains(cause.Detail, nodes[1].Config.Name) {
			t.Fatal(cause.Detail)
		}
		w.start(nodes[1])
		w.Check(survivor.Redrive(w.Ctx, queue, ""))
		w.want(standby, 0, 1)
	})
}

func TestSlowlyStatusWarnsOfAnAbandonedAppANodeThatIsDownAndLittleDisk(t *testing.T) {
	slow(t)
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		warned := func(want ...string) {
			t.Helper()
			var got []string
			for _, warning := range Must(w.Admin.Status(w.Ctx))(t).Warnings {
				got = append(got, warning.Kind)
			}
			if !slices.Equal(got, want) {
				t.Fatalf("the warnings are %v, want %v", got, want)
			}
		}
		w.Put(w.Producer(w.Dial(), queue), 0, 1)
		warned()
		w.pass(5 * time.Minute)
		warned(client.WarnAbandonedApp)
		w.Consumer(w.Dial(), queue, client.ConsumerOptions{})
		warned()
		for range 2 {
			w.AddNode()
		}
		w.AwaitHealth()
		w.disk(w.Nodes[1]).SetCapacity(512 << 20)
		w.kill(w.Nodes[2])
		w.pass(everyTimeout)
		warned(client.WarnLittleDisk, client.WarnNodeDown)
	})
}

func TestATreeShowsTheRateOfEachLink(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		w.Listen(w.behind(w.AddProxy("proxy"), "reader"), broadcast, client.ListenOptions{})
		rate := func() uint64 {
			tree := Must(w.Admin.Tree(w.Ctx, broadcast))(t)
			at := slices.IndexFunc(tree.Children, func(h client.Hop) bool { return h.Name == "proxy" })
			return tree.Children[at].Children[0].Link.DeliveriesPerSecond
		}
		p := w.Producer(w.Dial(), broadcast)
		for range 30 {
			w.Put(p, 0, 10)
			w.pass(100 * time.Millisecond)
		}
		busy := rate()
		w.pass(2 * time.Second)
		if busy < 90 || busy > 110 || rate() != 0 {
			t.Fatalf("at 100 a second the rate is %d, and at rest %d", busy, rate())
		}
	})
}

func TestSlowlyWhyAndStatusMissNothingThoughTheyTakeSeveralTurns(t *testing.T) {
	slow(t)
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		const crowded, apps = "fanout/crowded", 2048
		for i := range apps {
			Must(w.Admin.AddApp(w.Ctx, crowded, fmt.Sprint("app-", i), client.AppOptions{}))(t)
		}
		at, behind := w.Dial(), w.neighbourOf(crowded)
		w.Put(w.Producer(at, crowded), 0, 1)
		w.Put(w.Producer(at, behind), 0, 2)
		w.pass(5*time.Minute + time.Second)

		explained := Must(w.Admin.Why(w.Ctx, crowded))(t).Apps
		names := map[string]bool{}
		for _, app := range explained {
			names[app.Name] = true
		}
		if len(explained) != apps || len(names) != apps {
			t.Errorf("why has %d apps, of %d names", len(explained), len(names))
		}
		if warnings := Must(w.Admin.Status(w.Ctx))(t).Warnings; len(warnings) == 0 || !strings.Contains(warnings[0].Detail, behind) {
			t.Errorf("the longest lag is that of %s, and the warnings are %+v", behind, warnings)
		}
	})
}
