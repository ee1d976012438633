package faults

import (
	"context"
	"errors"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAConsumerThatWasCutOffDoesNotBringItsRemovedAppBack(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		s := w.Consumer(w.behind(w.AddProxy("proxy"), "worker"), replayed, client.ConsumerOptions{App: "app"})
		heal := w.net.Cut("worker", "proxy")
		w.Check(w.Admin.RemoveApp(w.Ctx, replayed, "app"))
		heal()
		w.pass(everyTimeout)
		if apps := w.Info(replayed).Apps; len(apps) > 0 {
			t.Fatalf("the queue has the apps %+v", apps)
		}
		for _, err := range s.Messages(w.Ctx) {
			if !errors.Is(err, client.ErrNotFound) {
				t.Fatalf("the consumer got %v", err)
			}
		}
	})
}

// resendAfter makes a change whose answer is lost, and which its client sends again after something has undone it.
func (w *world) resendAfter(method string, change func(context.Context, client.Admin) error, undo func()) {
	w.T.Helper()
	operator := w.DialWith(client.Config{Token: w.Token, Name: "operator"})
	var id atomic.Uint64
	defer w.net.Watch("operator", anyNode, func(f wire.Frame) {
		if isCall(method, "")(f) {
			id.Store(f.(*wire.Call).ID)
		}
	})()
	heal := w.net.Drop(anyNode, "operator", func(f wire.Frame) bool {
		answer, ok := f.(*wire.Answer)
		return ok && answer.ID == id.Load()
	})
	done := make(chan error)
	go func(ctx context.Context) { done <- change(ctx, operator.Admin()) }(w.Ctx)
	w.pass(time.Second)
	undo()
	state := func() ([]client.Domain, []client.QueueInfo) {
		queues := Must(w.Admin.Queues(w.Ctx))(w.T)
		// These change with time alone.
		for i := range queues {
			queues[i].Age, queues[i].PutRate = 0, 0
		}
		return Must(w.Admin.Domains(w.Ctx))(w.T), queues
	}
	domains, queues := state()
	heal()
	w.net.Cut("operator", anyNode)()
	if err := <-done; !errors.Is(err, client.ErrNotFound) {
		w.Check(err)
	}
	if laterDomains, laterQueues := state(); !reflect.DeepEqual(laterDomains, domains) || !reflect.DeepEqual(laterQueues, queues) {
		w.T.Errorf("a second %s has changed\n%+v %+v into\n%+v %+v", method, domains, queues, laterDomains, laterQueues)
	}
}

func TestAChangeThatComesAgainUndoesNoLaterOne(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		at := w.Dial()
		addApp := func(ctx context.Context, a client.Admin) error {
			_, err := a.AddApp(ctx, replayed, "app", client.AppOptions{MaxLag: new(time.Hour)})
			return err
		}
		removeQueue := func() { w.Check(w.Admin.RemoveQueue(w.Ctx, replayed)) }
		w.resendAfter(wire.MethodAppAdd, addApp, removeQueue)
		w.resendAfter(wire.MethodAppAdd, addApp, func() {
			removeQueue()
			w.Producer(at, queue)
			w.Producer(at, replayed)
		})
		w.resendAfter(wire.MethodAppAdd, addApp, func() { w.Check(w.Admin.RemoveApp(w.Ctx, replayed, "app")) })
		w.resendAfter(wire.MethodAppAdd, addApp, func() {
			Must(w.Admin.AddApp(w.Ctx, replayed, "app", client.AppOptions{MaxLag: new(2 * time.Hour)}))(t)
		})

		w.Put(w.Producer(at, replayed), 0, 5)
		reject := func() {
			s := w.Consumer(at, replayed, client.ConsumerOptions{App: "app"})
			w.Take(s, 1)[0].Reject("no")
			w.Check(s.Close())
		}
		purge := func(dead bool) func(context.Context, client.Admin) error {
			return func(ctx context.Context, a client.Admin) error {
				return a.Purge(ctx, replayed, client.PurgeOptions{App: "app", Dead: dead})
			}
		}
		w.resendAfter(wire.MethodQueuePurge, purge(false), func() { w.Check(w.Admin.SeekApp(w.Ctx, replayed, "app", client.Oldest())) })
		w.resendAfter(wire.MethodQueuePurge, purge(true), reject)
		w.resendAfter(wire.MethodQueueRedrive, func(ctx context.Context, a client.Admin) error { return a.Redrive(ctx, replayed, "") }, reject)

		limit := func(messages int64) client.DomainSettings {
			return client.DomainSettings{Name: "mail", Mode: client.Priority, MaxMessages: &messages}
		}
		apply := func(ctx context.Context, a client.Admin) error {
			_, err := a.ApplyDomain(ctx, limit(1))
			return err
		}
		w.resendAfter(wire.MethodDomainApply, apply, func() { w.Check(w.Admin.RemoveDomain(w.Ctx, "mail")) })
		w.resendAfter(wire.MethodDomainApply, apply, func() { w.configure(limit(2)) })
		w.resendAfter(wire.MethodDomainRm, func(ctx context.Context, a client.Admin) error { return a.RemoveDomain(ctx, "mail") },
			func() { w.configure(limit(3)) })
	})
}
