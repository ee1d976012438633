package server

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

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/storage"
)

const nodeRecordFile = "node"

// nodeRecord is who a node is. With it, a restart needs nothing but the data directory.
type nodeRecord struct {
	// ID is 0 until the node has founded or joined a cluster.
	ID model.NodeID `json:"id"`
	// Founding is that of the cluster in which the node has that ID.
	Founding model.Founding `json:"founding,omitempty"`
	// Key is the seed of the node's own key.
	Key       []byte `json:"key"`
	Authority []byte `json:"authority"`
	Config    Config `json:"config"`
	// Copies and Founders are what the first node founds the cluster with.
	Copies   int `json:"copies,omitempty"`
	Founders int `json:"founders,omitempty"`
	// Seeds is the nodes of the last view, for when this one has no copy of the topology to tell it.
	Seeds []model.Node `json:"seeds,omitempty"`
	// TopologySerial is that of its copy of the topology. TopologyDamaged says that a new one has been asked for.
	TopologySerial  uint32 `json:"topology_serial,omitempty"`
	TopologyDamaged bool   `json:"topology_damaged,omitempty"`
	// Contradicted has the copies that have been set aside.
	Contradicted []contradictedCopy `json:"contradicted,omitempty"`
	// Restoring is set from the start of a restore to its end.
	Restoring bool `json:"restoring,omitempty"`
}

// keptRecord is the record and its file. It is safe to share.
type keptRecord struct {
	dir *storage.Dir
	// writing is held during I/O, which a reader of current never waits for.
	writing sync.Mutex
	written []byte
	current atomic.Pointer[nodeRecord]
}

func openRecord(dir *storage.Dir) (*keptRecord, error) {
	kept, err := readRecord(dir)
	if err == nil && kept.snapshot().Restoring {
		err = errors.New("a restore into this data directory did not finish: run it again")
	}
	return kept, err
}

func readRecord(dir *storage.Dir) (*keptRecord, error) {
	kept, record := &keptRecord{dir: dir}, new(nodeRecord)
	data, err := dir.ReadFile(nodeRecordFile)
	if errors.Is(err, fs.ErrNotExist) {
		record.Key = make([]byte, ed25519.SeedSize)
		_, err = rand.Read(record.Key)
	} else if err == nil {
		err = json.Unmarshal(data, record)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the node's identity: %w", err)
	}
	kept.written = data
	kept.current.Store(record)
	return kept, nil
}

func (k *keptRecord) snapshot() nodeRecord { return *k.current.Load() }

// update writes nothing unless something has changed, so that a node can start on a full disk.
func (k *keptRecord) update(edit func(*nodeRecord)) error {
	k.writing.Lock()
	defer k.writing.Unlock()
	record := k.snapshot()
	edit(&record)
	data, err := json.Marshal(&record)
	if err == nil && !bytes.Equal(data, k.written) {
		err = k.write(record.level(), data)
	}
	if err == nil {
		k.written = data
		k.current.Store(&record)
	}
	return err
}

func (k *keptRecord) write(level model.Level, data []byte) error {
	if err := k.dir.RaiseFormat(level.Format()); err != nil {
		return err
	}
	return k.dir.WriteFile(nodeRecordFile, data)
}

// level is that of the fields in use. A node of a lower one would drop them when it next wrote the record.
func (r *nodeRecord) level() model.Level {
	if r.Founding != 0 || len(r.Contradicted) > 0 {
		return model.Level2
	}
	return 0
}

func (r *nodeRecord) topologyCopy() model.CopyID { return model.NewCopyID(r.ID, r.TopologySerial) }

func (r *nodeRecord) publicKey() ed25519.PublicKey {
	return ed25519.NewKeyFromSeed(r.Key).Public().(ed25519.PublicKey)
}

// agreeWith refuses flags that would make a node another than it is.
func (r *nodeRecord) agreeWith(config NodeConfig) error {
	if r.ID == 0 && config.Join == "" && len(config.JoinAt) > 0 {
		return invalid("%s has no node yet, so --server says where to join, and needs --join", config.Data)
	}
	if r.ID == 0 {
		return nil
	}
	if err := r.agreeWithName(config); err != nil {
		return err
	}
	if config.Copies != 0 && r.Copies != 0 && config.Copies != r.Copies {
		return model.Errorf(model.CodeConflict, "the cluster was founded with %d copies, which cannot be changed: leave --copies out", r.Copies)
	}
	if config.Join == "" {
		return nil
	}
	token, err := parseJoinToken(config.Join, auth.RoleNode)
	if err != nil {
		return err
	}
	authority, err := auth.UnmarshalAuthority(r.Authority)
	if err == nil && authority.Trust().Fingerprint() != token.Fingerprint {
		err = model.Errorf(model.CodeConflict, "%s belongs to a node of another cluster than the token: give an empty --data to join that one", config.Data)
	}
	return err
}
