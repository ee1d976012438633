package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const replayed = "fanout/replayed"

// isCall picks the calls of a method that have some text in their bodies.
func isCall(method, text string) func(wire.Frame) bool {
	return func(f wire.Frame) bool {
		call, ok := f.(*wire.Call)
		return ok && call.Method == method && bytes.Contains(call.Body, []byte(text))
	}
}

func TestAcksOnTheirWaySettleNothingAfterASeekOrInAnAppOfTheSameName(t *testing.T) {
	for name, move := range map[string]func(*world){
		"seek": func(w *world) { w.Check(w.Admin.SeekApp(w.Ctx, replayed, "app", client.Oldest())) },
		"removal": func(w *world) {
			w.Check(w.Admin.RemoveApp(w.Ctx, replayed, "app"))
			Must(w.Admin.AddApp(w.Ctx, replayed, "app", client.AppOptions{}))(w.T)
		},
	} {
		for _, way := range []string{"held up below the proxy", "held up above it", "resent on a new link", "resent to a new primary"} {
			t.Run(name+", "+way, func(t *testing.T) {
				simulate(t, 3, func(t *testing.T, w *world) {
					at := w.behind(w.AddProxy("proxy"), "worker")
					old := w.Consumer(at, replayed, client.ConsumerOptions{App: "app"})
					w.Put(w.Producer(w.Dial(), replayed), 0, 10)
					held := w.Take(old, 10)
					var heal func()
					switch way {
					case "held up below the proxy":
						heal = w.net.Block("worker", "proxy")
					case "held up above it":
						heal = w.net.Block("proxy", anyNode)
					default:
						heal = w.net.Cut("worker", "proxy")
					}
					for _, d := range held[:8] {
						d.Ack()
					}
					held[8].Reject("no")
					held[9].ReleaseAfter(time.Hour)
					w.pass(100 * time.Millisecond)
					move(w)
					if way == "resent to a new primary" {
						w.kill(w.ranked(replayed)[0])
					}
					heal()
					if err := held[0].AckWait(w.Ctx); err == nil {
						t.Error("an ack from before was confirmed")
					}
					w.pass(everyTimeout)
					if app := w.app(replayed); app.Lag != 10 || app.Dead+app.Delayed != 0 {
						t.Fatalf("the app is %+v", app)
					}
					_ = old.Close()
					w.Same("afterwards", w.Drain(w.Consumer(at, replayed, client.ConsumerOptions{App: "app"}), 10), Numbers(0, 10))
				})
			})
		}
	}
}

// loseFirstAnswer makes a change whose answer is lost, and which its client repeats after what happens meanwhile.
func (w *world) loseFirstAnswer(change func(context.Context, client.Admin) error, meanwhile func()) {
	w.T.Helper()
	operator := w.DialWith(client.Config{Token: w.Token, Name: "operator"})
	heal := w.net.Drop(anyNode, "operator", func(f wire.Frame) bool {
		answer, ok := f.(*wire.Answer)
		return ok && string(answer.Body) == "{}"
	})
	ctx, done := w.Ctx, make(chan error)
	go func() { done <- change(ctx, operator.Admin()) }()
	w.pass(time.Second)
	meanwhile()
	heal()
	w.net.Cut("operator", anyNode)()
	w.Check(<-done)
}

func TestARepeatedChangeOfAnAppSparesWhatCameAfterIt(t *testing.T) {
	for name, change := range map[string]func(context.Context, client.Admin) error{
		"seek": func(ctx context.Context, a client.Admin) error {
			return a.SeekApp(ctx, replayed, "app", client.Oldest())
		},
		"removal": func(ctx context.Context, a client.Admin) error { return a.RemoveApp(ctx, replayed, "app") },
		"redrive": func(ctx context.Context, a client.Admin) error { return a.Redrive(ctx, replayed, "app") },
		"purge of dead letters": func(ctx context.Context, a client.Admin) error {
			return a.Purge(ctx, replayed, client.PurgeOptions{Dead: true})
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, 1, func(t *testing.T, w *world) {
				at := w.Dial()
				Must(w.Admin.AddApp(w.Ctx, replayed, "app", client.AppOptions{}))(t)
				p := w.Producer(at, replayed)
				w.Put(p, 0, 5)
				w.loseFirstAnswer(change, func() {
					w.Put(p, 5, 10)
					s := w.Consumer(at, replayed, client.ConsumerOptions{App: "app"})
					w.Drain(s, 5)
					w.Take(s, 1)[0].Reject("no")
					w.Check(s.Close())
				})
				if app := w.app(replayed); app.Lag != 4 || app.Dead != 1 {
					t.Fatalf("the app is %+v", app)
				}
			})
		})
	}
}

func TestSettingsHoldWhenTheCallReturnsThoughThePrimaryHasNotSeenTheView(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		at := w.Dial(w.Nodes[0].Addr())
		var producers []*client.Producer
		for i := range 6 {
			producers = append(producers, w.Producer(at, fmt.Sprint("priority/", i)))
			w.Put(producers[i], 0, 1)
		}
		w.net.Drop(anyNode, host(w.Nodes[2]), func(f wire.Frame) bool {
			message, ok := f.(*wire.Raft)
			return ok && message.Partition == model.TopologyPartition
		})
		Must(at.Admin().ApplyDomain(w.Ctx, client.DomainSettings{Name: "priority", MaxMessages: new(int64(1))}))(t)
		for i, p := range producers {
			if _, err := p.Put(w.Ctx, Numbered(1)); !errors.Is(err, client.ErrQueueFull) {
				t.Errorf("a put to queue %d gave %v", i, err)
			}
		}
	})
}

func TestAFullDomainIsFreedByANewLeaderOfTheTopologyWhenItsLimitHasRisen(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		at := w.Dial()
		var producers []*client.Producer
		for i := range 6 {
			producers = append(producers, w.Producer(at, fmt.Sprint("priority/", i)))
			Must(producers[i].Put(w.Ctx, Padded(0, 1000)))(t)
		}
		w.configure(client.DomainSettings{Name: "priority", MaxDomainBytes: new(int64(5000))})
		heal := w.net.Drop(anyNode, anyNode, isCall("partition.full", ""))
		w.configure(client.DomainSettings{Name: "priority", MaxDomainBytes: new(int64(1 << 20))})
		w.kill(w.Nodes[0])
		heal()
		w.pass(everyTimeout)
		for _, p := range producers {
			w.Put(p, 1, 2)
		}
	})
}
