package consensus

import (
	"bytes"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/test/support/memfs"
)

// ofLevel2 is both the entry that raises a risingMachine, and its checkpoint from then on.
const ofLevel2 = "a record of level 2"

type risingMachine struct {
	statelessMachine
	state string
}

func (*risingMachine) EntryLevel(entry []byte) model.Level {
	if string(entry) == ofLevel2 {
		return model.Level2
	}
	return 0
}

func (r *risingMachine) Apply(_ uint64, entry []byte) (work.Units, error) {
	r.state = string(entry)
	return 0, nil
}

func (r *risingMachine) Level() model.Level { return r.EntryLevel([]byte(r.state)) }
func (r *risingMachine) Freeze() Frozen     { return new(*r) }

func (r *risingMachine) WriteCheckpoint(w io.Writer) error {
	_, err := io.WriteString(w, r.state)
	return err
}

func (r *risingMachine) Decode(checkpoint []byte) (Decoded, error) {
	return Decoded{Level: r.EntryLevel(checkpoint), Install: func() { r.state = string(checkpoint) }}, nil
}

func holdsLevel2(disk *memfs.FS) bool {
	for _, name := range disk.Files() {
		file, err := disk.Open(name)
		if err != nil {
			continue
		}
		content, _ := io.ReadAll(io.NewSectionReader(file, 0, 1<<30))
		file.Close()
		if bytes.Contains(content, []byte(ofLevel2)) {
			return true
		}
	}
	return false
}

// newRisingGroup fails the test if a record of level 2 is ever on a disk whose directory does not name format 2.
func newRisingGroup(t *testing.T) (g *group, ids []model.CopyID) {
	ids = []model.CopyID{model.NewCopyID(1, 0), model.NewCopyID(2, 0), model.NewCopyID(3, 0)}
	g = newGroup(t, model.Partition{Primary: 1, Voters: ids})
	for id, m := range g.members {
		m.Machine = new(risingMachine)
		g.disks[id].SetHook(func(op memfs.Op) error {
			if op.Writes() && m.Dir.Format() < 2 && holdsLevel2(g.disks[id].Snapshot()) {
				t.Fatalf("node %d has a record of level 2 in format 1, at %v", id.Node(), op)
			}
			return nil
		})
	}
	g.pass(2 * time.Second)
	return g, ids
}

func (g *group) wantFormat(t *testing.T, format int, ids ...model.CopyID) {
	t.Helper()
	for _, id := range ids {
		if got, holds := g.members[id].Dir.Format(), holdsLevel2(g.disks[id].Snapshot()); got != format || holds != (format == 2) {
			t.Fatalf("node %d has format %d, want %d; it has a record of level 2: %v", id.Node(), got, format, holds)
		}
	}
}

func TestTheFormatRisesBeforeTheFirstEntryThatNeedsIt(t *testing.T) {
	g, ids := newRisingGroup(t)
	g.members[ids[0]].Propose([]byte("a record of level 1"))
	g.pass(15 * time.Second)
	g.wantFormat(t, 1, ids...)
	g.members[ids[0]].Propose([]byte(ofLevel2))
	g.pass(time.Second)
	g.wantFormat(t, 2, ids...)
}

func TestTheFormatRisesBeforeAPeersCheckpointThatNeedsIt(t *testing.T) {
	g, ids := newRisingGroup(t)
	leader := g.members[ids[0]]
	g.away = ids[2]
	leader.Propose([]byte(strings.Repeat("a record of level 1", 100)))
	leader.Propose([]byte(ofLevel2))
	g.pass(2 * time.Minute)
	_, has := g.members[ids[2]].Log.Bounds()
	if first, _ := leader.Log.Bounds(); first <= has+1 {
		t.Fatalf("the leader's log begins at %d, so a member that has %d needs no checkpoint", first, has)
	}
	g.wantFormat(t, 1, ids[2])
	g.away = 0
	g.pass(5 * time.Second)
	g.wantFormat(t, 2, ids[2])
}

func TestTheFormatRisesBeforeACheckpointOfWhatAnEarlierReleaseLogged(t *testing.T) {
	g, ids := newRisingGroup(t)
	g.members[ids[0]].Machine = &risingMachine{state: ofLevel2}
	g.pass(15 * time.Second)
	g.members[ids[0]].checkpointer.begin(g.members[ids[0]])
	g.pass(time.Second)
	g.wantFormat(t, 2, ids[0])
}
