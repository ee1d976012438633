package faults

import (
	"bytes"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/offline"
	"github.com/ramify-mq/ramify/test/support/memfs"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// The backup is of the node that leads the topology, and is restored at another node's address.
func TestARestoredNodeIsNoneOfTheOldOnes(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		at := w.behind(w.AddProxy("proxy"), "client")
		p := w.Producer(at, queue)
		w.Put(p, 0, 5)
		var file bytes.Buffer
		w.Check(w.Admin.Backup(w.Ctx, &file, client.BackupOptions{}))
		w.kill(w.Nodes...)

		disk := memfs.New()
		name := Must(offline.Restore(disk.Process(), dataDir, bytes.NewReader(file.Bytes())))(t).Node
		restored := w.Nodes[0]
		if restored.Name() == name {
			restored = w.Nodes[1]
		}
		w.disks[host(restored)], restored.Config.Join = disk, ""
		w.start(restored)
		w.Put(p, 5, 10)

		for _, old := range w.nodesBut(restored) {
			old.Config.FS = w.disk(old).Process()
			former, err := server.StartNode(w.Ctx, old.Config)
			if err == nil {
				select {
				case err = <-former.Failed():
				case <-time.After(everyTimeout):
				}
				former.Close()
			}
			w.expectRefusal(err, "no longer a member")
		}
		w.Same("the messages", w.Drain(w.Consumer(at, queue, client.ConsumerOptions{}), 10), Numbers(0, 10))
	})
}
