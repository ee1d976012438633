// Package formats holds what each release has promised about its data and its protocol: data directories and a backup that
// every later version must open whole, recorded frames, and the names in JSON. docs/storage-format.md and docs/protocol.md
// say how to add to them. Nothing under testdata is ever changed or removed.
//
// The nodes run in synctest bubbles, whose clocks all start at the same moment, so no recording ages.
// Tests that start a node are not parallel. They would have one cluster's key and addresses, so their clients would share a queue
// for redialling, and no channel may be shared between bubbles.
package formats

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A recording has one history three times. Each format's history has all of the one before.
const (
	format1 = "testdata/format-1"
	format2 = "testdata/format-2"
	format3 = "testdata/format-3"
	format4 = "testdata/format-4"
	format5 = "testdata/format-5"
	// wholeLog is a data directory whose logs have every entry from the founding on, all yet to be applied.
	wholeLog = "whole-log"
	// compacted is that directory after checkpoints and compaction, with the epilogue as its tail.
	compacted = "compacted"
	// backupFile was made after the epilogue too.
	backupFile = "backup"
	factsFile  = "facts.json"

	// These are there from format 2 on.

	// raised is the wholeLog of format 1, after its cluster has risen to the recording's level.
	raised = "raised"
	// midStep has checkpoints of the logs of wholeLog, each named LOG.INDEX, in which an operation is half done.
	midStep = "mid-step"
)

const (
	dataDir = "/data"
	// segmentBytes is small, so that a few messages fill segments.
	segmentBytes = 4 << 10
	// recordingTakes is more than the history does.
	recordingTakes = 10 * time.Minute
)

// facts is what chance and the clock gave a recording. Its keys and tokens are of no cluster but that.
type facts struct {
	Tokens map[string]string `json:"tokens"`
	// Stored is when each of everyKind was.
	Stored []time.Time `json:"stored"`
	Epoch  uint64      `json:"epoch"`
	// Packed is when each message of a pack was stored, and Corrected when one was after the clock had been set.
	Packed    []time.Time `json:"packed"`
	Corrected time.Time   `json:"corrected"`
}

type world struct {
	*Cluster
	facts
	net *memnet.Network
}

// start starts node-1 on a disk. Any other node gets an empty one.
func start(t *testing.T, disk storage.FS, data string, tune ...func(*server.NodeConfig)) *world {
	t.Helper()
	w := &world{net: memnet.New()}
	site := Site{Network: func(host string) server.Network { return w.net.Host(host) }}
	w.Cluster = site.Start(t, 1, func(config *server.NodeConfig) {
		config.FS, config.Data, config.SegmentBytes = disk, data, segmentBytes
		disk = memfs.New()
		for _, edit := range tune {
			edit(config)
		}
	})
	return w
}

// open starts a node on a copy of a recording, and administers it with the token that was in its directory then.
func open(t *testing.T, recording string, disk storage.FS, data string) *world {
	t.Helper()
	w := start(t, disk, data)
	w.Check(json.Unmarshal(Must(os.ReadFile(path.Join(recording, factsFile)))(t), &w.facts))
	w.Token = w.Tokens["admin"]
	w.Admin = w.Dial().Admin()
	return w
}

func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	w.RenewPatience()
}

func (w *world) app(queue, name string) client.AppInfo {
	w.T.Helper()
	for _, app := range w.Info(queue).Apps {
		if app.Name == name {
			return app
		}
	}
	w.T.Fatalf("%s has no app %s", queue, name)
	return client.AppInfo{}
}

// inMemory copies a recorded directory to dataDir on a new disk.
func inMemory(t *testing.T, recording, name string) *memfs.FS {
	t.Helper()
	disk, recorded := memfs.New(), os.DirFS(path.Join(recording, name))
	err := fs.WalkDir(recorded, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return errors.Join(err, disk.Mkdir(path.Join(dataDir, name)))
		}
		file := Must(disk.Create(path.Join(dataDir, name)))(t)
		_, err = file.WriteAt(Must(fs.ReadFile(recorded, name))(t), 0)
		return errors.Join(err, file.Close())
	})
	if err != nil {
		t.Fatal(err)
	}
	return disk
}
