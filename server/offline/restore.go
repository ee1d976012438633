package offline

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/backupfile"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/membership"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/topology"
)

// Restoration is what Restore did.
type Restoration struct {
	Node     string `json:"node"`
	Queues   int    `json:"queues"`
	Messages int64  `json:"messages"`
	// Addrs is where the nodes listened, and so where their tokens look.
	Addrs []string `json:"addrs"`
}

// Restore makes an empty data directory a cluster of one, from a backup that it reads twice: it writes nothing
// until it has found that whole. The file system is nil, except in tests.
func Restore(fsys storage.FS, data string, file io.ReadSeeker) (r Restoration, err error) {
	backup, err := ReadBackup(file)
	var authority *auth.Authority
	if err == nil {
		authority, err = auth.UnmarshalAuthority(backup.Authority)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		return r, err
	}
	if fsys == nil {
		fsys = storage.OwnedLike(data)
	}
	dir, err := storage.OpenDir(fsys, data)
	if err != nil {
		return r, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	record, err := beginRestoring(dir, data)
	if err != nil {
		return r, err
	}
	view := backup.topology.CurrentView()
	r = Restoration{Node: backup.Self.Name, Addrs: view.Addrs()}
	if r.Queues, r.Messages, err = backup.writeTo(time.Now(), file, dir, authority.Trust()); err != nil {
		return r, fmt.Errorf("%w; run the restore again when that is mended", err)
	}
	return r, record.Update(func(n *membership.Record) {
		*n = membership.Record{ID: backup.Self.ID, Founding: view.Founding, Key: n.Key, Authority: backup.Authority, Settings: membership.Settings{Name: backup.Self.Name}}
	})
}

// beginRestoring marks the directory, so that no node starts on half a restore, and clears what an earlier one left.
func beginRestoring(dir *storage.Dir, data string) (*membership.Store, error) {
	record, err := membership.OpenToRestore(dir)
	if err != nil {
		return nil, err
	}
	logs, err := dir.Logs()
	if before := record.Get(); err == nil && !before.Restoring && (before.ID != 0 || len(logs) > 0) {
		err = fmt.Errorf("%s has the data of a node: restore into an empty or new directory", data)
	}
	if err == nil {
		err = record.Update(func(n *membership.Record) { n.Restoring = true })
	}
	for i := 0; err == nil && i < len(logs); i++ {
		err = dir.RemoveLog(logs[i])
	}
	return record, err
}

// Backup is all of a backup but its messages.
type Backup struct {
	// Self is the node that a restored directory becomes.
	Self      model.Node
	Authority []byte
	topology  *topology.State
	// partitions is indexed by ID, and has nothing for the topology.
	partitions []*restoredPartition
}

type restoredPartition struct {
	state *replica.State
	// taken is the last entry that the state had. Any after it is a pack that has replaced some of those.
	taken uint64
	log   *storage.Log
	// copied ascends. term is the latest of those entries, and partial the one whose pieces are being gathered.
	copied  []uint64
	term    uint64
	partial storage.Entry
}

// ReadBackup checks a whole backup.
func ReadBackup(file io.Reader) (*Backup, error) {
	var states [][]byte
	err := backupfile.Read(file, func(r backupfile.Record) error {
		switch {
		case r.Kind == backupfile.State && int(r.Partition) == len(states):
			states = append(states, r.Data)
		case int(r.Partition) >= len(states):
			return fmt.Errorf("%w: partition %d is out of place", backupfile.ErrDamaged, r.Partition)
		case r.Kind == backupfile.State:
			states[r.Partition] = append(states[r.Partition], r.Data...)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	b, err := decodeBackup(states)
	if err != nil && !errors.Is(err, wire.ErrLaterVersion) {
		err = fmt.Errorf("%w: %w", backupfile.ErrDamaged, err)
	}
	return b, err
}

func decodeBackup(states [][]byte) (b *Backup, err error) {
	var top wire.BackupTopology
	if len(states) == 0 || json.Unmarshal(states[0], &top) != nil {
		return nil, errors.New("it has no topology")
	}
	b = &Backup{Authority: top.Authority, partitions: make([]*restoredPartition, len(states))}
	if b.topology, err = topology.Restore(top.State); err != nil {
		return nil, err
	}
	view := b.topology.CurrentView()
	self, member := view.Node(top.Node)
	b.Self = self
	if !member || len(view.Partitions) != len(states) {
		return nil, fmt.Errorf("it has %d of %d partitions, or its node is no member", len(states), len(view.Partitions))
	}
	for id := 1; id < len(states) && err == nil; id++ {
		p := new(restoredPartition)
		if p.state, err = replica.Restore(states[id]); err == nil {
			p.taken, _ = p.state.Extent()
		}
		b.partitions[id] = p
	}
	return b, err
}

// writeTo reads the backup again, and makes an empty directory a cluster of one. It counts the queues and the messages
// that they keep. Closing dir closes the logs that it opens.
func (b *Backup) writeTo(now time.Time, file io.Reader, dir *storage.Dir, namer topology.TokenNamer) (queues int, messages int64, err error) {
	b.topology.RevokeAdminTokensBut(namer, b.Self.ID)
	// The node that the backup is of may come back, and must then be a former member like the others.
	b.Self.ID = b.topology.UnusedNode(now)
	id := topology.CopyOn(b.Self.ID)
	err = dir.RaiseFormat(b.level().Format())
	for partition := 1; partition < len(b.partitions) && err == nil; partition++ {
		b.partitions[partition].log, err = dir.OpenLog(loop.LogName(model.PartitionID(partition), id), storage.Options{})
	}
	if err == nil {
		err = backupfile.Read(file, func(r backupfile.Record) error { return b.adopt(dir, r) })
	}
	if err != nil {
		return 0, 0, err
	}
	var known []model.Queue
	kept := map[model.PartitionID]model.CopyID{model.TopologyPartition: id}
	for i, p := range b.partitions[1:] {
		kept[model.PartitionID(i+1)] = id
		if err := p.install(now, id); err != nil {
			return 0, 0, err
		}
		for _, q := range p.state.Queues() {
			known = append(known, q.Queue)
			messages += q.KeptMessages()
		}
	}
	b.topology.Recover(now, b.Self, kept, known, func(queue model.QueueID) bool {
		return slices.ContainsFunc(b.partitions[1:], func(p *restoredPartition) bool { return p.state.Deleted(queue) })
	})
	log, err := dir.OpenLog(loop.LogName(model.TopologyPartition, id), storage.Options{})
	if err == nil {
		err = consensus.StandAlone(log, id, b.topology.Checkpoint())
	}
	return len(b.topology.Queues), messages, err
}

// NameRestored gives a restored node its name, before the loop of its topology first runs.
func NameRestored(dir *storage.Dir, topologyCopy model.CopyID, name string) error {
	log, state, err := readTopology(dir, topologyCopy)
	if err != nil {
		return err
	}
	if nodes := state.CurrentView().Nodes; len(nodes) == 1 && nodes[0].Name != name {
		state.RenameOnlyNode(name)
		err = consensus.StandAlone(log, topologyCopy, state.Checkpoint())
	}
	return errors.Join(err, log.Close())
}

// level is the highest of the states. The file's own format may be lower, if a program of the first release has written it.
func (b *Backup) level() model.Level {
	level := b.topology.CurrentView().Level
	for _, p := range b.partitions[1:] {
		level = max(level, p.state.Level())
	}
	return level
}

func (b *Backup) adopt(dir *storage.Dir, r backupfile.Record) error {
	if r.Kind != backupfile.Entries {
		return nil
	}
	pieces, err := wire.DecodeEntryPieces(r.Data)
	if err != nil || r.Partition == model.TopologyPartition || int(r.Partition) >= len(b.partitions) {
		return fmt.Errorf("%w: the entries of partition %d cannot be read", backupfile.ErrDamaged, r.Partition)
	}
	p := b.partitions[r.Partition]
	var whole []storage.Entry
	for _, piece := range pieces {
		if piece.Skip == 0 {
			p.partial = storage.Entry{Index: piece.Index, Term: piece.Term}
		}
		if piece.Index != p.partial.Index || piece.Skip != len(p.partial.Data) || len(p.copied) > 0 && piece.Index <= p.copied[len(p.copied)-1] {
			return fmt.Errorf("%w: entry %d of partition %d is out of place", backupfile.ErrDamaged, piece.Index, r.Partition)
		}
		p.partial.Data = append(p.partial.Data, piece.Bytes...)
		if len(p.partial.Data) == piece.Size {
			whole = append(whole, p.partial)
			p.copied = append(p.copied, piece.Index)
			p.term = max(p.term, piece.Term)
		}
	}
	if len(whole) == 0 {
		return nil
	}
	for _, entry := range whole {
		if entry.Index > p.taken {
			p.state.AdoptPack(entry.Index, entry.Data)
		}
	}
	if err := dir.RaiseFormat(p.state.Level().Format()); err != nil {
		return err
	}
	return p.log.Adopt(whole)
}

func (p *restoredPartition) install(now time.Time, id model.CopyID) error {
	last := p.taken
	if len(p.copied) > 0 {
		last = max(last, p.copied[len(p.copied)-1])
	}
	err := p.state.KeepOnly(func(index uint64) bool {
		_, found := slices.BinarySearch(p.copied, index)
		return found
	})
	if err != nil {
		return fmt.Errorf("%w: %w", backupfile.ErrDamaged, err)
	}
	p.state.NextGeneration(now)
	return consensus.StandAloneAfter(p.log, id, p.state.Checkpoint(), last, p.term)
}
