package faults

import (
	"bytes"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/offline"
	"github.com/ramify-mq/ramify/test/support/memfs"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestABackupUnderLoadAndThroughAFailoverHasAllThatWasConfirmedAndIsStillUnsettled(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		const orders, large = "fanout/orders", 5 << 19
		at, token := w.Dial(), w.Invite("client")
		if err := w.behind(w.AddProxy("proxy"), "admin").Admin().Backup(w.Ctx, new(bytes.Buffer), client.BackupOptions{}); !errors.Is(err, client.ErrForbidden) {
			t.Fatalf("a backup through a proxy gave %v", err)
		}
		ahead := w.Consumer(at, orders, client.ConsumerOptions{App: "ahead"})
		Must(w.Admin.AddApp(w.Ctx, orders, "behind", client.AppOptions{}))(t)
		w.Put(w.Producer(at, orders), 0, 100)
		w.Take(ahead, 1)[0].Reject("malformed")
		w.Drain(ahead, 59)
		w.Check(ahead.Close())
		p := w.Producer(at, queue)
		for n := range 3 {
			Must(p.Put(w.Ctx, Padded(n, large)))(t)
		}
		w.Put(p, 3, 50)

		// The first large message is settled, and dropped, while its first page is all that has been copied.
		var file bytes.Buffer
		disturbed := false
		w.Check(w.Admin.Backup(w.Ctx, &file, client.BackupOptions{Progress: func(done, _ int64) {
			if done > 1<<19 && !disturbed {
				disturbed = true
				s := w.Consumer(at, queue, client.ConsumerOptions{Limit: 1})
				w.Check(w.Take(s, 1)[0].AckWait(w.Ctx))
				w.Check(s.Close())
				w.Put(p, 50, 60)
				w.kill(w.ranked(queue)[0])
			}
		}}))
		w.kill(w.Nodes...)

		disk := memfs.New()
		disk.SetCapacity(large)
		_, full := offline.Restore(disk.Process(), dataDir, bytes.NewReader(file.Bytes()))
		disk.SetCapacity(1 << 40)
		config := w.Nodes[0].Config
		config.FS, config.Join, config.Name = disk.Process(), "", ""
		if _, err := server.StartNode(w.Ctx, config); full == nil || err == nil || !strings.Contains(err.Error(), "did not finish") {
			t.Fatalf("a restore on a small disk gave %v, and a start on that %v", full, err)
		}
		Must(offline.Restore(disk.Process(), dataDir, bytes.NewReader(file.Bytes())))(t)
		w.Nodes = w.Nodes[:1]
		w.disks[host(w.Nodes[0])], w.Nodes[0].Config = disk, config
		w.start(w.Nodes[0])

		at = w.DialWith(client.Config{Token: token, Addrs: []string{w.Nodes[0].Addr()}})
		w.Put(w.Producer(at, queue), 50, 51)
		work := w.Consumer(at, queue, client.ConsumerOptions{})
		if d := w.want(work, 1, 1); len(d.Body) != large+1 {
			t.Fatalf("a large message has %d bytes", len(d.Body))
		}
		w.Same("the work", w.Drain(work, 49), Numbers(2, 51))
		w.Same("the app ahead", w.Drain(w.Consumer(at, orders, client.ConsumerOptions{App: "ahead"}), 40), Numbers(60, 100))
		w.Same("the app behind", w.Drain(w.Consumer(at, orders, client.ConsumerOptions{App: "behind"}), 100), Numbers(0, 100))
		if dead := w.want(w.Consumer(at, orders, client.ConsumerOptions{App: "ahead", Dead: true}), 0, 1); dead.Reason != "malformed" {
			t.Fatalf("the dead letter's reason is %q", dead.Reason)
		}
	})
}

// restore puts a backup in the place of a cluster of one node.
func (w *world) restore(file []byte) {
	w.T.Helper()
	node, disk := w.Nodes[0], memfs.New()
	w.kill(node)
	w.pass(time.Second)
	Must(offline.Restore(disk.Process(), dataDir, bytes.NewReader(file)))(w.T)
	w.disks[host(node)] = disk
	w.start(node)
}

func TestProxiesAndConsumersTellOneRestoreOfABackupFromAnother(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		proxy, token := w.AddProxy("proxy"), w.Invite("client")
		p := w.Producer(w.Dial(), queue)
		s := w.Consumer(w.DialWith(client.Config{Token: w.Token, Name: "worker"}), queue, client.ConsumerOptions{})
		var file bytes.Buffer
		w.Check(w.Admin.Backup(w.Ctx, &file, client.BackupOptions{}))

		w.restore(file.Bytes())
		for range 5 {
			w.Check(w.Admin.RevokeToken(w.Ctx, w.Invite("client")))
		}
		w.Put(p, 0, 1)
		first := w.want(s, 0, 1)
		w.pass(everyTimeout)

		// The next message gets the offset that the worker acks while it is away.
		heal := w.net.Cut("worker", anyNode)
		first.Ack()
		w.restore(file.Bytes())
		w.Put(p, 1, 2)
		heal()
		w.pass(everyTimeout)
		if lag := Must(w.Admin.Queue(w.Ctx, queue))(t).Apps[0].Lag; lag != 1 {
			t.Errorf("an ack from before the restore left a lag of %d", lag)
		}

		w.Check(w.Admin.RevokeToken(w.Ctx, token))
		w.pass(5 * time.Second)
		w.expectError(w.tryDial(token, proxy.Addr()), client.ErrUnauthorized, "revoked")
	})
}

func TestABackupFailsIfItsClusterIsRestoredMeanwhile(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(_ *testing.T, w *world) {
		p := w.Producer(w.Dial(), queue)
		var earlier bytes.Buffer
		w.Check(w.Admin.Backup(w.Ctx, &earlier, client.BackupOptions{}))
		Must(p.Put(w.Ctx, Padded(0, 3<<19)))(w.T)
		restored := false
		err := w.Admin.Backup(w.Ctx, new(bytes.Buffer), client.BackupOptions{Progress: func(done, _ int64) {
			if done > 0 && !restored {
				restored = true
				w.restore(earlier.Bytes())
			}
		}})
		w.expectError(err, client.ErrRefused, "recovered or restored")
	})
}
