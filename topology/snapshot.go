package topology

import (
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/tidwall/btree"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
)

// indexes has the state's tables in order, in trees that are copied in constant time and then share what does not change.
type indexes struct {
	queues *btree.Map[string, model.Location]
	// queuesOf counts the queues of each domain that has any.
	queuesOf *btree.Map[string, int]
	tokens   *btree.Map[string, model.TokenRecord]
}

func newIndexes() indexes {
	return indexes{new(btree.Map[string, model.Location]), new(btree.Map[string, int]), new(btree.Map[string, model.TokenRecord])}
}

// Snapshot is the topology at one moment. Any goroutine may read it while the state goes on changing,
// so no list or search, however long, holds up the topology's loop.
type Snapshot struct {
	View      *model.View
	LastQueue model.QueueID
	indexes
}

// Snapshot returns the topology as it is now, in constant time.
func (s *State) Snapshot() *Snapshot {
	return &Snapshot{s.View, s.LastQueue, indexes{s.index.queues.Copy(), s.index.queuesOf.Copy(), s.index.tokens.Copy()}}
}

func queueAt(view *model.View, name string, at model.Location) model.Queue {
	domain, _ := view.Domain(domainOf(name))
	return model.Queue{ID: at.ID, Name: name, Partition: at.Partition, Domain: domain}
}

// Queue finds a queue by its whole name.
func (s *Snapshot) Queue(name string) (model.Queue, bool) {
	at, ok := s.queues.Get(name)
	return queueAt(s.View, name, at), ok
}

// QueuesOf counts a domain's queues, but for reply queues.
func (x indexes) QueuesOf(domain string) int {
	count, _ := x.queuesOf.Get(domain)
	return count
}

// QueuesAfter lists, by name, up to limit queues whose names come after one. The limit is at least 1.
func (s *Snapshot) QueuesAfter(after string, limit int) (queues []model.Queue) {
	s.queues.Ascend(after+"\x00", func(name string, at model.Location) bool {
		queues = append(queues, queueAt(s.View, name, at))
		return len(queues) < limit
	})
	return queues
}

// MadeAfter lists, by partition, the queues that are younger than one.
func (s *Snapshot) MadeAfter(id model.QueueID) map[model.PartitionID][]Listed {
	made := map[model.PartitionID][]Listed{}
	for name, at := range s.queues.Scan {
		if at.ID > id {
			made[at.Partition] = append(made[at.Partition], Listed{at.ID, name})
		}
	}
	return made
}

// TokensAfter lists, by ID, up to limit tokens that work and whose IDs come after one. The limit is at least 1.
func (s *Snapshot) TokensAfter(after string, limit int, now time.Time) (tokens []model.TokenRecord) {
	s.tokens.Ascend(after+"\x00", func(_ string, token model.TokenRecord) bool {
		if !expired(token.Expires, now) && !s.View.HasExpired(token.Expires) {
			tokens = append(tokens, token)
		}
		return len(tokens) < limit
	})
	return tokens
}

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
