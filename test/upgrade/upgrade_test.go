//go:build unix

package upgrade

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/backupfile"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/test/support/program"
)

const (
	format1 = "ramify data format 1"
	format5 = "ramify data format 5"
)

func TestAClusterOfTheFirstReleaseIsUpgradedUnderLoad(t *testing.T) {
	c := startCluster(t)
	began := time.Now()
	reached := func(stage string) { t.Logf("%4.1f s: %s", time.Since(began).Seconds(), stage) }
	c.fill()
	c.wantContents("before the upgrade", c.proxy)
	before := c.backUp(c.old, "before", "ramify backup 1")
	reached("filled")

	proxy := []*launch.Process{c.proxy}
	flows := []*flow{
		c.startFlow("priority/through-the-proxy", "", proxy, proxy),
		c.startFlow("priority/direct", "", c.Nodes, c.Nodes),
		c.startFlow("fanout/to-the-proxy", "reader", c.Nodes, proxy),
		c.startFlow("fanout/from-the-proxy", "reader", proxy, c.Nodes),
	}
	awaitProgress(flows)

	c.restartAs(c.Nodes[0], program.Path)
	c.awaitOldNodes(c.Nodes[0], "node-2", "node-3")
	awaitProgress(flows)
	c.restartAs(c.Nodes[1], program.Path)
	c.awaitOldNodes(c.Nodes[0], "node-3")
	awaitProgress(flows)
	c.wantContents("halfway", c.Nodes[0])
	c.wantNewModesRefused(c.Nodes[0])
	c.wantIssuersRefused(c.Nodes[0])
	c.wantAWayBack(flows)
	reached("halfway, and back and forth")

	c.finishUpgradeDuringABackup()
	c.awaitOldNodes(c.Nodes[2])
	for _, node := range c.Nodes {
		c.await(node.Name+" has format 5", func() bool { return c.firstLine(filepath.Join(node.DataDir, "FORMAT")) == format5 })
	}
	awaitProgress(flows)
	reached("at level 5, with packs")

	// The old proxy and the old clients also follow a failover under the new rules.
	c.restartAs(c.Nodes[0], program.Path)
	awaitProgress(flows)
	for _, f := range flows {
		f.finish()
	}
	c.addIssuer(c.Nodes[0])
	c.wantContents("after the upgrade", c.proxy)
	afterByOld := c.backUp(c.old, "after-by-old", "ramify backup 1")
	c.wantNewModes(c.Nodes[0])
	c.wantStreamsRefusedToTheFirstRelease()
	after := c.backUp(program.Path, "after", "ramify backup 5")
	c.wantRefusal([]string{"backup", filepath.Join(c.dir, "refused.backup"), "--token", c.AdminToken, "--server", c.Nodes[0].Addr}, "too old to back up a state queue")
	c.wantSinglesDelivered(c.proxy)
	for _, p := range slices.Concat(proxy, c.Nodes) {
		c.must(p.Terminate())
	}
	reached("stopped")

	c.wantDirectoryRefused(c.Nodes[1].DataDir)
	c.wantBackupRefused(after, `format "5"`, "newer release")
	c.wantBackupRefused(afterByOld, "later version")
	c.wantRestored(before, format1, nil)
	c.wantRestored(after, format5, flows)
	c.wantRestored(afterByOld, format5, flows)
	reached("restored")
}

func (c *cluster) backUp(binary, name, wantFormat string) (path string) {
	c.t.Helper()
	path = filepath.Join(c.dir, name+".backup")
	c.run(binary, "backup", path)
	c.wantFirstLine(path, wantFormat)
	return path
}

// awaitOldNodes waits until "ramify status" at a node names just these as yet to be upgraded, and has the level that follows.
func (c *cluster) awaitOldNodes(at *launch.Process, names ...string) {
	c.t.Helper()
	level := 1
	if len(names) == 0 {
		level = 5
	}
	c.await("the nodes to upgrade are: "+strings.Join(names, ", "), func() bool {
		var status client.Status
		c.must(json.Unmarshal([]byte(c.run(program.Path, "status", "--json", "--server", at.Addr)), &status))
		old := slices.DeleteFunc(status.Warnings, func(w client.Warning) bool { return w.Kind != client.WarnOldNode })
		return status.Level == level && slices.EqualFunc(old, names, func(w client.Warning, name string) bool { return strings.Contains(w.Detail, name) })
	})
}

// wantAWayBack shows that, with one node still to upgrade, the first release takes all that this version has written.
func (c *cluster) wantAWayBack(flows []*flow) {
	c.t.Helper()
	c.run(c.old, "restore", c.backUp(program.Path, "halfway", "ramify backup 1"), "--data", "halfway.restored")

	// A checkpoint's name has a number that is never used again.
	node := c.Nodes[0]
	checkpoints := func() []string {
		found, err := filepath.Glob(filepath.Join(node.DataDir, "groups/*/*.checkpoint"))
		c.must(err)
		return slices.DeleteFunc(found, func(path string) bool { return strings.Contains(path, "/groups/p0-") })
	}
	earlier := checkpoints()
	c.await("this version has written a checkpoint", func() bool { return !slices.Equal(checkpoints(), earlier) })
	for _, node := range c.Nodes {
		c.wantFirstLine(filepath.Join(node.DataDir, "FORMAT"), format1)
	}

	c.restartAs(node, c.old)
	c.awaitOldNodes(c.Nodes[1], "node-1", "node-3")
	awaitProgress(flows)
	c.wantContents("after going back", node)
	c.restartAs(node, program.Path)
}

// finishUpgradeDuringABackup upgrades the last node after a backup has begun in format 1, which therefore must fail.
func (c *cluster) finishUpgradeDuringABackup() {
	c.t.Helper()
	upgradeLast := sync.OnceFunc(func() {
		c.restartAs(c.Nodes[2], program.Path)
		c.awaitOldNodes(c.Nodes[0])
		c.await("a pack is made", c.hasAPack)
	})
	err := c.Admin().Backup(c.ctx, io.Discard, client.BackupOptions{Progress: func(int64, int64) { upgradeLast() }})
	if !errors.Is(err, client.ErrConflict) {
		c.t.Errorf("a backup during which the level rose ended with %v", err)
	}
}

// hasAPack looks among the entries of a backup, where only a pack needs level 2.
func (c *cluster) hasAPack() (found bool) {
	c.t.Helper()
	var file bytes.Buffer
	c.must(c.Admin().Backup(c.ctx, &file, client.BackupOptions{}))
	c.must(backupfile.Read(&file, func(r backupfile.Record) error {
		if r.Kind != backupfile.Entries {
			return nil
		}
		pieces, err := wire.DecodeEntryPieces(r.Data)
		found = found || slices.ContainsFunc(pieces, func(p wire.EntryPiece) bool { return p.Skip == 0 && replica.EntryLevel(p.Bytes) == model.Level2 })
		return err
	}))
	return found
}

func (c *cluster) wantDirectoryRefused(data string) {
	c.t.Helper()
	before := c.fingerprints(data)
	for _, args := range [][]string{{"serve", "--data", data}, {"inspect", data}, {"recover", "--data", data, "--yes"}} {
		c.wantRefusal(args, "data format 5", "reads format 1")
	}
	if after := c.fingerprints(data); !maps.Equal(before, after) {
		c.t.Errorf("the first release changed a directory that it refused, from\n%v\nto\n%v", before, after)
	}
}

func (c *cluster) wantBackupRefused(backup string, says ...string) {
	c.t.Helper()
	data := backup + ".refused"
	c.wantRefusal([]string{"restore", backup, "--data", data}, says...)
	if _, err := os.Stat(data); !errors.Is(err, fs.ErrNotExist) {
		c.t.Errorf("the first release made a directory for a backup that it refused: %v", err)
	}
}

// wantRestored also expects the history of the flows that had ended before the backup.
func (c *cluster) wantRestored(backup, format string, flows []*flow) {
	c.t.Helper()
	node, when := c.serveBackup(backup, format), "restored from "+filepath.Base(backup)
	c.wantContents(when, node)
	at, err := c.Dial(c.ctx, node.Addr)
	c.must(err)
	defer at.Close()
	for _, f := range flows {
		// Only a fan-out queue retains what was acked.
		if f.app != "" {
			c.wantKept(when, at, f.queue, client.PeekOptions{}, 0, int(f.fed.Load()))
		}
	}
	c.wantNewModes(node)
	c.wantSinglesDelivered(node)
	c.must(node.Terminate())
}
