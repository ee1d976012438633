package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/server/offline"
)

func newRestoreCommand() *cobra.Command {
	var data string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Make an empty data directory a cluster of one, from a backup",
		Long: `Make an empty data directory a cluster of one, from a backup. Start it with "ramify serve", and let new nodes join.

The whole file is checked before anything is written. The cluster's tokens stay valid, and look for it where
the old nodes were. Stop those first, and empty their directories before they join.

The node takes the --name that it is first started with, or else that of the node that the backup is from.
The admin.token of each other node is revoked.`,
		Example: "  ramify restore monday.backup --data /var/lib/ramify\n  ramify serve --data /var/lib/ramify --listen 10.0.0.1:7420",
		RunE: func(cmd *cobra.Command, args []string) error {
			restoration, err := restore(cmd.Context(), args[0], data)
			if err != nil {
				return err
			}
			fmt.Fprintln(os.Stderr, "Tokens that were revoked since the backup work again, and those made since it work but are not listed.\n"+
				"Check `ramify token ls`, and revoke them again; `ramify token revoke` also takes a token itself.")
			return show(restoration, asJSON, drawRestoration)
		},
	}
	cmd.Flags().StringVar(&data, "data", "", "the new data directory, a `DIR` that is empty or does not exist")
	acceptYes(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	requireFlags(cmd, "data")
	return cmd
}

func restore(ctx context.Context, path, data string) (offline.Restoration, error) {
	file, err := os.Open(path)
	if err != nil {
		return offline.Restoration{}, asUsage(err)
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return offline.Restoration{}, usageErrorf("a backup is read twice, so it must be a regular file: %w", err)
	}
	bar := newByteBar("checking and restoring", 2*size)
	defer bar.Close()
	restoration, err := offline.Restore(nil, data, watchedFile{ctx, io.NewSectionReader(file, 0, size), bar})
	if err != nil {
		return restoration, err
	}
	return restoration, ignoreDataInGit(data)
}

// watchedFile is a file whose reads advance a progress bar, and fail once its context has ended.
type watchedFile struct {
	ctx context.Context
	io.ReadSeeker
	progress io.Writer
}

func (f watchedFile) Read(into []byte) (int, error) {
	if err := f.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := f.ReadSeeker.Read(into)
	_, _ = f.progress.Write(into[:n]) // A bar that cannot be drawn is no reason to stop.
	return n, err
}

func drawRestoration(r offline.Restoration) string {
	return printableLines(fmt.Sprintf("Restored %s with %s, as node %s, unless its first start gives another --name.\n"+
		"Existing tokens look for a node at %s. Start it there: \"ramify serve --listen %s\" with the same --data.\n"+
		"To reach it anywhere else, give clients --server.\n",
		counted(r.Queues, "queue"), counted(r.Messages, "message"), r.Node, strings.Join(r.Addrs, ", "), r.Addrs[0]))
}
