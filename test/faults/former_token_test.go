package faults

import (
	"bytes"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/offline"
	"github.com/ramify-mq/ramify/test/support/memfs"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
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

// restoreAs replaces the whole cluster with a backup of it, and returns the name of the node that the backup is from.
// The restored node has the place of the first, and the name that choose gives it.
func (w *world) restoreAs(choose func(source string) string, running ...*Node) string {
	var file bytes.Buffer
	w.Check(w.Admin.Backup(w.Ctx, &file, client.BackupOptions{}))
	w.kill(running...)
	restored, disk := w.Nodes[0], memfs.New()
	restoration, err := offline.Restore(disk.Process(), dataDir, bytes.NewReader(file.Bytes()))
	w.Check(err)
	w.disks[host(restored)], restored.Config.Name = disk, choose(restoration.Node)
	w.start(restored)
	w.pass(5 * time.Second)
	return restoration.Node
}

func TestARestoreKeepsOnlyTheAdminTokenOfTheNodeThatWasBackedUp(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(_ *testing.T, w *world) {
		tokens := map[string]string{}
		for _, n := range w.Nodes {
			tokens[n.Name()] = n.AdminToken()
		}
		// As in Kubernetes, the restored node takes the name of another, whose token must not pass for its own.
		source := w.restoreAs(func(source string) string {
			names := slices.Sorted(maps.Keys(tokens))
			return slices.DeleteFunc(names, func(name string) bool { return name == source })[0]
		}, w.Nodes...)
		for name, token := range tokens {
			if name == source {
				w.Check(w.tryDial(token, w.Nodes[0].Addr()))
			} else {
				w.expectError(w.tryDial(token, w.Nodes[0].Addr()), client.ErrUnauthorized, "revoked")
			}
		}
	})
}

func TestTheTokensThatARestoredNodeTookOverEndWhenItIsWiped(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(_ *testing.T, w *world) {
		n := w.Nodes[0]
		var tokens []string
		for range 2 {
			tokens = append(tokens, n.AdminToken())
			w.restoreAs(func(source string) string { return source }, n)
		}
		w.AddNode()
		w.AddNode()
		w.pass(time.Minute)
		for _, token := range tokens {
			w.Check(w.tryDial(token))
		}

		w.wipe(n)
		w.pass(5 * time.Second)
		for _, token := range tokens {
			w.expectError(w.tryDial(token), client.ErrUnauthorized, "revoked")
		}
		w.Check(w.tryDial(n.AdminToken()))
	})
}
