package disk

import (
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

func TestPutsWaitWhileHistoryGivesWayAndAreThenRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const reserved = 64 << 10
		files := memfs.New()
		files.SetCapacity(100 * reserved)
		reserve := storage.NewReserve(files, reserved)
		dir, err := storage.OpenDir(reserve, "/data")
		if err != nil {
			t.Fatal(err)
		}
		defer dir.Close()
		proc := process.New(zap.NewNop())
		defer proc.Wait()
		defer proc.Stop()
		m := Watch(proc, reserve, "/data", func() bool { return true })
		after := func(wait time.Duration, waiting, refused bool) {
			t.Helper()
			time.Sleep(wait)
			synctest.Wait()
			if m.MakingRoom() != waiting || m.Full() != refused {
				t.Errorf("MakingRoom is %v, and Full %v", m.MakingRoom(), m.Full())
			}
		}
		after(lookEvery, false, false)
		files.SetCapacity(files.UsedBytes())
		after(lookEvery, true, false)
		after(roomPatience, false, true)
		files.SetCapacity(100 * reserved)
		after(lookEvery, false, false)
	})
}
