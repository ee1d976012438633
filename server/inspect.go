package server

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/storage"
)

// Inspection is what a stopped node's data directory holds.
type Inspection struct {
	Node   string `json:"node"`
	Format int    `json:"format"`
	// Whole is false if any copy is damaged.
	Whole  bool              `json:"whole"`
	Copies []loop.CopyReport `json:"copies"`
}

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

// Inspect checks and lists a stopped node's data directory, and changes nothing in it.
func Inspect(fsys storage.FS, data string, progress func(partition model.PartitionID, done, total int64) error) (found Inspection, err error) {
	dir, err := openStopped(storage.Untouched(fsys), data)
	if err != nil {
		return found, err
	}
	defer func() { err = errors.Join(err, dir.Close()) }()
	kept, err := openRecord(dir)
	if err != nil {
		return found, err
	}
	record := kept.snapshot()
	found = Inspection{Node: record.Config.Name, Format: dir.Format()}
	found.Copies, err = loop.Inspect(dir, record.ID, progress)
	slices.SortStableFunc(found.Copies, func(a, b loop.CopyReport) int { return int(a.Partition) - int(b.Partition) })
	found.Whole = !slices.ContainsFunc(found.Copies, func(c loop.CopyReport) bool { return c.Damage != "" })
	return found, err
}
