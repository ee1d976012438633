package main

import (
	"cmp"
	"context"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
)

func newConsumerCommand() *cobra.Command {
	return newGroupCommand("consumer", "List a queue's consumers, and kick one",
		newQueueView(client.Admin.Consumers, drawConsumers, &cobra.Command{
			Use:   "ls QUEUE",
			Short: "List a queue's consumers or subscribers, and what each holds",
			Long: `List a queue's consumers or subscribers, wherever they are in its tree. OLDEST OFFSET is the lowest that one holds.
The subscribers of one client that want the same share a line and an ID.`,
			Example: "  ramify consumer ls jobs\n  ramify consumer ls fanout/orders --json",
		}),
		newConsumerKickCommand())
}

func drawConsumers(consumers []client.ConsumerInfo) string {
	rows := table{{"ID", "CLIENT", "VIA", "APP", "PRIORITY", "HELD", "OLDEST OFFSET", "NOTES"}}
	for _, c := range consumers {
		oldest := "-"
		if c.Oldest != nil {
			oldest = strconv.FormatUint(*c.Oldest, 10)
		}
		rows.add(cmp.Or(c.ID, "-"), cmp.Or(c.Client, "(no answer)"), c.Via, cmp.Or(c.App, "-"), strconv.Itoa(c.Priority), commas(c.Held), oldest, consumerNotes(c))
	}
	return rows.String()
}

func consumerNotes(c client.ConsumerInfo) string {
	return joinNotes(
		textIf(c.Consumers == 0, "takes no more"),
		textIf(c.Consumers > 1, commas(c.Consumers)+" of them"),
		textIf(c.Active, "active"),
		textIf(c.Behind > 0, commas(c.Behind)+" behind"),
		textIf(c.Coherent, "coherent"),
		textIf(c.Full, "window full"),
		textIf(c.Dead, "dead letters"),
		textIf(c.Topic != "", "topic "+c.Topic),
		textIf(c.Filter != "", "filter "+c.Filter))
}

func newConsumerKickCommand() *cobra.Command {
	var flags adminFlags
	return flags.addTo(&cobra.Command{
		Use:   "kick ID",
		Short: "End a consumer, and give its messages to others at no cost in attempts",
		Long: `End a consumer, and give what it holds to others at no cost in attempts. The ID is from "ramify consumer ls" or "ramify why".
The consumer gets an error; nothing keeps its program from opening another.`,
		Example: "  ramify consumer kick 3-17-9f2c41d07ab6",
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.act(cmd.Context(), "consumer "+printable(args[0])+" kicked", func(ctx context.Context, admin client.Admin) error {
				return admin.Kick(ctx, args[0])
			})
		},
	})
}
