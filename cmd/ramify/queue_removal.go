package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
)

func newQueuePurgeCommand() *cobra.Command {
	var flags adminFlags
	var app string
	cmd := &cobra.Command{
		Use:     "purge QUEUE",
		Short:   "Drop every unsettled message, held or not",
		Example: "  ramify queue purge jobs\n  ramify queue purge fanout/orders --app audit --yes",
		Args:    arguments("QUEUE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			queue, _, err := wire.ParseQueueName(args[0])
			what := queue
			// An empty --app is a slip, and must not purge every app.
			if err == nil && cmd.Flags().Changed("app") {
				what, err = "app "+app+" of "+queue, wire.CheckName("app", app)
			}
			if err != nil {
				return exitError{exitUsage, err}
			}
			if err := flags.confirm(cmd.Context(), "purge "+what); err != nil {
				return err
			}
			return flags.change(cmd.Context(), func(ctx context.Context, admin client.Admin) error {
				err := admin.PurgeQueue(ctx, client.Purge{Queue: queue, App: app})
				if err == nil {
					fmt.Fprintf(os.Stderr, "%s purged\n", what)
				}
				return err
			})
		},
	}
	flags.addFlags(cmd)
	cmd.Flags().StringVar(&app, "app", "", "purge this `APP` alone")
	return cmd
}

func newQueueRemoveCommand() *cobra.Command {
	var flags adminFlags
	cmd := &cobra.Command{
		Use:     "rm QUEUE",
		Short:   "Remove a queue with its messages and apps",
		Long:    "Remove a queue with its messages and apps. Its producers and consumers end with an error. Whoever then opens the name makes a new queue.",
		Example: "  ramify queue rm jobs --yes",
		Args:    arguments("QUEUE"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.remove(cmd.Context(), "queue", args[0], client.Admin.RemoveQueue)
		},
	}
	flags.addFlags(cmd)
	return cmd
}
