package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
)

var queueOrders = []string{client.SortByName, client.SortByBacklog, client.SortByDead, client.SortBySize, client.SortByRate, client.SortByAge}

func newQueueListCommand() *cobra.Command {
	var flags adminFlags
	var search client.QueueSearch
	cmd := flags.addToView(&cobra.Command{
		Use:   "ls",
		Short: "List the queues",
		Long: `List the queues. The backlog is the messages that some app has yet to settle, and the age is that of the
oldest of them. The backlog and the dead letters count a message once, however many apps have it.
The rate is the messages that were put in a second, over about the last 10 seconds.
Scheduled messages are not yet due, and are not in the backlog.`,
		Example: "  ramify queue ls\n  ramify queue ls --sort backlog | head\n  ramify queue ls --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if !slices.Contains(queueOrders, search.Sort) {
				return usageErrorf("--sort is one of %s, not %.40q", strings.Join(queueOrders, ", "), search.Sort)
			}
			list := func(admin client.Admin, ctx context.Context) ([]client.QueueInfo, error) {
				return sortedQueues(ctx, admin, search)
			}
			return showView(cmd.Context(), &flags, list, drawQueues)
		},
	})
	cmd.Flags().StringVar(&search.Sort, "sort", client.SortByName, "the `ORDER`: name, or the largest backlog, dead, size, rate or age first")
	return cmd
}

// sortedQueues sorts the whole list here. Pages of a sorted search would miss or repeat the queues that change places between them.
func sortedQueues(ctx context.Context, admin client.Admin, search client.QueueSearch) ([]client.QueueInfo, error) {
	if search.Sort != client.SortByName {
		// This is refused if some primary is too old to measure its queues, which would then be listed in the wrong place.
		if _, err := admin.SearchQueues(ctx, client.QueueSearch{Sort: search.Sort, Limit: 1}); err != nil {
			return nil, err
		}
	}
	queues, err := admin.Queues(ctx)
	slices.SortFunc(queues, search.Compare)
	return queues, err
}

func drawQueues(queues []client.QueueInfo) string {
	rows := table{{"QUEUE", "MODE", "PRIMARY", "KEPT", "SIZE", "BACKLOG", "AGE", "RATE", "SCHEDULED", "DEAD", "EXPIRED", "APPS", "CONSUMERS"}}
	for _, queue := range queues {
		if queue.Primary == "" {
			rows.add(queue.Name, string(queue.Mode), "none", "?", "?", "?", "?", "?", "?", "?", "?", "?", "?")
			continue
		}
		expired := queue.Expired
		for _, app := range queue.Apps {
			expired += app.Expired
		}
		kept := queue.Messages
		if queue.Mode == client.State {
			kept = queue.Entries
		}
		age := "-"
		if queue.Unsettled > 0 {
			age = queue.Age.Truncate(time.Second).String()
		}
		rows.add(queue.Name, string(queue.Mode), queue.Primary, commas(kept), sizeText(queue.Bytes), commas(queue.Unsettled), age,
			humanize.CommafWithDigits(queue.PutRate, 1)+"/s", commas(queue.Scheduled), commas(queue.Dead),
			commas(expired), commas(len(queue.Apps)), commas(queue.Consumers))
	}
	return rows.String()
}
