package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// withOwnClocks runs a test on nodes whose wall clocks it can set, by host.
func withOwnClocks(t *testing.T, nodes int, test func(*testing.T, *world, map[string]*hostClock)) {
	clocks := map[string]*hostClock{}
	simulate(t, nodes, func(t *testing.T, w *world) { test(t, w, clocks) }, func(config *server.NodeConfig) {
		clock := new(hostClock)
		clocks[hostOf(config.Listen)], config.WallClock = clock, clock.now
	})
}

func (w *world) restartAll() {
	w.kill(w.Nodes...)
	w.start(w.Nodes...)
	w.AwaitHealth()
}

// expectRightDurations needs a domain whose dedup is 2 s and whose TTL is an hour. It leaves the queue empty.
func (w *world) expectRightDurations() {
	w.T.Helper()
	at := w.Dial()
	p := w.Producer(at, queue)
	for i, after := range []time.Duration{0, time.Second, 6 * time.Second} {
		w.pass(after)
		receipt := Must(p.Put(w.Ctx, client.Message{ID: "same"}))(w.T)
		if receipt.Duplicate != (i == 1) || time.Since(receipt.Time).Abs() > 2*time.Second {
			w.T.Errorf("put %d, at %v, has the receipt %+v", i, time.Now(), receipt)
		}
	}
	s := w.Consumer(at, queue, client.ConsumerOptions{Window: 1})
	w.Take(s, 1)[0].Ack()
	w.Take(s, 1)[0].ReleaseAfter(5 * time.Second)
	released := time.Now()
	w.Take(s, 1)
	if took := time.Since(released); took < 5*time.Second || took > 6*time.Second {
		w.T.Errorf("a release for 5 s took %v", took)
	}
	w.Check(s.Close())
	w.Check(at.Close())

	Must(w.Admin.ApplyDomain(w.Ctx, client.DomainSettings{Name: "priority", TTL: new(20 * time.Second)}))(w.T)
	w.pass(5 * time.Second)
	if left := w.app(queue).Lag; left != 1 {
		w.T.Errorf("%d messages are left before their TTL, want 1", left)
	}
	w.pass(everyTimeout)
	if left := w.app(queue).Lag; left != 0 {
		w.T.Errorf("%d messages have outlived their TTL", left)
	}
}

func TestAStepOfThePrimarysClockExpiresNothingAndSpoilsNoDuration(t *testing.T) {
	t.Parallel()
	for _, nodes := range []int{1, 3} {
		for _, step := range []time.Duration{2 * time.Hour, -2 * time.Hour} {
			for _, lasts := range []time.Duration{2 * time.Second, everyTimeout} {
				t.Run(fmt.Sprintf("%d nodes, by %v for %v", nodes, step, lasts), func(t *testing.T) {
					withOwnClocks(t, nodes, func(t *testing.T, w *world, clocks map[string]*hostClock) {
						Must(w.Admin.ApplyDomain(w.Ctx, client.DomainSettings{Name: "priority", TTL: new(time.Hour), Dedup: new(2 * time.Second)}))(t)
						p := w.Producer(w.Dial(), queue)
						w.Put(p, 0, 10)
						primary, _ := w.Primary(queue)
						clocks[host(primary)].setAhead(step)
						w.pass(lasts)
						w.Put(p, 10, 11)
						if nodes > 1 && !strings.Contains(w.awaitWarning(client.WarnWrongClock).Detail, primary.Name()) {
							t.Error("status does not name the node")
						}
						clocks[host(primary)].setAhead(0)
						if nodes == 1 && lasts == everyTimeout {
							// A lone node has come to trust that clock, and cannot tell a step while it is down from time that passes.
							w.pass(5 * time.Second)
						}
						w.restartAll()
						w.pass(everyTimeout)
						s := w.Consumer(w.Dial(), queue, client.ConsumerOptions{})
						w.Same("the backlog", w.Drain(s, 11), Numbers(0, 11))
						w.Check(s.Close())
						w.expectRightDurations()
					})
				})
			}
		}
	}
}

func TestAStateWhoseTimeIsAheadHeals(t *testing.T) {
	t.Parallel()
	withOwnClocks(t, 3, func(t *testing.T, w *world, clocks map[string]*hostClock) {
		Must(w.Admin.ApplyDomain(w.Ctx, client.DomainSettings{Name: "priority", TTL: new(time.Hour), Dedup: new(2 * time.Second)}))(t)
		for _, clock := range clocks {
			clock.setAhead(2 * time.Hour)
		}
		w.restartAll()
		if receipt := Must(w.Producer(w.Dial(), queue).Put(w.Ctx, Numbered(0)))(t); time.Until(receipt.Time) < time.Hour {
			t.Fatalf("the state is not ahead: %+v", receipt)
		}
		w.Check(w.Admin.Purge(w.Ctx, queue, client.PurgeOptions{}))
		for _, clock := range clocks {
			clock.setAhead(0)
		}
		w.restartAll()
		w.pass(everyTimeout)
		w.expectRightDurations()
	})
}
