package formats

import (
	"errors"
	"io"
	"os"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/server/offline"
	"github.com/ramify-mq/ramify/test/support/memfs"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAFounderLeavesFormat1BeforeItRecordsItsFounding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk := memfs.New()
		var writes atomic.Int64
		disk.SetHook(func(op memfs.Op) error {
			if op.Kind != memfs.OpCreate || !strings.Contains(path.Base(op.Path), "node") {
				return nil
			}
			writes.Add(1)
			file, err := disk.Snapshot().Open(path.Join(dataDir, "FORMAT"))
			if err != nil {
				return err
			}
			text, err := io.ReadAll(io.NewSectionReader(file, 0, 1<<10))
			if !strings.HasPrefix(string(text), "ramify data format ") || strings.HasPrefix(string(text), "ramify data format 1\n") {
				t.Errorf("%s is written while FORMAT says %q", op.Path, text)
			}
			return errors.Join(err, file.Close())
		})
		start(t, disk, dataDir)
		if writes.Load() == 0 {
			t.Error("the node's record was never written")
		}
	})
}

// A node of the first release that is sent the rise logs it, and stops when it comes to apply it.
func TestARecoveryNamesFormat2ForARiseThatTheFirstReleaseLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(2 * recordingTakes)
		disk := inMemory(t, format2, raised)
		file := Must(disk.Create(path.Join(dataDir, "FORMAT")))(t)
		Must(file.WriteAt(Must(os.ReadFile(path.Join(format1, wholeLog, "FORMAT")))(t), 0))(t)
		file.Close()
		wantFormat(t, disk, 1)
		Must(offline.Recover(disk, dataDir))(t)
		wantFormat(t, disk, 2)
	})
}
