package consensus

import (
	"errors"
	"math/rand/v2"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

func TestATornWriteKeepsNoChangeOfMembersWithoutTheCommitOfTheOneBefore(t *testing.T) {
	var entries []storage.Entry
	for i, kind := range []pb.EntryType{pb.EntryConfChangeV2, pb.EntryConfChangeV2, pb.EntryNormal} {
		entries = append(entries, storage.Entry{Index: uint64(i + 1), Term: 1, Kind: uint8(kind), Data: make([]byte, storage.SectorBytes)})
	}
	for seed := range uint64(200) {
		disk := memfs.New()
		open := func() *storage.Log {
			dir, err := storage.OpenDir(disk.Process(), "/data")
			if err != nil {
				t.Fatal(err)
			}
			log, err := dir.OpenLog("log", storage.Options{})
			if err != nil {
				t.Fatal(err)
			}
			return log
		}
		log := open()
		disk.SetHook(func(op memfs.Op) error {
			if op.Kind == memfs.OpSync {
				disk.Crash(rand.New(rand.NewPCG(seed, 0)))
			}
			return nil
		})
		if err := writeAll(log, []write{{entries: entries, hard: storage.HardState{Term: 1, Commit: 3}}}); !errors.Is(err, memfs.ErrCrashed) {
			t.Fatalf("the write gave %v", err)
		}
		disk.SetHook(nil)
		log = open()
		if _, last := log.Bounds(); last >= 2 && log.HardState().Commit < 1 {
			t.Fatalf("with seed %d the log has both changes, and neither is committed", seed)
		}
	}
}
