package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func (w *world) configure(settings client.DomainSettings) {
	w.T.Helper()
	Must(w.Admin.ApplyDomain(w.Ctx, settings))(w.T)
}

func (w *world) peekAll(at *client.Client, queue string) (numbers []int) {
	w.T.Helper()
	for m, err := range at.Peek(w.Ctx, queue, client.PeekOptions{}) {
		numbers = append(numbers, Number(Must(m, err)(w.T).Message))
	}
	return numbers
}

func (w *world) queueNames() (names []string) {
	w.T.Helper()
	for _, info := range Must(w.Admin.Queues(w.Ctx))(w.T) {
		names = append(names, info.Name)
	}
	return names
}

func TestMessagesExpireWhateverTheirStateAndAreCounted(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		const appless = "fanout/appless"
		at := w.behind(w.AddProxy("proxy"), "worker")
		s, p := w.Consumer(at, queue, client.ConsumerOptions{Window: 4}), w.Producer(at, queue)
		w.Put(p, 0, 10)
		w.Put(w.Producer(at, appless), 0, 3)
		held := w.Take(s, 4)
		held[0].Ack()
		held[1].ReleaseAfter(time.Hour)
		held[2].Reject("no")
		w.pass(10 * time.Second)
		w.Put(p, 10, 12)
		w.configure(client.DomainSettings{Name: "priority", TTL: new(20 * time.Second)})
		w.configure(client.DomainSettings{Name: "fanout", TTL: new(20 * time.Second)})
		w.kill(w.ranked(queue)[0])
		w.pass(8 * time.Second)
		if app := w.app(queue); app.Lag != 10 || app.Dead != 1 || app.Expired != 0 {
			t.Fatalf("before their time the app is %+v", app)
		}
		w.pass(4 * time.Second)
		if app := w.app(queue); app.Lag != 2 || app.Delayed != 0 || app.Dead != 1 || app.Expired != 8 {
			t.Fatalf("after their time the app is %+v", app)
		}
		if err := held[3].AckWait(w.Ctx); !errors.Is(err, client.ErrNotHeld) {
			t.Errorf("the ack of an expired message gave %v", err)
		}
		w.Same("the younger messages", w.Drain(s, 2), []int{10, 11})
		if info := w.Info(appless); info.Expired != 3 || info.BacklogBytes != 0 {
			t.Fatalf("the queue without an app is %+v", info)
		}
		w.configure(client.DomainSettings{Name: "priority", DeadTTL: new(10 * time.Second)})
		w.pass(2 * time.Second)
		if app := w.app(queue); app.Dead != 0 || app.Expired != 9 {
			t.Fatalf("after the dead letter's own time the app is %+v", app)
		}
	})
}

func TestAnAbandonedAppWithAMaxLagStopsFillingItsQueue(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		const orders = "fanout/orders"
		w.configure(client.DomainSettings{Name: "fanout", MaxMessages: new(int64(10))})
		Must(w.Admin.AddApp(w.Ctx, orders, "abandoned", client.AppOptions{MaxLag: new(10 * time.Second)}))(t)
		Must(w.Admin.AddApp(w.Ctx, orders, "patient", client.AppOptions{}))(t)
		at := w.Dial()
		p := w.Producer(at, orders)
		w.Put(p, 0, 10)
		s := w.Consumer(at, orders, client.ConsumerOptions{App: "patient", Limit: 6})
		w.Drain(s, 6)
		w.Check(s.Close())
		w.kill(w.Nodes...)
		w.start(w.Nodes...)
		if _, err := w.Producer(at, orders).Put(w.Ctx, Numbered(10)); !errors.Is(err, client.ErrQueueFull) {
			t.Fatalf("a put to the full queue gave %v", err)
		}
		w.pass(12 * time.Second)
		w.Put(p, 10, 16)
		if apps := w.Info(orders).Apps; apps[0].Expired != 10 || apps[0].Lag != 6 || apps[1].Expired != 0 || apps[1].Lag != 10 {
			t.Fatalf("the apps are %+v", apps)
		}
		Must(w.Admin.AddApp(w.Ctx, orders, "abandoned", client.AppOptions{MaxLag: new(time.Duration(0))}))(t)
		w.pass(12 * time.Second)
		w.Same("without a limit", w.Drain(w.Consumer(at, orders, client.ConsumerOptions{App: "abandoned"}), 6), Numbers(10, 16))
	})
}

func TestRetentionEndsWithAgeAndSparesWhatIsUnsettled(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		w.configure(client.DomainSettings{Name: "priority", Retain: new(20 * time.Second), RetainBytes: new(int64(1 << 20))})
		at := w.Dial()
		p, s := w.Producer(at, queue), w.Consumer(at, queue, client.ConsumerOptions{Filter: "n != 5"})
		w.Put(p, 0, 5)
		w.Put(p, 5, 6)
		w.pass(10 * time.Second)
		w.Put(p, 6, 10)
		w.Drain(s, 9)
		w.Check(s.Close())
		w.kill(w.ranked(queue)[0])
		w.pass(8 * time.Second)
		w.Same("within the time", w.peekAll(at, queue), Numbers(0, 10))
		w.pass(4 * time.Second)
		w.Same("after the first messages' time", w.peekAll(at, queue), Numbers(5, 10))
		if err := w.Admin.SeekApp(w.Ctx, queue, "default", client.Ago(time.Minute)); !errors.Is(err, client.ErrConflict) {
			t.Errorf("a seek into discarded history gave %v", err)
		}
		w.pass(10 * time.Second)
		w.Same("after everything's time", w.peekAll(at, queue), []int{5})
	})
}

func TestOnlyAQueueThatIsEmptyUnusedAndWithoutAnAppIsDeleted(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		at := w.behind(w.AddProxy("proxy"), "user")
		w.Check(w.Producer(at, "fanout/idle").Close())
		w.Check(w.Listen(at, "broadcast/idle", client.ListenOptions{}).Close())
		p, s := w.Producer(at, "priority/drained"), w.Consumer(at, "priority/drained", client.ConsumerOptions{})
		w.Put(p, 0, 3)
		w.Drain(s, 3)
		w.Check(errors.Join(p.Close(), s.Close()))

		w.Listen(at, "broadcast/heard", client.ListenOptions{})
		Must(w.Admin.AddApp(w.Ctx, "fanout/registered", "app", client.AppOptions{}))(t)
		w.Consumer(at, "priority/consumed", client.ConsumerOptions{})
		p = w.Producer(at, "priority/filled")
		w.Put(p, 0, 1)
		w.Check(p.Close())
		w.Producer(at, "priority/produced")

		for _, domain := range []string{"broadcast", "fanout", "priority"} {
			w.configure(client.DomainSettings{Name: domain, IdleDelete: new(10 * time.Second)})
		}
		w.pass(8 * time.Second)
		if len(w.queueNames()) != 8 {
			t.Fatalf("before their time the queues are %v", w.queueNames())
		}
		w.kill(w.ranked("priority/drained")[0])
		w.pass(10*time.Second + everyTimeout)
		want := []string{"broadcast/heard", "fanout/registered", "priority/consumed", "priority/filled", "priority/produced"}
		if got := w.queueNames(); !slices.Equal(got, want) {
			t.Fatalf("the queues are %v", got)
		}
		if receipt := Must(w.Producer(at, "priority/drained").Put(w.Ctx, Numbered(0)))(t); receipt.Offset != 0 {
			t.Fatalf("the name's new queue starts at offset %d", receipt.Offset)
		}
	})
}

func TestManyIdleQueuesGoAtOnceThoughTheirNodesRestartHalfway(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		count, at := sized(100, 10_000), w.Dial()
		w.configure(client.DomainSettings{Name: "d", Mode: client.Priority, MaxQueues: &count})
		for i := range count {
			w.RenewPatience()
			w.Check(w.Producer(at, fmt.Sprint("d/", i)).Close())
		}
		heal := w.net.Drop(anyNode, anyNode, isCall("topology.propose", `"retire_queues"`))
		w.configure(client.DomainSettings{Name: "d", IdleDelete: new(time.Second)})
		w.pass(5 * time.Second)
		if len(w.queueNames()) == 0 {
			t.Fatal("no deletion was cut short")
		}
		w.kill(w.Nodes...)
		heal()
		w.start(w.Nodes...)
		w.AwaitHealth()
		w.pass(3 * time.Second)
		if len(w.queueNames()) > 0 {
			t.Fatalf("%d queues are left", len(w.queueNames()))
		}
		w.Put(w.Producer(at, "d/new"), 0, 1)
	})
}

func TestAPutIsNeverLostToTheDeletionOfItsIdleQueue(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		w.configure(client.DomainSettings{Name: "priority", IdleDelete: new(time.Second)})
		at, queues := w.behind(w.AddProxy("proxy"), "user"), map[uint64]bool{}
		for n := range 20 {
			p := w.Producer(at, queue)
			w.Put(p, n, n+1)
			w.Check(p.Close())
			s := w.Consumer(at, queue, client.ConsumerOptions{})
			w.Same("the message", w.Drain(s, 1), []int{n})
			queues[w.Info(queue).ID] = true
			w.Check(s.Close())
			w.pass(time.Second + time.Duration(n)*113*time.Millisecond)
		}
		if len(queues) < 5 || len(queues) == 20 {
			t.Fatalf("the name has had %d queues, so the puts did not come on both sides of a deletion", len(queues))
		}
	})
}

func TestAQueueWhoseMakerNeverReachedItsPartitionIsDeletedToo(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		w.configure(client.DomainSettings{Name: "priority", IdleDelete: new(time.Second)})
		heal := w.net.Drop(anyNode, anyNode, func(f wire.Frame) bool {
			_, opens := f.(*wire.Open)
			return opens
		})
		at, strays := w.Dial(w.Nodes[0].Addr()), 0
		for i := range 6 {
			ctx, cancel := context.WithTimeout(w.Ctx, 100*time.Millisecond)
			if p, err := at.Producer(ctx, fmt.Sprint("priority/", i), client.ProducerOptions{}); err != nil {
				strays++
			} else {
				w.Check(p.Close())
			}
			cancel()
		}
		heal()
		w.pass(40 * time.Second)
		if strays == 0 || len(w.queueNames()) > 0 {
			t.Fatalf("of %d queues that were not reached, these are left: %v", strays, w.queueNames())
		}
	})
}
