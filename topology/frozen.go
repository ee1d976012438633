package topology

import (
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
)

// Frozen is the state as it was after one entry, for a checkpoint that is written outside the loop.
type Frozen struct {
	level model.Level
	// encoded does its work when the checkpoint is first written.
	encoded func() []byte
}

// Freeze copies the state. The limits of a cluster keep that short.
func (s *State) Freeze() *Frozen {
	c, queues := s.stored, s.index.queues.Copy()
	c.Queues = nil
	c.Keys = maps.Clone(c.Keys)
	c.Tokens = maps.Clone(c.Tokens)
	c.RevokedUntil = maps.Clone(c.RevokedUntil)
	c.Changes = slices.Clone(c.Changes)
	return &Frozen{c.View.Level, sync.OnceValue(func() []byte {
		c.Queues = maps.Collect(queues.Scan)
		return mustMarshal(&c)
	})}
}

// Take reports that the copy is whole, as it is from the start.
func (*Frozen) Take(*work.Budget) bool { return true }

// WriteCheckpoint writes the copy.
func (f *Frozen) WriteCheckpoint(w io.Writer) error {
	_, err := w.Write(f.encoded())
	return err
}

// Level is the one that is needed to read the copy.
func (f *Frozen) Level() model.Level { return f.level }

// Live is empty, since the topology needs no entry that it has applied.
func (*Frozen) Live() []uint64 { return nil }
