package faults

import (
	"bytes"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/loop"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const pieceBytes = 1024

// smallSteps makes a few hundred messages enough for packs, for operations in steps and for checkpoints in pieces.
func smallSteps(config *server.NodeConfig) {
	config.Sizes = loop.DefaultSizes
	config.Sizes.PieceBytes, config.Sizes.Primary.PackFrom, config.Sizes.Primary.Step = pieceBytes, 64, 16
}

func (w *world) putSingly(p *client.Producer, first, end int) {
	w.T.Helper()
	for n := first; n < end; n++ {
		Must(p.Put(w.Ctx, Numbered(n)))(w.T)
	}
}

func TestANewCopyGetsItsCheckpointInPiecesUnderLoad(t *testing.T) {
	t.Parallel()
	simulate(t, 2, func(t *testing.T, w *world) {
		l, at := w.newLedger(), w.Dial()
		stopPutting := l.keepPutting(at)
		l.keepConsuming(at, 0)
		// Their IDs make the state large.
		large := w.neighbourOf(queue)
		p := w.Producer(at, large)
		withID := func(n int) client.Message { return client.Message{Body: Numbered(n).Body, ID: fmt.Sprint("order-", n)} }
		const messages = 1000
		for n := range messages {
			Must(p.Put(w.Ctx, withID(n)))(t)
		}
		l.awaitProgress(500)

		var pieces atomic.Int64
		w.net.Watch(anyNode, anyNode, func(f wire.Frame) {
			if _, ok := f.(*wire.FetchedPiece); ok {
				pieces.Add(1)
			}
		})
		newcomer := w.AddNode()
		w.AwaitHealth()
		if pieces.Load() < 10 {
			t.Fatalf("there were %d pieces", pieces.Load())
		}

		// Of the two that are left in the end, the newcomer has the longer log, so it must lead and deliver.
		w.kill(w.Nodes[0])
		l.awaitProgress(20)
		w.kill(w.Nodes[1])
		w.start(w.Nodes[0])
		if primary, _ := w.Primary(large); primary != newcomer {
			t.Fatalf("%s leads", primary.Name())
		}
		if receipt := Must(p.Put(w.Ctx, withID(7)))(t); !receipt.Duplicate {
			t.Error("the new copy lacks an ID")
		}
		w.Same("the backlog", w.Drain(w.Consumer(at, large, client.ConsumerOptions{}), messages), Numbers(0, messages))
		stopPutting()
		l.verify()
	}, smallSteps)
}

func TestABackupIsWholeThoughItsMessagesArePackedMeanwhile(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		const large, messages = 5 << 19, 600
		p := w.Producer(w.Dial(), queue)
		Must(p.Put(w.Ctx, Padded(0, large)))(t)
		w.putSingly(p, 1, messages)
		var file bytes.Buffer
		paused := false
		w.Check(w.Admin.Backup(w.Ctx, &file, client.BackupOptions{Progress: func(done, _ int64) {
			if done > 1<<19 && !paused {
				paused = true
				time.Sleep(everyTimeout)
			}
		}}))
		w.restore(file.Bytes())
		w.Same("the restored queue", w.Drain(w.Consumer(w.Dial(), queue, client.ConsumerOptions{}), messages), Numbers(0, messages))
	}, smallSteps)
}

func TestOperationsInStepsEndWholeThroughAFailover(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		const orders, messages = "fanout/orders", 500
		at := w.Dial()
		w.putSingly(w.Producer(at, orders), 0, messages)
		var apps []string
		for i := range 20 {
			apps = append(apps, fmt.Sprint("app-", i))
		}
		// The primary is cut off after a few of the steps.
		primary, _ := w.Primary(orders)
		var entries atomic.Int64
		midway := make(chan struct{})
		w.net.Watch(host(primary), anyNode, func(f wire.Frame) {
			if raft, ok := f.(*wire.Raft); ok && len(raft.Entries) > 0 && entries.Add(1) == 40 {
				close(midway)
			}
		})
		applied := make(chan error, 1)
		go func() {
			_, err := w.Admin.ApplyDomain(w.Ctx, client.DomainSettings{Name: "fanout", Apps: apps})
			applied <- err
		}()
		<-midway
		w.kill(primary)
		w.Check(<-applied)
		w.Await("every app has every message", func() bool {
			got := w.Info(orders).Apps
			return len(got) == len(apps) && !slices.ContainsFunc(got, func(app client.AppInfo) bool { return app.Lag != messages })
		})
		w.Check(w.Admin.SeekApp(w.Ctx, orders, apps[0], client.AtOffset(400)))
		w.Same("the app that was moved", w.Drain(w.Consumer(at, orders, client.ConsumerOptions{App: apps[0]}), 100), Numbers(400, messages))
		w.Check(w.Admin.Purge(w.Ctx, orders, client.PurgeOptions{}))
		if slices.ContainsFunc(w.Info(orders).Apps, func(app client.AppInfo) bool { return app.Lag > 0 }) {
			t.Error("the purge has returned before its end")
		}
	}, smallSteps)
}
