package server

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/storage"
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
// until it has found that whole. FS is nil but in tests.
func Restore(fsys storage.FS, data string, file io.ReadSeeker) (r Restoration, err error) {
	backup, err := loop.ReadBackup(file)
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
	r = Restoration{Node: backup.Self.Name, Addrs: backup.Addrs}
	if r.Queues, r.Messages, err = backup.Restore(time.Now(), file, dir, authority.Trust()); err != nil {
		return r, fmt.Errorf("%w; run the restore again when that is mended", err)
	}
	return r, record.update(func(n *nodeRecord) {
		*n = nodeRecord{ID: backup.Self.ID, Founding: backup.Founding, Key: n.Key, Authority: backup.Authority, Config: Config{Name: backup.Self.Name}}
	})
}

// beginRestoring marks the directory, so that no node starts on half a restore, and clears what an earlier one left.
func beginRestoring(dir *storage.Dir, data string) (*keptRecord, error) {
	record, err := readRecord(dir)
	if err != nil {
		return nil, err
	}
	logs, err := dir.Logs()
	if before := record.snapshot(); err == nil && !before.Restoring && (before.ID != 0 || len(logs) > 0) {
		err = fmt.Errorf("%s has the data of a node: restore into an empty or new directory", data)
	}
	if err == nil {
		err = record.update(func(n *nodeRecord) { n.Restoring = true })
	}
	for i := 0; err == nil && i < len(logs); i++ {
		err = dir.RemoveLog(logs[i])
	}
	return record, err
}

// isJustRestored reports whether the node has a cluster and has never run, since every start records where it listens.
func (r *nodeRecord) isJustRestored() bool { return r.ID != 0 && r.Config.Listen == "" }

// Recover makes the stopped node of a data directory a cluster of one. FS is nil but in tests.
func Recover(fsys storage.FS, data string) (recovery loop.Recovery, err error) {
	if fsys == nil {
		fsys = storage.OwnedLike(data)
	}
	dir, err := openStopped(fsys, data)
	if err != nil {
		return recovery, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	kept, err := openRecord(dir)
	if err != nil {
		return recovery, err
	}
	record := kept.snapshot()
	if record.ID == 0 {
		return recovery, fmt.Errorf("the node of %s has never been in a cluster", data)
	}
	authority, err := auth.UnmarshalAuthority(record.Authority)
	if err != nil {
		return recovery, err
	}
	if recovery, err = loop.Recover(time.Now(), dir, record.topologyCopy(), authority.Trust()); err != nil {
		return recovery, err
	}
	return recovery, kept.update(func(r *nodeRecord) { r.Seeds, r.TopologyDamaged, r.Contradicted = nil, false, nil })
}
