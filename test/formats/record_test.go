package formats

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

var record = flag.String("record", "", "make a recording of this version's data in that directory, which must be new")

// gatedDisk lets checkpoints wait, so that a log keeps all its entries.
type gatedDisk struct {
	storage.FS
	gate atomic.Pointer[chan struct{}]
}

func (d *gatedDisk) Create(name string) (storage.File, error) {
	if gate := d.gate.Load(); gate != nil && strings.HasSuffix(name, ".checkpoint") {
		<-*gate
	}
	return d.FS.Create(name)
}

// holdCheckpoints returns what lets them go on. A node cannot stop before that.
func (d *gatedDisk) holdCheckpoints() (release func()) {
	gate := make(chan struct{})
	d.gate.Store(&gate)
	return sync.OnceFunc(func() { close(gate) })
}

func TestRecord(t *testing.T) {
	if *record == "" {
		t.Skip("needs -record")
	}
	if err := os.Mkdir(*record, 0o755); err != nil {
		t.Fatalf("a recording is a promise, and is never made again: %v", err)
	}
	synctest.Test(t, func(t *testing.T) {
		began, memory := time.Now(), memfs.New()
		disk := &gatedDisk{FS: memory}
		var ahead atomic.Int64
		w := start(t, disk, dataDir, func(config *server.NodeConfig) {
			config.Sizes = smallSteps()
			config.WallClock = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
		})
		release := disk.holdCheckpoints()
		defer release()
		for _, step := range []func(){
			func() { w.fillTheDisk(memory) }, w.makeTokens, w.addIssuers, w.putEveryKind, w.spendAttempts, w.moveApps, w.meetLimits,
			w.removeSome, w.leaveHoles, w.makeAPack, w.takeSteps, w.fillStreamAndState, w.scheduleAndChangeSome,
			func() { w.setTheClock(&ahead) },
		} {
			w.RenewPatience()
			step()
		}
		w.pass(time.Second)
		saveDisk(t, memory, wholeLog)

		// A new node is sent checkpoints, so it cannot come while those are held.
		release()
		w.aNodeComesAndGoes()
		w.pass(30 * time.Second)
		defer disk.holdCheckpoints()()
		w.epilogue()
		var backup bytes.Buffer
		w.Check(w.Admin.Backup(w.Ctx, &backup, client.BackupOptions{}))
		save(t, backupFile, backup.Bytes())
		w.pass(time.Second)
		saveDisk(t, memory, compacted)
		save(t, factsFile, append(Must(json.MarshalIndent(w.facts, "", "\t"))(t), '\n'))
		if took := time.Since(began) + clockSetBy; took > recordingTakes {
			t.Errorf("the history took %v", took)
		}
	})
	saveMidSteps(t)
	synctest.Test(t, recordTheRise)
}

// smallSteps lets a short history have packs, and operations of many steps.
func smallSteps() loop.Sizes {
	sizes := loop.DefaultSizes
	sizes.Primary.Step, sizes.Primary.PackFrom = stepSize, packedMessages
	return sizes
}

// recordTheRise needs a directory of format 1, since a new cluster is founded at the latest level.
func recordTheRise(t *testing.T) {
	time.Sleep(recordingTakes)
	memory := inMemory(t, format1, wholeLog)
	disk := &gatedDisk{FS: memory}
	defer disk.holdCheckpoints()()
	w := open(t, format1, disk, dataDir)
	w.Await("the level has risen", func() bool { return Must(w.Admin.Status(w.Ctx))(t).Level == model.LatestLevel.Number() })
	w.pass(2 * time.Second)
	saveDisk(t, memory, raised)
}

// saveMidSteps takes a checkpoint at the first entry of each operation that needs more than one.
func saveMidSteps(t *testing.T) {
	for _, log := range Must(filepath.Glob(path.Join(*record, wholeLog, "groups/p[1-9]*")))(t) {
		wasBusy := false
		replayPartition(t, log, func(index uint64, state *replica.State) {
			if busy(state) && !wasBusy {
				save(t, path.Join(midStep, fmt.Sprint(path.Base(log), ".", index)), state.Checkpoint())
			}
			wasBusy = busy(state)
		})
	}
}

// saveDisk takes the directory as kill -9 would leave it.
func saveDisk(t *testing.T, disk *memfs.FS, as string) {
	synctest.Wait()
	for _, name := range disk.Files() {
		file := Must(disk.Open(name))(t)
		content := Must(io.ReadAll(io.NewSectionReader(file, 0, Must(disk.Size(name))(t))))(t)
		file.Close()
		save(t, path.Join(as, strings.TrimPrefix(name, dataDir)), content)
	}
}

func save(t *testing.T, name string, content []byte) {
	name = path.Join(*record, name)
	err := os.MkdirAll(path.Dir(name), 0o755)
	if err == nil {
		err = os.WriteFile(name, content, 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}
