package formats

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	pb "go.etcd.io/raft/v3/raftpb"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/storage"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/topology"
)

// survey is the kinds of thing that recordings have. It reads segments by itself, from the layout in package storage.
type survey struct {
	*testing.T
	seen map[string]bool
}

func (s survey) see(what string, seen bool) { s.seen[what] = s.seen[what] || seen }

func TestTheRecordingsHaveEveryKindOfRecord(t *testing.T) {
	t.Parallel()
	s := survey{t, map[string]bool{}}
	for _, form := range []string{wholeLog, raised} {
		for _, log := range Must(filepath.Glob("testdata/format-*/" + form + "/groups/*"))(t) {
			s.replay(log)
		}
	}
	for _, segment := range Must(filepath.Glob("testdata/format-*/" + compacted + "/groups/*/*.segment"))(t) {
		var last uint64
		s.readSegment(segment, func(index uint64, _ pb.EntryType, _ []byte) {
			s.see("a rewritten segment, with holes", last != 0 && index > last+1)
			last = index
		})
	}

	for _, recording := range Must(filepath.Glob("testdata/format-*"))(t) {
		s.seeCheckpoints(recording)
	}

	wanted := []string{"a tail after the topology's checkpoint", "a tail after a partition's checkpoint",
		"record 1", "record 2", "record 3", "a rewritten segment, with holes", "a change of members", "an empty entry",
		"a refusal in place of a batch", "a batch that is stored in part", "a duplicate", "a pack", "a checkpoint with a pack",
		"a sparse pack", "an expiry"}
	for _, kind := range readSource(t, "replica").constants(t, "OpKind") {
		wanted = append(wanted, "operation "+kind.Val().String())
	}
	for field := range reflect.TypeFor[topology.Command]().Fields() {
		wanted = append(wanted, "command "+field.Name)
	}
	for _, what := range wanted {
		if !s.seen[what] {
			t.Errorf("no recording has this: %s", what)
		}
	}
}

func (s survey) seeCheckpoints(recording string) {
	dir := Must(storage.OpenDir(inMemory(s.T, recording, compacted), dataDir))(s)
	defer dir.Close()
	// The checkpoint that a group is founded with is empty.
	const foundingIndex = 1
	for _, name := range Must(dir.Logs())(s) {
		log := Must(dir.OpenLog(name, storage.Options{}))(s)
		_, last := log.Bounds()
		checkpoint := Must(log.Checkpoint())(s)
		of := map[bool]string{true: "the topology's", false: "a partition's"}[isTopology(name)]
		s.see("a tail after "+of+" checkpoint", checkpoint.Index > foundingIndex && last > checkpoint.Index)
		if !isTopology(name) {
			s.seePacks(log)
		}
	}
}

func (s survey) seePacks(log *storage.Log) {
	err := consensus.ReadAll(log, func(checkpoint []byte) error {
		for _, q := range Must(replica.Restore(checkpoint))(s).Queues() {
			for b := range q.Batches(0) {
				s.see("a checkpoint with a pack", b.Packed())
			}
		}
		return nil
	}, func(uint64, []byte) error { return nil })
	if err != nil {
		s.Fatal(err)
	}
}

func isTopology(log string) bool { return strings.HasPrefix(filepath.Base(log), "p0-") }

func (s survey) replay(log string) {
	partition := replica.NewState()
	for _, segment := range Must(filepath.Glob(filepath.Join(log, "*.segment")))(s) {
		s.readSegment(segment, func(index uint64, kind pb.EntryType, data []byte) {
			s.see("a change of members", kind == pb.EntryConfChangeV2)
			s.see("an empty entry", len(data) == 0)
			switch {
			case kind != pb.EntryNormal || len(data) == 0:
			case isTopology(log):
				s.seeCommand(data)
			default:
				s.seeApplied(data, Must(partition.Apply(index, data))(s))
			}
		})
	}
}

func (s survey) seeCommand(entry []byte) {
	var command topology.Command
	if err := json.Unmarshal(entry, &command); err != nil {
		s.Fatal(err)
	}
	for field, value := range reflect.ValueOf(command).Fields() {
		s.see("command "+field.Name, !value.IsZero())
	}
}

func (s survey) seeApplied(entry []byte, applied replica.Applied) {
	// An operation that changes nothing is not among those applied. After an entry's kind, time and count comes its first.
	const entryOps, entryPack = 2, 3
	switch d := wire.NewDecoder(entry); d.Uint() {
	case entryOps:
		_, _ = d.Int(), d.Count()
		s.see(fmt.Sprint("operation ", d.Uint()), true)
	case entryPack:
		s.see("a pack", true)
		s.see("a sparse pack", replica.EntryLevel(entry) == model.Level3)
	}
	s.see("an expiry", applied.Expiry)
	for _, op := range applied.Ops {
		s.see(fmt.Sprint("operation ", uint8(op.Kind)), true)
	}
	if r := applied.Receipt; r != nil {
		batch, _ := replica.BatchOf(entry)
		s.see("a refusal in place of a batch", r.Outcome == wire.Refused && len(batch) == 0)
		s.see("a batch that is stored in part", r.Outcome == wire.Refused && r.Count > 0)
		s.see("a duplicate", len(r.Duplicates) > 0)
	}
}

func (s survey) readSegment(name string, entry func(index uint64, kind pb.EntryType, data []byte)) {
	const segmentHeader, recordHeader, typeShift, entryRecord = 24, 10, 28, 1
	for rest := Must(os.ReadFile(name))(s)[segmentHeader:]; len(rest) > 0; {
		head := binary.LittleEndian.Uint32(rest)
		body := rest[recordHeader:][:head&(1<<typeShift-1)]
		rest = rest[recordHeader+len(body):]
		s.see(fmt.Sprint("record ", head>>typeShift), true)
		if head>>typeShift != entryRecord {
			continue
		}
		number := func() uint64 {
			value, size := binary.Uvarint(body)
			body = body[size:]
			return value
		}
		index, _, kind := number(), number(), number()
		entry(index, pb.EntryType(kind), body)
	}
}
