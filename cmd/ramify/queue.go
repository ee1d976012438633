package main

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
)

func newQueueCommand() *cobra.Command {
	return newGroupCommand("queue", "List, describe, purge and remove queues; redrive and retry their messages",
		newQueueListCommand(),
		newQueueView(client.Admin.Queue, drawQueue, &cobra.Command{
			Use:   "info QUEUE",
			Short: "Describe a queue and its apps",
			Long: `Describe a queue. For each app, ready messages wait for a consumer, held ones are with one,
delayed ones wait after a release, and the lag is all of those. Scheduled messages are not due yet,
dead letters wait for an operator, and expired ones grew older than the domain's --ttl or --dead-ttl,
or the app's --max-lag.
A state queue keeps more than its entries: its recent deletes, and replaced messages until they are compacted.`,
			Example: "  ramify queue info jobs\n  ramify queue info fanout/orders --json",
		}),
		newQueuePurgeCommand(), newQueueRedriveCommand(), newQueueRetryCommand(), newQueueRemoveCommand())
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
	if queue.Scheduled > 0 {
		facts.add("scheduled", commas(queue.Scheduled))
	}
	if queue.Expired > 0 {
		facts.add("expired without an app", commas(queue.Expired))
	}
	facts.add("next offset", strconv.FormatUint(queue.NextOffset, 10))
	if len(queue.Apps) == 0 {
		facts.add("apps", "none yet: `ramify app add` or `ramify get --app` registers one")
		return facts.String()
	}
	apps := table{{"APP", "READY", "HELD", "DELAYED", "LAG", "CONSUMERS", "SCHEDULED", "DEAD", "EXPIRED", "MAX LAG", "FILTER"}}
	for _, app := range queue.Apps {
		apps.add(app.Name, commas(app.Ready), commas(app.Held), commas(app.Delayed), commas(app.Lag), commas(app.Consumers),
			commas(app.Scheduled), commas(app.Dead), commas(app.Expired), cmp.Or(textIf(app.MaxLag > 0, model.FormatDuration(app.MaxLag)), "none"), app.Filter)
	}
	return facts.String() + "\n" + apps.String()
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
