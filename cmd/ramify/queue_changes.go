package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
)

func newQueuePurgeCommand() *cobra.Command {
	var flags adminFlags
	var purge client.PurgeOptions
	cmd := flags.addTo(&cobra.Command{
		Use:     "purge QUEUE",
		Short:   "Drop every unsettled message, held or not; or the dead letters",
		Example: "  ramify queue purge jobs\n  ramify queue purge fanout/orders --app audit --dead --yes",
		RunE: onQueue(func(cmd *cobra.Command, queue string) error {
			what := textIf(purge.Dead, "the dead letters of ") + textIf(purge.App != "", "app "+purge.App+" of ") + queue
			return flags.destroy(cmd.Context(), "purge", what, func(ctx context.Context, admin client.Admin) error { return admin.Purge(ctx, queue, purge) })
		}),
	})
	cmd.Flags().Var((*appName)(&purge.App), "app", "purge this `APP` alone")
	cmd.Flags().BoolVar(&purge.Dead, "dead", false, "drop the dead letters, and nothing else")
	return cmd
}

func newQueueRedriveCommand() *cobra.Command {
	var flags adminFlags
	var app string
	cmd := flags.addTo(&cobra.Command{
		Use:     "redrive QUEUE",
		Short:   "Deliver the dead letters again, with all their attempts",
		Example: "  ramify queue redrive jobs\n  ramify queue redrive fanout/orders --app audit",
		RunE: onQueue(func(cmd *cobra.Command, queue string) error {
			return flags.change(cmd.Context(), func(ctx context.Context, admin client.Admin) error {
				before, err := admin.Queue(ctx, queue)
				if err == nil {
					err = admin.Redrive(ctx, queue, app)
				}
				if err != nil {
					return err
				}
				dead := 0
				for _, a := range before.Apps {
					if app == "" || a.Name == app {
						dead += a.Dead
					}
				}
				fmt.Fprintf(os.Stderr, "%s of %s%s redriven\n", counted(dead, "dead letter"), textIf(app != "", "app "+app+" of "), queue)
				return nil
			})
		}),
	})
	cmd.Flags().Var((*appName)(&app), "app", "redrive for this `APP` alone")
	return cmd
}

func newQueueRemoveCommand() *cobra.Command {
	var flags adminFlags
	return flags.addTo(&cobra.Command{
		Use:     "rm QUEUE",
		Short:   "Remove a queue with its messages and apps",
		Long:    "Remove a queue with its messages and apps. Its producers and consumers end with an error. Whoever then opens the name makes a new queue.",
		Example: "  ramify queue rm jobs --yes",
		RunE: onQueue(func(cmd *cobra.Command, queue string) error {
			return flags.destroy(cmd.Context(), "remove", "queue "+queue, func(ctx context.Context, admin client.Admin) error { return admin.RemoveQueue(ctx, queue) })
		}),
	})
}
