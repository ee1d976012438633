package formats

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"path"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/backupfile"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/offline"
	"github.com/ramify-mq/ramify/test/support/fuzzing"
	"github.com/ramify-mq/ramify/test/support/memfs"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// recordedBackup is the records of the backup. The first has the topology's state alone, outside its base64.
type recordedBackup struct {
	records []backupfile.Record
	top     wire.BackupTopology
}

func readBackup(t testing.TB) (b recordedBackup) {
	err := backupfile.Read(bytes.NewReader(Must(os.ReadFile(path.Join(format1, backupFile)))(t)), func(r backupfile.Record) error {
		b.records = append(b.records, r)
		return nil
	})
	if err != nil || json.Unmarshal(b.records[0].Data, &b.top) != nil {
		t.Fatalf("the recorded backup cannot be read: %v", err)
	}
	b.records[0].Data = b.top.State
	return b
}

// with replaces one record, and makes the checksums right.
func (b recordedBackup) with(t testing.TB, at int, replacement backupfile.Record) *bytes.Reader {
	records := slices.Clone(b.records)
	records[at] = replacement
	b.top.State = records[0].Data
	records[0].Data = Must(json.Marshal(b.top))(t)
	var file bytes.Buffer
	w := backupfile.NewWriter(&file, model.LatestLevel)
	for _, r := range records {
		_ = w.Write(r)
	}
	_ = w.Close()
	return bytes.NewReader(file.Bytes())
}

func TestABackupWithALaterVersionsStateIsRefusedAndNotCalledDamaged(t *testing.T) {
	backup := readBackup(t)
	for partition, state := range []string{`{"later":1}`, string(rune(model.LatestLevel + 1))} {
		disk := memfs.New()
		file := backup.with(t, partition, backupfile.Record{Kind: backupfile.State, Partition: model.PartitionID(partition), Data: []byte(state)})
		if _, err := offline.Restore(disk, dataDir, file); !errors.Is(err, wire.ErrLaterVersion) || errors.Is(err, backupfile.ErrDamaged) || len(disk.Files()) > 0 {
			t.Errorf("got %v, and the files %v", err, disk.Files())
		}
	}
}

// FuzzRestore has a backup refused, or made a directory that can be read.
func FuzzRestore(f *testing.F) {
	backup := readBackup(f)
	for i, r := range backup.records {
		f.Add(uint8(i), uint8(r.Kind), uint8(r.Partition), r.Data)
	}
	f.Fuzz(func(t *testing.T, at, kind, partition uint8, data []byte) {
		file := backup.with(t, int(at)%len(backup.records), backupfile.Record{Kind: backupfile.Kind(kind), Partition: model.PartitionID(partition), Data: data})
		fuzzing.WithinMemory(t, file.Len(), func() {
			disk := memfs.New()
			if _, err := offline.Restore(disk, dataDir, file); err == nil {
				wantWhole(t, disk)
			}
		})
	})
}
