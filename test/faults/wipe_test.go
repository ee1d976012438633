package faults

import (
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAWipedNodeReturnsUnderLoadAndVotesOnlyOnceItHasCaughtUp(t *testing.T) {
	t.Parallel()
	for rank, who := range []string{"the primary", "one replica", "the other replica"}[:sized(1, 3)] {
		t.Run(who, func(t *testing.T) {
			simulate(t, 3, func(t *testing.T, w *world) {
				proxy, l := w.AddProxy("proxy"), w.newLedger()
				stopPutting := l.keepPutting(w.behind(proxy, "producer"))
				w.Await("there is a backlog", func() bool { return l.confirmed.Load() > 200 })
				wiped, partition := w.ranked(queue)[rank], w.Info(queue).Partition
				votes := func() bool {
					partitions := Must(w.Admin.Status(w.Ctx))(t).Partitions
					at := slices.IndexFunc(partitions, func(p client.PartitionStatus) bool { return p.ID == partition })
					return slices.ContainsFunc(partitions[at].Copies, func(c client.CopyStatus) bool { return c.Node == wiped.Name() && c.Voting })
				}

				letCatchUp := w.net.Drop(anyNode, host(wiped), func(f wire.Frame) bool {
					switch f := f.(type) {
					case *wire.Fetched:
						return int(f.Partition) == partition
					case *wire.Raft:
						return int(f.Partition) == partition && len(f.Entries) > 0
					}
					return false
				})
				w.wipe(wiped)
				target := l.confirmed.Load() + 300
				w.Await("puts go on", func() bool {
					if votes() {
						t.Fatal("the node votes without the backlog")
					}
					return l.confirmed.Load() >= target
				})
				letCatchUp()
				w.AwaitHealth()
				if err := failure(wiped); err != nil || !votes() {
					t.Fatalf("the node does not vote, and has failed with %v", err)
				}

				// Now no majority is without it.
				w.kill(w.nodesBut(wiped)[0])
				stopPutting()
				l.drainAndVerify(w.behind(proxy, "consumer"))
			})
		})
	}
}
