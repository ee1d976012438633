package membership

import (
	"fmt"
	"io"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
	"github.com/ramify-mq/ramify/topology"
)

func TestAStartKeepsTheNameAndAddressAndRepeatsTheRestOnlyIfAsked(t *testing.T) {
	last := Settings{Name: "n1", Listen: "192.0.2.1:7000", Redis: "127.0.0.1:6379"}
	record := Record{ID: 1, Copies: 3, Settings: last}
	for name, c := range map[string]struct {
		start   Start
		want    Settings
		refusal string
	}{
		"a repeat":           {start: Start{Repeat: true}, want: last},
		"port 0":             {start: Start{Settings: Settings{Listen: "127.0.0.1:0"}}, want: Settings{Name: "n1", Listen: "127.0.0.1:7000"}},
		"another variable":   {start: Start{Settings: Settings{Name: "n2"}, NameIsVariable: true, Repeat: true}, want: last},
		"another name":       {start: Start{Settings: Settings{Name: "n2"}}, refusal: "keeps its name"},
		"other copies":       {start: Start{Copies: 5}, refusal: "cannot be changed"},
		"a lone node's port": {start: Start{}, refusal: "opens only what it names"},
	} {
		got, err := record.Complete(c.start, zap.NewNop())
		if c.refusal == "" && (err != nil || !reflect.DeepEqual(got, c.want)) || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%s gave %+v, %v", name, got, err)
		}
	}
}

func openStore(t *testing.T, files *memfs.FS) *Store {
	t.Helper()
	dir, err := storage.OpenDir(files, "/data")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dir.Close() })
	store, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	return store
}

func TestOnAFullDiskTheRecordCanBeKeptButNotChanged(t *testing.T) {
	files := memfs.New()
	store := openStore(t, files)
	setID := func(id model.NodeID) error { return store.Update(func(r *Record) { r.ID = id }) }
	if err := setID(1); err != nil {
		t.Fatal(err)
	}
	files.SetCapacity(files.UsedBytes())
	if err := setID(1); err != nil {
		t.Errorf("keeping it gave %v", err)
	}
	if err := setID(2); err == nil || store.Get().ID != 1 {
		t.Errorf("changing it gave %v, and the ID %d", err, store.Get().ID)
	}
}

// renewals is a cluster that notes the copies which it is asked to replace.
type renewals struct {
	Cluster
	asked atomic.Int32
}

func (r *renewals) Insist(topology.Command) (topology.Result, error) {
	r.asked.Add(1)
	return topology.Result{}, nil
}

func TestAFailedCopyIsReplacedOrSetAsideOrStopsItsNode(t *testing.T) {
	own := topology.CopyOn(1)
	alone, three := []model.CopyID{own}, []model.CopyID{own, topology.CopyOn(2), topology.CopyOn(3)}
	damage := &storage.CorruptError{}
	for _, c := range []struct {
		cause  error
		voters []model.CopyID
		want   string
	}{
		{damage, three, "replaced"},
		{damage, alone, "stopped"},
		{consensus.ErrForgetful, alone, "replaced"},
		{io.ErrShortWrite, three, "stopped"},
		{consensus.ErrContradicted, three, "set aside"},
	} {
		synctest.Test(t, func(t *testing.T) {
			proc := process.New(zap.NewNop())
			proc.Self.ID = 1
			proc.Publish(&model.View{Version: 1, Partitions: []model.Partition{{}, {ID: 1, Voters: c.voters}}})
			cluster := new(renewals)
			copies := NewCopies(proc, nil, cluster, openStore(t, memfs.New()))
			copies.Failed(1, own, c.cause)
			synctest.Wait()
			proc.Stop()
			proc.Wait()
			outcomes := map[string]bool{"replaced": cluster.asked.Load() > 0, "stopped": len(proc.Failed()) > 0, "set aside": copies.Contradicted(1, own)}
			for outcome, happened := range outcomes {
				if happened != (outcome == c.want) {
					t.Errorf("%v with %d voters: %s is %v", c.cause, len(c.voters), outcome, happened)
				}
			}
		})
	}
}
