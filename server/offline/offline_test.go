package offline

import (
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/server/membership"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

const data = "/data"

// directoryWith makes a data directory that has only a node's record.
func directoryWith(t *testing.T, record membership.Record) (*storage.Dir, *memfs.FS) {
	t.Helper()
	files := memfs.New()
	dir, err := storage.OpenDir(files, data)
	if err != nil {
		t.Fatal(err)
	}
	store, err := membership.Open(dir)
	if err == nil {
		err = store.Update(func(r *membership.Record) { *r = record })
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir, files
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("the error is %v, and should say %q", err, text)
	}
}

func TestARecoveryNeedsTheDirectoryOfAStoppedMember(t *testing.T) {
	_, err := Recover(memfs.New(), data)
	wantRefusal(t, err, "not the data directory of a node")
	dir, files := directoryWith(t, membership.Record{})
	_, err = Recover(files, data)
	wantRefusal(t, err, "stop the node first")
	dir.Close()
	_, err = Recover(files, data)
	wantRefusal(t, err, "never been in a cluster")
}

func TestARestoreOverwritesNothingButAnUnfinishedRestore(t *testing.T) {
	used, _ := directoryWith(t, membership.Record{ID: 1})
	defer used.Close()
	_, err := beginRestoring(used, data)
	wantRefusal(t, err, "has the data of a node")

	empty, _ := directoryWith(t, membership.Record{})
	defer empty.Close()
	for range 2 {
		if _, err := beginRestoring(empty, data); err != nil {
			t.Fatal(err)
		}
	}
	_, err = membership.Open(empty)
	wantRefusal(t, err, "did not finish")
}
