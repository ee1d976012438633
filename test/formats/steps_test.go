package formats

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ramify-mq/ramify/replica"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// replayPartition applies a log of wholeLog, and shows the state after each entry.
func replayPartition(t *testing.T, log string, after func(index uint64, state *replica.State)) {
	state := replica.NewState()
	for _, segment := range Must(filepath.Glob(path.Join(log, "*.segment")))(t) {
		survey{t, map[string]bool{}}.readSegment(segment, func(index uint64, kind pb.EntryType, data []byte) {
			if kind == pb.EntryNormal && len(data) > 0 {
				Must(state.Apply(index, data))(t)
				after(index, state)
			}
		})
	}
}

func busy(state *replica.State) bool {
	return slices.ContainsFunc(state.Queues(), (*replica.Queue).Busy)
}

// Copies that run different releases must agree on how far an operation has got, whether they have it from a log or a checkpoint.
func TestAnOperationStopsWhereItDidWhenItWasRecorded(t *testing.T) {
	t.Parallel()
	wantRecordedSteps(t, format2)
	wantRecordedSteps(t, format3)
	wantRecordedSteps(t, format4)
	wantRecordedSteps(t, format5)
}

func wantRecordedSteps(t *testing.T, recording string) {
	unchecked := Must(filepath.Glob(path.Join(recording, midStep, "*")))(t)
	if len(unchecked) == 0 {
		t.Fatal("no checkpoint is recorded")
	}
	for _, log := range Must(filepath.Glob(path.Join(recording, wholeLog, "groups/p[1-9]*")))(t) {
		replayPartition(t, log, func(index uint64, state *replica.State) {
			name := path.Join(recording, midStep, fmt.Sprint(path.Base(log), ".", index))
			at := slices.Index(unchecked, name)
			if at < 0 {
				return
			}
			unchecked = slices.Delete(unchecked, at, at+1)
			recorded := Must(replica.Restore(Must(os.ReadFile(name))(t)))(t)
			if !busy(recorded) || !bytes.Equal(recorded.Checkpoint(), state.Checkpoint()) {
				t.Errorf("the log gives another state than %s", name)
			}
		})
	}
	if len(unchecked) > 0 {
		t.Errorf("no log has the entries of %v", unchecked)
	}
}
