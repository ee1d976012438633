package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
)

func newBackupCommand() *cobra.Command {
	var flags adminFlags
	return flags.addTo(&cobra.Command{
		Use:   "backup FILE",
		Short: "Copy a running cluster to a file",
		Long: `Copy a running cluster: its domains, queues, messages, apps' positions, tokens and keys.

The file has every message that was confirmed before the backup began and is still kept when it ends.
It appears only when it is whole, and only its owner can read it: whoever has it can make an admin's token.
--timeout bounds each step, and not the whole.`,
		Example: "  ramify backup monday.backup\n  ramify restore monday.backup --data /var/lib/ramify",
		RunE: func(cmd *cobra.Command, args []string) error {
			path := args[0]
			if old, err := os.Stat(path); err == nil && !old.Mode().IsRegular() || path == "-" {
				return usageErrorf("%s is not a regular file: name one for the backup", path)
			} else if err == nil && old.Size() > 0 {
				if err := flags.confirm(cmd.Context(), "replace "+path); err != nil {
					return err
				}
			}
			size, err := writeWhole(path, func(file *os.File) error { return backUp(cmd.Context(), &flags.connection, file) })
			if err == nil {
				fmt.Fprintf(os.Stderr, "backed up to %s (%s)\n", printable(path), sizeText(size))
			}
			return err
		},
	})
}

func backUp(ctx context.Context, to *connection, file *os.File) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(to.timeout, cancel)
	defer stalled.Stop()
	c, err := to.dial(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	bar := newByteBar("backing up", 0)
	defer bar.Close()
	return c.Admin().Backup(ctx, file, client.BackupOptions{Progress: func(done, total int64) {
		stalled.Reset(to.timeout)
		bar.ChangeMax64(total + 1)
		_ = bar.Set64(done) // A bar that cannot be drawn is no reason to stop.
	}})
}
