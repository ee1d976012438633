package topology

import (
	"io"
	"maps"
	"slices"

	"github.com/tidwall/btree"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
)

// Frozen is the state as it was after one entry, for a checkpoint that is written outside the loop.
type Frozen struct {
	// copy lacks the queues until it is first written.
	copy   stored
	queues *btree.Map[string, model.Location]
	// encoded is nil until the checkpoint is first written.
	encoded []byte
}

// Freeze copies the state. The limits of a cluster keep that short.
func (s *State) Freeze() *Frozen {
	f := &Frozen{copy: s.stored, queues: s.index.queues.Copy()}
	c := &f.copy
	c.Queues = nil
	c.Keys = maps.Clone(c.Keys)
	c.Tokens = maps.Clone(c.Tokens)
	c.RevokedUntil = maps.Clone(c.RevokedUntil)
	c.Changes = slices.Clone(c.Changes)
	return f
}

// Take reports that the copy is whole, as it is from the start.
func (*Frozen) Take(*work.Budget) bool { return true }

// WriteCheckpoint writes the copy.
func (f *Frozen) WriteCheckpoint(w io.Writer) error {
	if f.encoded == nil {
		f.copy.Queues = maps.Collect(f.queues.Scan)
		f.encoded = mustMarshal(&f.copy)
	}
	_, err := w.Write(f.encoded)
	return err
}

// Level is the one that is needed to read the copy.
func (f *Frozen) Level() model.Level { return f.copy.View.Level }

// Live is empty, since the topology needs no entry that it has applied.
func (*Frozen) Live() []uint64 { return nil }
