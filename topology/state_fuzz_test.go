package topology

import (
	"bytes"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/test/support/fuzzing"
)

// busyLog has every command, and the checkpoint before each.
func busyLog() (entries, checkpoints [][]byte) {
	s, _ := Restore(nil)
	do := func(commands ...Command) {
		for _, c := range commands {
			entries, checkpoints = append(entries, c.Encode()), append(checkpoints, s.Checkpoint())
			_, _ = s.Apply(c.Encode())
		}
	}
	token := &TokenChange{Token: model.TokenRecord{ID: "t", Expires: time.Unix(2000, 0).UTC()}, Now: time.Unix(1000, 0).UTC()}
	do(Command{Found: &Found{First: Join{Addr: "a:1", Key: []byte{1}}, Copies: 3, Domains: []model.Domain{{Name: "a", Mode: model.Priority}}}},
		Command{Join: &Join{Addr: "b:1", Key: []byte{2}}}, Command{Move: &Move{Node: 2, Addr: "c:1"}})
	do(Command{Arrange: Plan(s.View, nil)})
	do(Command{Placed: &s.View.Partitions[1]}, Command{OpenQueue: "a/q"}, Command{OpenQueue: "a/r"}, Command{RecordToken: token},
		Command{Renew: &Renew{1, s.View.Partitions[1].Learners[0]}}, Command{PutDomain: &model.Domain{Name: "b", Apps: []string{"x"}}},
		Command{RemoveQueue: &Listed{ID: 1, Name: "a/q"}}, Command{RevokeToken: token}, Command{DrainNode: "node-2"}, Command{RemoveNode: "node-2"},
		Command{Dropped: 1}, Command{Retire: []Listed{{2, "a/r"}}}, Command{Change: 7, RemoveDomain: "b"})
	return entries, checkpoints
}

// FuzzEntries puts an entry of the fuzzer's in the middle of a log.
func FuzzEntries(f *testing.F) {
	log, checkpoints := busyLog()
	for i, entry := range log {
		f.Add(uint8(i), entry)
	}
	f.Fuzz(func(t *testing.T, at uint8, entry []byte) {
		before := checkpoints[int(at)%len(log)]
		s, err := Restore(before)
		if err != nil {
			t.Fatal(err)
		}
		fuzzing.WithinMemory(t, len(entry), func() { _, err = s.Apply(entry) })
		if err == nil {
			goOn(t, s, log[int(at)%len(log):])
		} else if !bytes.Equal(s.Checkpoint(), before) {
			t.Fatalf("an entry that was not read has changed the state: %v", err)
		}
	})
}

func TestANodeIsNotRemovedBeforeThereArePartitions(t *testing.T) {
	log, _ := busyLog()
	s, _ := Restore(nil)
	for _, entry := range [][]byte{log[0], log[1], Command{DrainNode: "node-2"}.Encode()} {
		_, _ = s.Apply(entry)
	}
	if result, err := s.Apply(Command{RemoveNode: "node-2"}.Encode()); err != nil || result.Error != errStarting {
		t.Fatalf("got %+v, %v", result, err)
	}
}

func FuzzCheckpoints(f *testing.F) {
	log, checkpoints := busyLog()
	for _, checkpoint := range checkpoints {
		f.Add(checkpoint)
	}
	f.Fuzz(func(t *testing.T, checkpoint []byte) {
		var s *State
		fuzzing.WithinMemory(t, len(checkpoint), func() { s, _ = Restore(checkpoint) })
		if s != nil {
			goOn(t, s, log)
		}
	})
}

// goOn does with a state what a node and a restore would.
func goOn(t *testing.T, s *State, log [][]byte) {
	checkpoint := s.Checkpoint()
	if again, err := Restore(checkpoint); err != nil || !bytes.Equal(again.Checkpoint(), checkpoint) {
		t.Fatalf("the checkpoint %s does not come back: %v", checkpoint, err)
	}
	for _, entry := range log {
		_, _ = s.Apply(entry)
	}
	Plan(s.View, nil)
	s.Recover(time.Unix(3000, 0), model.Node{ID: FirstNode}, nil, nil, func(model.QueueID) bool { return false })
}
