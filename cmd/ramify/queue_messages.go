package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
)

const selectionHelp = `--offset, --id and --filter name single messages, and a message must fit all that are given.
"ramify peek --json" shows their offsets and IDs.`

// selectionFlags is the flags of a command that can act on single messages.
type selectionFlags struct {
	adminFlags
	client.Selection
}

// addTo gives these flags to a command that does something, such as "purge", and returns it.
func (s *selectionFlags) addTo(cmd *cobra.Command, verb string) *cobra.Command {
	flags := cmd.Flags()
	flags.Var((*appName)(&s.App), "app", verb+" for this `APP` alone")
	flags.Func("offset", verb+" only the messages at these offsets `N,...`", s.addOffsets)
	flags.Var((*criterion)(&s.ID), "id", verb+" only the messages with this `ID`")
	flags.Var((*criterion)(&s.Filter), "filter", verb+" only what matches this `EXPRESSION`")
	return s.adminFlags.addTo(cmd)
}

// criterion is the value of --id or --filter. It may not be empty, as from a shell's unset variable, which would otherwise mean every message.
type criterion string

var errEmptySelection = errors.New("it is empty; to act on all messages, leave the flag out")

func (c *criterion) String() string { return string(*c) }
func (*criterion) Type() string     { return "string" }

func (c *criterion) Set(text string) error {
	switch {
	case strings.TrimSpace(text) == "":
		return errEmptySelection
	case *c != "":
		return errors.New("give it only once")
	}
	*c = criterion(text)
	return nil
}

func (s *selectionFlags) addOffsets(text string) error {
	items := splitList(text)
	if len(items) == 0 {
		return errEmptySelection
	}
	for _, item := range items {
		offset, err := strconv.ParseUint(item, 10, 64)
		if err != nil {
			return errors.New("give whole numbers with commas between them, such as 7,12")
		}
		s.Offsets = append(s.Offsets, offset)
	}
	return nil
}

func (s *selectionFlags) selectsSome() bool {
	return len(s.Offsets) > 0 || s.ID != "" || s.Filter != ""
}

// of names the queue, or its one app, that the command is about.
func (s *selectionFlags) of(queue string) string {
	return textIf(s.App != "", "app "+s.App+" of ") + queue
}

type selectedChange func(client.Admin, context.Context, string, client.Selection) (int, error)

// changeSelected makes a change, and says to how many things, such as dead letters, it has been done, as in "redriven".
// If that is none, it adds a hint.
func (s *selectionFlags) changeSelected(ctx context.Context, queue string, change selectedChange, thing, done, hint string) error {
	return s.change(ctx, func(ctx context.Context, admin client.Admin) error {
		count, err := change(admin, ctx, queue, s.Selection)
		if err == nil || count > 0 {
			fmt.Fprintf(os.Stderr, "%s of %s %s%s\n", counted(count, thing), s.of(queue), done, textIf(count == 0 && hint != "", "; "+hint))
		}
		return err
	})
}

func newQueuePurgeCommand() *cobra.Command {
	var flags selectionFlags
	var dead, scheduled bool
	cmd := flags.addTo(&cobra.Command{
		Use:   "purge QUEUE",
		Short: "Drop messages that are unsettled, held or not, or scheduled; or dead letters",
		Long: `Drop every message that is unsettled, held or not, or scheduled; or the dead letters.
A stream or a state queue loses all that it keeps, and its subscribers get a gap.

` + selectionHelp,
		Example: "  ramify queue purge jobs\n  ramify queue purge jobs --offset 7,12\n  ramify queue purge fanout/orders --app audit --dead --filter 'total < 1' --yes",
		RunE: onQueue(func(cmd *cobra.Command, queue string) error {
			if dead && scheduled {
				return usageErrorf("give --dead or --scheduled, not both")
			}
			flags.All = !flags.selectsSome()
			if flags.All && !scheduled {
				return flags.destroy(cmd.Context(), "purge", textIf(dead, "the dead letters of ")+flags.of(queue), func(ctx context.Context, admin client.Admin) error {
					return admin.Purge(ctx, queue, client.PurgeOptions{App: flags.App, Dead: dead})
				})
			}
			change, thing, hint := client.Admin.PurgeSelected, "message", "for dead letters, add --dead"
			switch {
			case dead:
				change, thing, hint = client.Admin.PurgeSelectedDead, "dead letter", ""
			case scheduled:
				change, thing, hint = client.Admin.PurgeSelectedScheduled, "scheduled message", "one that has come due is no longer scheduled"
			}
			which := "those "
			if flags.All {
				which = "all the "
			}
			if err := flags.confirm(cmd.Context(), "purge "+which+thing+"s of "+flags.of(queue)); err != nil {
				return err
			}
			return flags.changeSelected(cmd.Context(), queue, change, thing, "purged", hint)
		}),
	}, "purge")
	cmd.Flags().BoolVar(&dead, "dead", false, "drop dead letters, and nothing else")
	cmd.Flags().BoolVar(&scheduled, "scheduled", false, "drop messages that are not due yet, and nothing else")
	return cmd
}

func newQueueRedriveCommand() *cobra.Command {
	var flags selectionFlags
	return flags.addTo(&cobra.Command{
		Use:     "redrive QUEUE",
		Short:   "Deliver dead letters again, with all their attempts",
		Long:    "Deliver the dead letters again, with all their attempts. Their age starts again.\n\n" + selectionHelp,
		Example: "  ramify queue redrive jobs\n  ramify queue redrive jobs --id order-7\n  ramify queue redrive fanout/orders --app audit",
		RunE: onQueue(func(cmd *cobra.Command, queue string) error {
			change := client.Admin.RedriveSelected
			if !flags.selectsSome() {
				change = redriveAll
			}
			return flags.changeSelected(cmd.Context(), queue, change, "dead letter", "redriven", "")
		}),
	}, "redrive")
}

// redriveAll is one change, however many dead letters there are. It counts those that there were just before.
func redriveAll(admin client.Admin, ctx context.Context, queue string, selection client.Selection) (dead int, err error) { //nolint:revive // It stands beside methods of Admin.
	before, err := admin.Queue(ctx, queue)
	if err == nil {
		err = admin.Redrive(ctx, queue, selection.App)
	}
	if err != nil {
		return 0, err
	}
	return sumOverApps(before, selection.App, func(app client.AppInfo) int { return app.Dead }), nil
}

// sumOverApps sums a count over a queue's apps, or over the one that is named.
func sumOverApps(queue client.QueueInfo, only string, count func(client.AppInfo) int) (sum int) {
	for _, app := range queue.Apps {
		if only == "" || app.Name == only {
			sum += count(app)
		}
	}
	return sum
}

func newQueueRetryCommand() *cobra.Command {
	var flags selectionFlags
	return flags.addTo(&cobra.Command{
		Use:   "retry QUEUE",
		Short: "Make delayed or scheduled messages due now",
		Long: `Make messages due now that wait after a release, or that were put with --delay or --at. It costs no attempt.
If no message is named it takes all, and asks first if the queue has scheduled ones. So does --filter, on a terminal.

` + selectionHelp,
		Example: "  ramify queue retry jobs --offset 7\n  ramify queue retry fanout/orders --app mail --filter 'region == \"eu\"'",
		RunE: onQueue(func(cmd *cobra.Command, queue string) error {
			flags.All = !flags.selectsSome()
			if isBroad := flags.All || flags.Filter != "" && isTerminal(os.Stdin); isBroad && !flags.yes {
				if err := flags.confirmScheduled(cmd.Context(), queue); err != nil {
					return err
				}
			}
			return flags.changeSelected(cmd.Context(), queue, client.Admin.Retry, "message", "made due now", "it is for delayed and scheduled messages, and \"queue redrive\" for dead letters")
		}),
	}, "retry")
}

// confirmScheduled asks before a queue's scheduled messages are made due, if it has any.
func (s *selectionFlags) confirmScheduled(ctx context.Context, queue string) error {
	info, err := fetch(ctx, &s.adminFlags, func(admin client.Admin, ctx context.Context) (client.QueueInfo, error) {
		return admin.Queue(ctx, queue)
	})
	scheduled := info.Scheduled
	if s.App != "" {
		scheduled = sumOverApps(info, s.App, func(app client.AppInfo) int { return app.Scheduled })
	}
	if err != nil || scheduled == 0 {
		return err
	}
	return s.confirm(ctx, fmt.Sprintf("make %s%s of %s due now", textIf(!s.All, "up to "), counted(scheduled, "scheduled message"), s.of(queue)))
}
