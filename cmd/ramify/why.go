package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
)

func newWhyCommand() *cobra.Command {
	return newQueueView(client.Admin.Why, drawWhy, &cobra.Command{
		Use:   "why QUEUE",
		Short: "Say why a queue's messages wait, who holds the oldest, and what to do",
		Long: `Say, for each app, why its messages wait, how old the oldest is, who holds it, and what to do.
It also says when the whole queue has stopped, or refuses puts. Any node that is up can answer.
For a stream or a state queue it names the subscriber that is furthest behind, and those that delay writers or did in the last minute.`,
		Example: "  ramify why jobs\n  ramify why fanout/orders --json",
	})
}

func drawWhy(why client.Why) string {
	var parts []string
	if len(why.Causes) > 0 {
		parts = append(parts, why.Queue+"\n"+drawCauses(why.Causes))
	}
	for _, app := range why.Apps {
		parts = append(parts, fmt.Sprintf("app %s: %s\n%s", app.Name, describeBacklog(app), drawCauses(app.Causes)))
	}
	if len(parts) == 0 {
		return "Nothing waits in " + why.Queue + ". \"ramify consumer ls " + why.Queue + "\" shows who is attached, and what each asks for.\n"
	}
	return strings.Join(parts, "\n")
}

func describeBacklog(app client.AppWhy) string {
	oldest := app.Oldest
	if oldest == nil && app.Scheduled > 0 {
		return "nothing is due yet"
	}
	if oldest == nil {
		return "nothing waits"
	}
	where := "nobody holds it"
	if holder := oldest.Holder; holder != nil && holder.ID != "" {
		where = fmt.Sprintf("%s holds it (consumer %s, via %s)", holder.Client, holder.ID, holder.Via)
	} else if holder != nil {
		where = "it is held behind " + holder.Via + ", which does not answer"
	}
	age := oldest.Age.Round(time.Second)
	if age == 0 {
		age = oldest.Age.Round(time.Millisecond)
	}
	return printable(fmt.Sprintf("%s unsettled. The oldest is offset %d, %v old, at attempt %d, and %s.", commas(app.Lag), oldest.Offset, age, oldest.Attempt, where))
}

func drawCauses(causes []client.Cause) string {
	var out strings.Builder
	for _, cause := range causes {
		name := strings.ReplaceAll(cause.Cause, "_", " ")
		if cause.Messages > 0 {
			name += " (" + counted(cause.Messages, "message") + ")"
		}
		fmt.Fprintf(&out, "  %s: %s\n    to do: %s\n", printable(name), printable(cause.Detail), printable(cause.Remedy))
	}
	return out.String()
}
