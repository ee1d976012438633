// Package offline works on a data directory that no node is using: Restore fills an empty one from a backup,
// Recover makes the survivor of a lost majority a cluster of one, and Inspect checks one and changes nothing.
package offline

import (
	"errors"
	"fmt"
	"path/filepath"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/topology"
)

// openStopped opens a data directory that exists, and that no node is using.
func openStopped(fsys storage.FS, data string) (*storage.Dir, error) {
	if _, err := fsys.Size(filepath.Join(data, "FORMAT")); err != nil {
		return nil, fmt.Errorf("%s is not the data directory of a node: %w", data, err)
	}
	dir, err := storage.OpenDir(fsys, data)
	if errors.Is(err, storage.ErrLocked) {
		err = fmt.Errorf("%s is %w: stop the node first", data, storage.ErrLocked)
	}
	return dir, err
}

func readTopology(dir *storage.Dir, id model.CopyID) (log *storage.Log, state *topology.State, err error) {
	if log, err = dir.OpenLog(loop.LogName(model.TopologyPartition, id), storage.Options{}); err != nil {
		return nil, nil, err
	}
	state, _ = topology.Restore(nil)
	err = consensus.ReadAll(log, func(checkpoint []byte) (err error) {
		state, err = topology.Restore(checkpoint)
		return err
	}, func(_ uint64, entry []byte) error {
		_, err := state.Apply(entry)
		return err
	})
	return log, state, err
}

// survivor is a stopped copy of a partition, with all of its log applied.
type survivor struct {
	id    model.CopyID
	log   *storage.Log
	state *replica.State
}

// readPartition leaves the state nil if the node has no data of the partition.
func readPartition(dir *storage.Dir, partition model.PartitionID, id model.CopyID) (s survivor, err error) {
	s.id = id
	if id == 0 {
		return s, nil
	}
	if s.log, err = dir.OpenLog(loop.LogName(partition, id), storage.Options{}); err != nil {
		return s, err
	}
	err = consensus.ReadAll(s.log, func(checkpoint []byte) (err error) {
		s.state, err = replica.Restore(checkpoint)
		return err
	}, func(index uint64, entry []byte) error {
		_, err := s.state.Apply(index, entry)
		return err
	})
	if err == nil && s.state != nil {
		s.state.Finish()
	}
	return s, err
}
