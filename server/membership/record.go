// Package membership makes a process a member of its cluster, and keeps it one. A node founds a cluster (founding.go) or joins one
// (join.go, and registrar.go for the side that answers), remembers who it is (record.go, settings.go), and has its damaged copies
// replaced (copies.go). A proxy joins anew at every start. Start with Record, and then Newcomer.Enrol.
package membership

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/storage"
)

const recordFile = "node"

// Record is who a node is. With it, a restart needs nothing but the data directory.
type Record struct {
	// ID is 0 until the node has founded or joined a cluster.
	ID model.NodeID `json:"id"`
	// Founding is that of the cluster in which the node has that ID.
	Founding model.Founding `json:"founding,omitempty"`
	// Key is the seed of the node's own key.
	Key       []byte   `json:"key"`
	Authority []byte   `json:"authority"`
	Settings  Settings `json:"config"`
	// Copies and Founders are what the first node founds the cluster with.
	Copies   int `json:"copies,omitempty"`
	Founders int `json:"founders,omitempty"`
	// Seeds is the nodes of the last view, for when this one has no copy of the topology to tell it.
	Seeds []model.Node `json:"seeds,omitempty"`
	// TopologySerial is that of its copy of the topology. TopologyDamaged says that a new one has been asked for.
	TopologySerial  uint32 `json:"topology_serial,omitempty"`
	TopologyDamaged bool   `json:"topology_damaged,omitempty"`
	// Contradicted has the copies that have been set aside.
	Contradicted []ContradictedCopy `json:"contradicted,omitempty"`
	// Restoring is set from the start of a restore to its end.
	Restoring bool `json:"restoring,omitempty"`
}

// ContradictedCopy has entries that its group has lost.
type ContradictedCopy struct {
	Partition model.PartitionID `json:"partition"`
	Copy      model.CopyID      `json:"copy"`
}

// TopologyCopy is the ID of the node's copy of the topology.
func (r *Record) TopologyCopy() model.CopyID { return model.NewCopyID(r.ID, r.TopologySerial) }

// IsJustRestored reports whether the node has a cluster and has never run, since every start records where it listens.
func (r *Record) IsJustRestored() bool { return r.ID != 0 && r.Settings.Listen == "" }

// level is that of the fields in use. A node of a lower one would drop them when it next wrote the record.
// Settings do not count: an earlier release cannot act on a flag that it lacks, and a flag must not bar the way back to that release.
func (r *Record) level() model.Level {
	if r.Founding != 0 || len(r.Contradicted) > 0 {
		return model.Level2
	}
	return 0
}

func (r *Record) publicKey() ed25519.PublicKey {
	return ed25519.NewKeyFromSeed(r.Key).Public().(ed25519.PublicKey)
}

// identity certifies the node's own key.
func (r *Record) identity(authority *auth.Authority, member auth.Member, now time.Time) (*auth.Identity, error) {
	certificate, err := authority.Certify(member, r.publicKey(), now)
	if err != nil {
		return nil, err
	}
	return auth.NewIdentity(authority.Trust(), ed25519.NewKeyFromSeed(r.Key), certificate)
}

// Assume makes a process the node of the record. A node holds the authority, so it certifies itself at each start.
// The lifetime is that of the certificates which it signs for proxies, or 0 for the usual one.
func (r *Record) Assume(proc *process.Process, lifetime time.Duration) error {
	authority, err := auth.UnmarshalAuthority(r.Authority)
	if err != nil {
		return err
	}
	proc.Authority = authority.WithLifetime(lifetime)
	proc.Self.ID, proc.Self.Name = r.ID, r.Settings.Name
	member := auth.Member{Role: auth.RoleNode, Name: r.Settings.Name, Node: uint32(r.ID), Founding: uint64(r.Founding)}
	proc.Identity, err = r.identity(proc.Authority, member, proc.Now())
	if err != nil {
		return err
	}
	proc.Identity.UseClock(proc.Now)
	return nil
}

// Store is a record and its file. It is safe to share.
type Store struct {
	dir *storage.Dir
	// writing is held during I/O, which Get never waits for.
	writing sync.Mutex
	written []byte
	current atomic.Pointer[Record]
}

// Open reads a directory's record, or makes one with a new key. It refuses a directory that is half restored.
func Open(dir *storage.Dir) (*Store, error) {
	store, err := OpenToRestore(dir)
	if err == nil && store.Get().Restoring {
		err = errors.New("a restore into this data directory did not finish: run it again")
	}
	return store, err
}

// OpenToRestore is Open for any directory.
func OpenToRestore(dir *storage.Dir) (*Store, error) {
	record := new(Record)
	data, err := dir.ReadFile(recordFile)
	if errors.Is(err, fs.ErrNotExist) {
		record.Key = make([]byte, ed25519.SeedSize)
		_, err = rand.Read(record.Key)
	} else if err == nil {
		err = json.Unmarshal(data, record)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the node's identity: %w", err)
	}
	store := &Store{dir: dir, written: data}
	store.current.Store(record)
	return store, nil
}

// Get returns a copy of the record, whose slices must not be changed.
func (s *Store) Get() Record { return *s.current.Load() }

// Update writes nothing unless the edit has changed something, so that a node can start on a full disk.
func (s *Store) Update(edit func(*Record)) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	record := s.Get()
	edit(&record)
	data, err := json.Marshal(&record)
	if err == nil && !bytes.Equal(data, s.written) {
		err = s.write(record.level(), data)
	}
	if err == nil {
		s.written = data
		s.current.Store(&record)
	}
	return err
}

func (s *Store) write(level model.Level, data []byte) error {
	if err := s.dir.RaiseFormat(level.Format()); err != nil {
		return err
	}
	return s.dir.WriteFile(recordFile, data)
}
