package faults

import (
	"bytes"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/server"
	. "github.com/ramify-mq/ramify/internal/testcluster"
	"github.com/ramify-mq/ramify/storage/memfs"
)

func TestAWipedNodesAdminTokenEndsWhenItJoinsAgain(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(_ *testing.T, w *world) {
		n := w.Nodes[1]
		old := n.AdminToken()
		w.kill(n)
		w.disks[host(n)] = memfs.New()
		w.start(n)
		w.expectError(w.tryDial(old), client.ErrUnauthorized, "revoked")
		w.Check(w.tryDial(n.AdminToken()))
	})
}

func TestARestoreKeepsOnlyTheAdminTokenOfTheNodeThatWasBackedUp(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		tokens := map[string]string{}
		for _, n := range w.Nodes {
			tokens[n.Name()] = n.AdminToken()
		}
		var file bytes.Buffer
		w.Check(w.Admin.Backup(w.Ctx, &file, client.BackupOptions{}))
		w.kill(w.Nodes...)
		restored, disk := w.Nodes[0], memfs.New()
		source := Must(server.Restore(disk.Process(), dataDir, bytes.NewReader(file.Bytes())))(t).Node
		w.disks[host(restored)], restored.Config.Name = disk, "renamed"
		w.start(restored)
		w.pass(5 * time.Second)
		for name, token := range tokens {
			if name == source {
				w.Check(w.tryDial(token, restored.Addr()))
			} else {
				w.expectError(w.tryDial(token, restored.Addr()), client.ErrUnauthorized, "revoked")
			}
		}
	})
}
