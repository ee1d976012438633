package main

import (
	"cmp"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
)

func newQueueCommand() *cobra.Command {
	return newGroupCommand("queue", "List, describe, purge, redrive and remove queues",
		newClusterView(client.Admin.Queues, drawQueues, &cobra.Command{
			Use:     "ls",
			Short:   "List the queues",
			Example: "  ramify queue ls\n  ramify queue ls --json",
		}),
		newQueueView(client.Admin.Queue, drawQueue, &cobra.Command{
			Use:   "info QUEUE",
			Short: "Describe a queue and its apps",
			Long: `Describe a queue. For each app, ready messages wait for a consumer, held ones are with one,
delayed ones wait after a release, and the lag is all of those. Dead letters wait for an operator,
and expired messages grew older than the domain's --ttl or the app's --max-lag.`,
			Example: "  ramify queue info jobs\n  ramify queue info fanout/orders --json",
		}),
		newQueuePurgeCommand(), newQueueRedriveCommand(), newQueueRemoveCommand())
}

func drawQueues(queues []client.QueueInfo) string {
	rows := table{{"QUEUE", "MODE", "PRIMARY", "KEPT", "SIZE", "LAG", "DEAD", "EXPIRED", "APPS", "CONSUMERS"}}
	for _, queue := range queues {
		if queue.Primary == "" {
			rows.add(queue.Name, string(queue.Mode), "none", "?", "?", "?", "?", "?", "?", "?")
			continue
		}
		lag, dead, expired := 0, 0, queue.Expired
		for _, app := range queue.Apps {
			lag = max(lag, app.Lag)
			dead += app.Dead
			expired += app.Expired
		}
		rows.add(queue.Name, string(queue.Mode), queue.Primary, commas(queue.Messages), sizeText(queue.Bytes),
			commas(lag), commas(dead), commas(expired), commas(len(queue.Apps)), commas(queue.Consumers))
	}
	return rows.String()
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
	facts.add("kept", counted(queue.Messages, "message")+", "+sizeText(queue.Bytes))
	if queue.OldestOffset < queue.NextOffset {
		facts.add("oldest kept", "offset "+strconv.FormatUint(queue.OldestOffset, 10)+", stored at "+queue.OldestTime.Format(time.RFC3339Nano))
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
