package server

import (
	"crypto/ed25519"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"github.com/ramify-mq/ramify/internal/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/storage"
)

const nodeRecordFile = "node"

// nodeRecord is who a node is. With it, a restart needs nothing but the data directory.
type nodeRecord struct {
	// ID is 0 until the node has founded or joined a cluster.
	ID wire.NodeID `json:"id"`
	// Key is the seed of the node's own key.
	Key       []byte `json:"key"`
	Authority []byte `json:"authority"`
	Config    Config `json:"config"`
	// Copies is what the founder founds the cluster with.
	Copies int `json:"copies,omitempty"`
	// Seeds is the nodes that a newcomer knew of, for as long as it has no copy of the topology.
	Seeds []wire.Node `json:"seeds,omitempty"`
}

func readNodeRecord(dir *storage.Dir) (*nodeRecord, error) {
	record := new(nodeRecord)
	data, err := dir.ReadFile(nodeRecordFile)
	if errors.Is(err, fs.ErrNotExist) {
		record.Key = make([]byte, ed25519.SeedSize)
		rand.Read(record.Key)
		return record, nil
	}
	if err == nil {
		err = json.Unmarshal(data, record)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the node's identity: %w", err)
	}
	return record, nil
}

func (r *nodeRecord) write(dir *storage.Dir) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return dir.WriteFile(nodeRecordFile, data)
}

func (r *nodeRecord) publicKey() ed25519.PublicKey {
	return ed25519.NewKeyFromSeed(r.Key).Public().(ed25519.PublicKey)
}

// agreeWith refuses flags that would make a node another than it is.
func (r *nodeRecord) agreeWith(config NodeConfig) error {
	if r.ID == 0 {
		return nil
	}
	if config.Name != "" && config.Name != r.Config.Name {
		return wire.Errorf(wire.CodeConflict, "%s belongs to node %s, and a node keeps its name: leave --name out, or give another --data",
			config.Data, r.Config.Name)
	}
	if config.Copies != 0 && r.Copies != 0 && config.Copies != r.Copies {
		return wire.Errorf(wire.CodeConflict, "the cluster was founded with %d copies, which cannot be changed: leave --copies out", r.Copies)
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
		err = wire.Errorf(wire.CodeConflict, "%s belongs to a node of another cluster than the token: give an empty --data to join that one", config.Data)
	}
	return err
}
