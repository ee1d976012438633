// Package topology is the replicated state of the cluster as a whole: its nodes, its domains, where each partition
// should be and which one has each queue. It publishes a model.View, to which each partition's leader moves its group.
//
// Start with Command, which lists every change, and Plan, which decides where copies go.
// The package is a part of the broker and no API for other programs.
package topology

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Limits of a cluster.
const (
	maxNodes   = 256
	maxDomains = 10_000
	MaxQueues  = 500_000
	// maxDeleted bounds the queues that wait for their partitions to drop them.
	maxDeleted = 10_000
	// maxListedBytes bounds all domains' lists of apps, so that a view fits a frame.
	maxListedBytes = 2 << 20
)

// FirstNode is the ID of the node that founds a cluster.
const FirstNode model.NodeID = 1

// CopyOn is the ID of a node's first copy of the topology.
func CopyOn(node model.NodeID) model.CopyID { return model.NewCopyID(node, 0) }

// State is the topology. Only Apply changes it.
type State struct {
	stored
	// queuesIn counts the queues of each partition.
	queuesIn map[model.PartitionID]int
	index    indexes
	// sweptThrough is a time by which no remembered revocation's token had expired. It saves looking at them all again.
	sweptThrough time.Time
}

// stored is what a checkpoint has, as JSON. A later version may add fields, under the same rules as for Command.
type stored struct {
	// View is replaced, never changed, so that others may keep it.
	View      *model.View               `json:"view"`
	Queues    map[string]model.Location `json:"queues"`
	LastQueue model.QueueID             `json:"last_queue"`
	// Keys has each node's public key, by which a repeated Join is known.
	Keys map[model.NodeID][]byte `json:"keys"`
	// Tokens has, by ID, those that are not revoked. RevokedUntil has the expiry of each in View.Revoked.
	Tokens       map[string]model.TokenRecord `json:"tokens"`
	RevokedUntil map[string]time.Time         `json:"revoked_until"`
	// Changes has the latest that operators have made, oldest first.
	Changes []madeChange `json:"changes,omitempty"`
}

// Restore reads a checkpoint. An empty one is a cluster that is yet to be founded.
func Restore(checkpoint []byte) (*State, error) {
	s := &State{
		stored: stored{View: &model.View{}, Queues: map[string]model.Location{}, Keys: map[model.NodeID][]byte{},
			Tokens: map[string]model.TokenRecord{}, RevokedUntil: map[string]time.Time{}},
		queuesIn: map[model.PartitionID]int{}, index: newIndexes(),
	}
	if len(checkpoint) > 0 {
		err := wire.UnmarshalStored(checkpoint, &s.stored)
		if err == nil && (s.View == nil || s.Queues == nil || s.Keys == nil || s.Tokens == nil || s.RevokedUntil == nil || !inOrder(s.View.Partitions)) {
			err = wire.ErrMalformed
		}
		if err == nil {
			err = checkLevel(s.View.Level)
		}
		if err != nil {
			return nil, fmt.Errorf("the topology's checkpoint cannot be read: %w", err)
		}
	}
	for name, at := range s.Queues {
		s.count(name, at, 1)
	}
	for id, token := range s.Tokens {
		s.index.tokens.Set(id, token)
	}
	return s, nil
}

// inOrder reports whether each partition is at the place of its ID.
func inOrder(partitions []model.Partition) bool {
	for i, p := range partitions {
		if int(p.ID) != i {
			return false
		}
	}
	return true
}

// Checkpoint writes the whole state.
func (s *State) Checkpoint() []byte { return mustMarshal(&s.stored) }

func mustMarshal[T stored | Command | model.Issuer](v *T) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return text
}

func domainOf(queue string) string {
	domain, _, _ := strings.Cut(queue, "/")
	return domain
}

// count keeps the indexes in step with a queue that has been added to Queues, or with -1 taken out.
func (s *State) count(name string, at model.Location, change int) {
	if change > 0 {
		s.index.queues.Set(name, at)
	} else {
		s.index.queues.Delete(name)
	}
	s.queuesIn[at.Partition] += change
	if model.IsReplyQueue(name) {
		return
	}
	domain := domainOf(name)
	if queues := s.index.QueuesOf(domain) + change; queues > 0 {
		s.index.queuesOf.Set(domain, queues)
	} else {
		s.index.queuesOf.Delete(domain)
	}
}

// CurrentView is the latest view. Its version is 0 until the cluster is founded.
func (s *State) CurrentView() *model.View { return s.View }

// Queue finds a queue by its whole name.
func (s *State) Queue(name string) (model.Queue, bool) {
	at, ok := s.Queues[name]
	return queueAt(s.View, name, at), ok
}

// change publishes a new view. The edit must replace any list that it changes.
func (s *State) change(edit func(*model.View)) {
	next := *s.View
	next.Version++
	edit(&next)
	s.View = &next
}
