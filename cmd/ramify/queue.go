package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
)

func newQueueCommand() *cobra.Command {
	return newGroupCommand("queue", "List, describe, purge, redrive and remove queues",
		newQueueListCommand(),
		newQueueView(client.Admin.Queue, drawQueue, &cobra.Command{
			Use:   "info QUEUE",
			Short: "Describe a queue and its apps",
			Long: `Describe a queue. For each app, ready messages wait for a consumer, held ones are with one,
delayed ones wait after a release, and the lag is all of those. Dead letters wait for an operator,
and expired messages grew older than the domain's --ttl or the app's --max-lag.
A state queue keeps more than its entries: its recent deletes, and replaced messages until they are compacted.`,
			Example: "  ramify queue info jobs\n  ramify queue info fanout/orders --json",
		}),
		newQueuePurgeCommand(), newQueueRedriveCommand(), newQueueRemoveCommand())
}

func drawQueue(queue client.QueueInfo) string {
	facts := table{
		{"queue", queue.Name},
		{"mode", string(queue.Mode)},
		{"partition", strconv.Itoa(queue.Partition)},
		{"primary", cmp.Or(queue.Primary, "none")},
	}
	if queue.Mode == client.Broadcast {
		facts.add("subscribers", commas(queue.Consumers))
		return facts.String()
	}
	if queue.Mode == client.State {
		facts.add("entries", commas(queue.Entries)+", "+sizeText(queue.BacklogBytes))
		facts.add("expired", commas(queue.Expired))
	}
	facts.add("kept", counted(queue.Messages, "message")+", "+sizeText(queue.Bytes))
	if queue.OldestOffset < queue.NextOffset {
		facts.add("oldest kept", "offset "+strconv.FormatUint(queue.OldestOffset, 10)+", stored at "+queue.OldestTime.Format(time.RFC3339Nano))
	}
	if model.Mode(queue.Mode).Followed() {
		facts.add("next offset", strconv.FormatUint(queue.NextOffset, 10))
		facts.add("subscribers", commas(queue.Consumers))
		return facts.String()
	}
	facts.add("unsettled or dead", sizeText(queue.BacklogBytes))
	if queue.Expired > 0 {
		facts.add("expired without an app", commas(queue.Expired))
	}
	facts.add("next offset", strconv.FormatUint(queue.NextOffset, 10))
	if len(queue.Apps) == 0 {
		facts.add("apps", "none yet: `ramify app add` or `ramify get --app` registers one")
		return facts.String()
	}
	apps := table{{"APP", "READY", "HELD", "DELAYED", "LAG", "CONSUMERS", "DEAD", "EXPIRED", "MAX LAG", "FILTER"}}
	for _, app := range queue.Apps {
		apps.add(app.Name, commas(app.Ready), commas(app.Held), commas(app.Delayed), commas(app.Lag), commas(app.Consumers),
			commas(app.Dead), commas(app.Expired), cmp.Or(textIf(app.MaxLag > 0, model.FormatDuration(app.MaxLag)), "none"), app.Filter)
	}
	return facts.String() + "\n" + apps.String()
}

func newQueuePurgeCommand() *cobra.Command {
	var flags adminFlags
	var purge client.PurgeOptions
	cmd := flags.addTo(&cobra.Command{
		Use:   "purge QUEUE",
		Short: "Drop every unsettled message, held or not; or the dead letters",
		Long: `Drop every unsettled message, held or not; or the dead letters.
A stream or a state queue loses all that it keeps, and its subscribers get a gap.`,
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
		Long:    "Remove a queue with its messages and apps. Its producers, consumers and subscribers end with an error. Whoever then opens the name makes a new queue.",
		Example: "  ramify queue rm jobs --yes",
		RunE: onQueue(func(cmd *cobra.Command, queue string) error {
			return flags.destroy(cmd.Context(), "remove", "queue "+queue, func(ctx context.Context, admin client.Admin) error { return admin.RemoveQueue(ctx, queue) })
		}),
	})
}
