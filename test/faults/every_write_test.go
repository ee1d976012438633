package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/memfs"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// mishap is what befalls one write. Its error is the write's.
type mishap func(write int, disks ...*memfs.FS) error

// A process outlives the power of its disk here, so all that it confirms too early is still heard.
var mishaps = map[string]mishap{
	"a power cut": func(_ int, disks ...*memfs.FS) error {
		for _, disk := range disks {
			disk.Crash(nil)
		}
		return nil
	},
	"a power cut that tears": func(write int, disks ...*memfs.FS) error {
		for i, disk := range disks {
			disk.Crash(rand.New(rand.NewPCG(uint64(write), uint64(i))))
		}
		return nil
	},
	"a failed operation": func(int, ...*memfs.FS) error { return syscall.EIO },
}

// trap springs a mishap at one write, counted over all its disks.
type trap struct {
	at     int
	writes atomic.Int64
	// checkpoints counts the writes that were to one.
	checkpoints atomic.Int64
}

func setTrap(t *testing.T, at int, befall mishap, disks ...*memfs.FS) *trap {
	tr := &trap{at: at}
	for _, disk := range disks {
		disk.SetHook(func(op memfs.Op) error {
			if op.Writes() && strings.Contains(op.Path, "checkpoint") {
				tr.checkpoints.Add(1)
			}
			if !op.Writes() || tr.writes.Add(1) != int64(at) {
				return nil
			}
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("the mishap befell write %d: %s %s", at, op.Kind, op.Path)
				}
			})
			return befall(at, disks...)
		})
	}
	return tr
}

// disarm reports whether the trap has sprung.
func (tr *trap) disarm() bool { return tr.writes.Swap(1<<40) >= int64(tr.at) }

// atEveryWrite runs a trial for each mishap at each write, until one ends before its write comes.
// With a stride it takes only every so-manieth, from a random start.
func atEveryWrite(t *testing.T, stride int, trial func(t *testing.T, write int, befall mishap) (sprung bool)) {
	t.Parallel()
	for name, befall := range mishaps {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			write := 1 + rand.N(stride)
			for sprung := true; sprung; write += stride {
				synctest.Test(t, func(t *testing.T) { sprung = trial(t, write, befall) })
			}
			t.Logf("reached write %d", write)
		})
	}
}

// smallWorkload holds its first message and acks most others, with pauses in which checkpoints are made.
func smallWorkload(ctx context.Context, p recordedProducer, s recordedConsumer) error {
	for round := range 4 {
		if _, err := p.put(ctx, 4); err != nil {
			return err
		}
		for i := range 3 {
			d, err := s.take(ctx)
			if err == nil && round+i > 0 {
				err = s.ackWait(ctx, d)
			}
			if err != nil {
				return err
			}
		}
		time.Sleep(consensus.TickEvery)
	}
	return nil
}

func workloadTrial(nodes int) func(*testing.T, int, mishap) bool {
	return func(t *testing.T, write int, befall mishap) bool {
		w := newWorld(t, nodes, func(config *server.NodeConfig) { config.SegmentBytes = 6 << 10 })
		l, at := w.newLedger(), w.DialWith(client.Config{Token: w.Token, Name: "workload"})
		p, s := l.producer(at), l.consumer(at, 0)
		var disks []*memfs.FS
		for _, n := range w.Nodes {
			disks = append(disks, w.disk(n))
		}
		tr := setTrap(t, write, befall, disks...)

		ctx, cancel := context.WithTimeout(w.Ctx, time.Second)
		defer cancel()
		err := smallWorkload(ctx, p, s)
		sprung := tr.disarm()
		if !sprung && (err != nil || tr.checkpoints.Load() == 0) {
			t.Fatalf("left alone, the workload wrote to a checkpoint %d times, and ended with %v", tr.checkpoints.Load(), err)
		}

		// The old client must not make up for a loss by sending anything again.
		w.net.Cut("workload", memnet.Anyone)
		w.kill(w.Nodes...)
		w.cutPower(nil, w.Nodes...)
		w.start(w.Nodes...)
		l.drainAndVerify(w.Dial())
		// A client with something unconfirmed takes long to close, and idle nodes would tick all that while.
		w.kill(w.Nodes...)
		return sprung
	}
}

func TestSlowlyALoneNodeKeepsItsPromisesWhateverBefallsAnyWrite(t *testing.T) {
	slow(t)
	atEveryWrite(t, sized(6, 1), workloadTrial(1))
}

func TestSlowlyThreeNodesKeepTheirPromisesWhateverBefallsAnyWrite(t *testing.T) {
	slow(t)
	atEveryWrite(t, sized(90, 1), workloadTrial(3))
}

func TestSlowlyAFirstStartCanBeRepeatedWhateverBefallsAnyWrite(t *testing.T) {
	slow(t)
	atEveryWrite(t, sized(9, 1), func(t *testing.T, write int, befall mishap) bool {
		network, disk := memnet.New(), memfs.New()
		start := func() (*server.Node, error) {
			return server.StartNode(t.Context(), server.NodeConfig{Data: dataDir, FS: disk.Process(),
				Config: server.Config{Settings: server.Settings{Listen: "node:0"}, Network: network.Host("node")}})
		}
		tr := setTrap(t, write, befall, disk)
		if first, err := start(); err == nil {
			first.Close()
		}
		sprung := tr.disarm()

		node := Must(start())(t)
		defer node.Close()
		ctx, cancel := context.WithTimeout(link.WithDialFunc(t.Context(), network.Host("client").Dial), Patience)
		defer cancel()
		at := Must(client.Dial(ctx, client.Config{Token: node.AdminToken()}))(t)
		defer at.Close()
		status := Must(at.Admin().Status(ctx))(t)
		for i := range status.Partitions {
			p := Must(at.Producer(ctx, fmt.Sprint("queue-", i), client.ProducerOptions{}))(t)
			Must(p.Put(ctx, Numbered(0)))(t)
		}
		if !status.Healthy {
			t.Fatalf("the second start left %+v", status)
		}
		return sprung
	})
}
