package faults

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/memfs"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func (w *world) awaitNoPrimariesOn(n *Node) {
	w.T.Helper()
	w.Await("other nodes have all the primaries", func() bool {
		status := Must(w.Admin.Status(w.Ctx))(w.T)
		return !slices.ContainsFunc(status.Partitions, func(p client.PartitionStatus) bool { return p.Primary == "" || p.Primary == n.Name() })
	})
}

func (w *world) awaitFailure(n *Node) (reason error) {
	w.T.Helper()
	w.Await("the node gives up", func() bool {
		reason = failure(n)
		return reason != nil
	})
	return reason
}

// expectNoReceiptFrom stops one of the others, so that no majority is without a node, and sees a put wait.
func (l *ledger) expectNoReceiptFrom(n *Node, p recordedProducer) {
	w := l.w
	w.T.Helper()
	primary, _ := w.Primary(queue)
	other := slices.DeleteFunc(w.nodesBut(n), func(other *Node) bool { return other == primary })[0]
	w.kill(other)
	brief, cancel := context.WithTimeout(w.Ctx, 500*time.Millisecond)
	defer cancel()
	if _, err := p.put(brief, 1); !errors.Is(err, client.ErrOutcomeUnknown) {
		w.T.Fatalf("a put with one sound disk: %v", err)
	}
	w.start(other)
}

func TestANodeWhoseSyncFailsConfirmsNothingMoreAndTheOthersGoOn(t *testing.T) {
	t.Parallel()
	for rank, who := range []string{"the primary", "a replica"} {
		t.Run(who, func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, w *world) {
				proxy, l := w.AddProxy("proxy"), w.newLedger()
				p := l.producer(w.behind(proxy, "producer"))
				sick := w.ranked(queue)[rank]
				w.pass(everyTimeout)
				var syncs atomic.Int64
				w.disk(sick).SetHook(func(op memfs.Op) error {
					if op.Kind == memfs.OpSync && syncs.Add(1) == 1 {
						return syscall.EIO
					}
					return nil
				})
				Must(p.put(w.Ctx, 10))(t)
				if reason := w.awaitFailure(sick); !errors.Is(reason, syscall.EIO) {
					t.Fatalf("the node gave up because %v", reason)
				}
				// Its owner has not closed it yet, and its syncs would now succeed.
				Must(p.put(w.Ctx, 10))(t)
				l.expectNoReceiptFrom(sick, p)

				w.cutPower(nil, sick)
				w.awaitNoPrimariesOn(sick)
				Must(p.put(w.Ctx, 10))(t)
				w.start(sick)
				w.AwaitHealth()
				l.drainAndVerify(w.behind(proxy, "consumer"))
			})
		})
	}
}

// This runs on the real clock: a bubble's stands still while anything waits for a lock that a hung write holds.
func TestSlowlyANodeWhoseDiskHangsConfirmsNothingMoreAndGivesUpItsPrimaries(t *testing.T) {
	slow(t)
	t.Parallel()
	w := newWorld(t, 3)
	proxy, l := w.AddProxy("proxy"), w.newLedger()
	p := l.producer(w.behind(proxy, "producer"))
	sick, _ := w.Primary(queue)
	at := w.behind(proxy, "other")
	var others []*client.Producer
	for i := range Must(w.Admin.Status(w.Ctx))(t).Partitions {
		others = append(others, w.Producer(at, fmt.Sprint("other-", i)))
	}
	hung := make(chan struct{})
	wake := sync.OnceFunc(func() { close(hung) })
	defer wake()
	w.disk(sick).SetHook(func(memfs.Op) error {
		<-hung
		return nil
	})

	// A copy finds its disk hung when it has something to write, and a new queue gives the topology that.
	for _, other := range others {
		Must(other.PutAsync(w.Ctx, Numbered(0)))(t)
	}
	Must(p.put(w.Ctx, 10))(t)
	others = append(others, w.Producer(at, "new"))
	w.awaitNoPrimariesOn(sick)
	for _, other := range others {
		w.Put(other, 1, 2)
	}
	Must(p.put(w.Ctx, 10))(t)
	l.expectNoReceiptFrom(sick, p)
	wake()
	Must(p.put(w.Ctx, 10))(t)
	l.drainAndVerify(w.behind(proxy, "consumer"))
}
