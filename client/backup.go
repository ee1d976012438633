package client

import (
	"context"
	"fmt"
	"io"

	"github.com/ramify-mq/ramify/internal/backupfile"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// maxStateRestarts bounds how often one group's state is begun again, because its primary changed while it was read.
const maxStateRestarts = 8

// BackupOptions tunes a Backup. The zero value is right for most.
type BackupOptions struct {
	_ extensible

	// Progress, if set, is told after each step about how many bytes of messages are done, and of how many.
	Progress func(done, total int64)
}

// Backup copies the running cluster, for "ramify restore": its domains, queues, apps' positions, tokens, and the keys
// that sign tokens, so whoever has the copy can make any token. It has every message that was confirmed before the call
// and is still kept at its end. A state queue is copied as it was at one moment. The backup goes on through failovers,
// except that of a partition which has a state queue and is not yet copied in full. It needs a connection to a node, not a proxy.
// After an error, what was written is no backup, and a restore would refuse it.
func (a Admin) Backup(ctx context.Context, to io.Writer, options BackupOptions) error {
	b := backup{client: a.client, to: to, progress: options.Progress}
	topology, err := b.copyState(ctx, model.TopologyPartition)
	if err != nil {
		return err
	}
	var queries []wire.EntriesQuery
	for id := model.PartitionID(1); int(id) < topology.Partitions; id++ {
		state, err := b.copyState(ctx, id)
		if err != nil {
			return err
		}
		queries = append(queries, wire.EntriesQuery{Partition: id, Through: state.LastEntry, Pin: state.Pin})
		b.total += state.EntryBytes
	}
	for _, query := range queries {
		if err := b.copyEntries(ctx, query); err != nil {
			return err
		}
	}
	return b.file.Close()
}

// backup is one run of Admin.Backup.
type backup struct {
	client *Client
	to     io.Writer
	// file is begun when the topology's state has told the level.
	file        *backupfile.Writer
	progress    func(done, total int64)
	done, total int64
	// era and level are those of the topology's state.
	era   int64
	level model.Level
}

// errOtherEra ends a backup whose cluster has begun another history, in which the same entries may mean something else.
var errOtherEra = leaf.Refusal(model.CodeConflict, "the cluster was recovered or restored during the backup: start it again")

// errLevelRose ends a backup that could otherwise hold records too new for the format that its first line names.
var errLevelRose = leaf.Refusal(model.CodeConflict, "the cluster finished an upgrade during the backup: start it again")

// admit refuses a page that does not fit the topology's state.
func (b *backup) admit(era int64, level model.Level) error {
	switch {
	case era != b.era:
		return errOtherEra
	case level.Format() > b.level.Format():
		return errLevelRose
	}
	return nil
}

func (b *backup) step(bytes int) {
	b.done += int64(bytes)
	if b.progress != nil {
		b.progress(min(b.done, b.total), b.total)
	}
}

// copyState writes nothing until it has all the pages of one copy of the state.
func (b *backup) copyState(ctx context.Context, id model.PartitionID) (page wire.StatePage, err error) {
	var pages [][]byte
	query := wire.StateQuery{Partition: id}
	for restarts := 0; query.ID == 0 || query.Skip < page.Size; {
		page, err = call[wire.StatePage](ctx, b.client, wire.MethodBackupState, query)
		if err != nil {
			return page, err
		}
		if page.ID != query.ID {
			pages = nil
			query = wire.StateQuery{Partition: id, ID: page.ID}
			restarts++
			if restarts > maxStateRestarts {
				return page, leaf.Unreachable(nil, "the primary of partition %d keeps changing, or too many backups run at once", id)
			}
		}
		pages = append(pages, page.Data)
		query.Skip += len(page.Data)
		b.step(0)
	}
	if id == model.TopologyPartition {
		b.era, b.level = page.Era, page.Level
		b.file = backupfile.NewWriter(b.to, page.Level)
	} else if err := b.admit(page.Era, page.Level); err != nil {
		return page, err
	}
	for _, data := range pages {
		if err := b.file.Write(backupfile.Record{Kind: backupfile.State, Partition: id, Data: data}); err != nil {
			return page, fmt.Errorf("writing the backup: %w", err)
		}
	}
	return page, nil
}

func (b *backup) copyEntries(ctx context.Context, query wire.EntriesQuery) error {
	for query.After < query.Through {
		page, err := call[wire.EntriesPage](ctx, b.client, wire.MethodBackupEntries, query)
		if err != nil {
			return err
		}
		if err := b.admit(page.Era, page.Level); err != nil {
			return err
		}
		if err := b.file.Write(backupfile.Record{Kind: backupfile.Entries, Partition: query.Partition, Data: page.Pieces}); err != nil {
			return fmt.Errorf("writing the backup: %w", err)
		}
		query = page.Next
		b.step(len(page.Pieces))
	}
	return nil
}
