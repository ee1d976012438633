package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
)

func newAppCommand() *cobra.Command {
	return newGroupCommand("app", "Add, move and remove the apps that read a queue", newAppAddCommand(), newAppSeekCommand(), newAppRemoveCommand())
}

// onApp makes the RunE of a command whose first arguments are a queue and an app. It gives run the queue's whole name.
func onApp(run func(cmd *cobra.Command, queue, app string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if err := model.CheckName("app", args[1]); err != nil {
			return asUsage(err)
		}
		return onQueue(func(cmd *cobra.Command, queue string) error { return run(cmd, queue, args[1]) })(cmd, args)
	}
}

func newAppAddCommand() *cobra.Command {
	var flags adminFlags
	var options client.AppOptions
	cmd := flags.addTo(&cobra.Command{
		Use:   "add QUEUE APP",
		Short: "Register an app, so that messages are held for it before its first consumer comes",
		Long: `Register an app of a fan-out queue, and make the queue if it is new. It is safe to repeat: an app that
exists stays where it is, takes a new --max-lag, and refuses another --filter.
On a terminal it asks first if --max-lag, or the --from of a first app, would drop messages at once.

` + positionHelp,
		Example: `  ramify app add fanout/orders audit --filter 'total > 100'
  ramify app add fanout/orders dashboard --from now --max-lag 10m`,
		RunE: onApp(func(cmd *cobra.Command, queue, app string) error {
			find := func(ctx context.Context, found *losses) error { return findAddLosses(ctx, found, queue, app, options) }
			return flags.changeAfterLosses(cmd.Context(), "set up app "+app+" of "+queue, find, func(ctx context.Context, admin client.Admin) error {
				switch added, err := admin.AddApp(ctx, queue, app, options); {
				case err != nil:
					return err
				case added:
					fmt.Fprintf(os.Stderr, "app %s of %s added\n", app, queue)
				default:
					fmt.Fprintf(os.Stderr, "app %s of %s exists%s%s\n", app, queue, textIf(options.MaxLag != nil, ", and has that --max-lag"),
						textIf(cmd.Flags().Changed("from"), "; --from does not move it, as `ramify app seek` does"))
				}
				return nil
			})
		}),
	})
	cmd.Flags().StringVar(&options.Filter, "filter", "", "hold for the app only what matches this `EXPRESSION`")
	cmd.Flags().Var(position{&options.From}, "from", "start here")
	cmd.Flags().Var(settingFlag{settings.Setting{Field: "MaxLag", Kind: settings.Duration}, &options}, "max-lag", "expire the app's messages at this age; none undoes it")
	return cmd
}

func newAppSeekCommand() *cobra.Command {
	var flags adminFlags
	return flags.addTo(&cobra.Command{
		Use:   "seek QUEUE APP POSITION",
		Short: "Move an app back to replay messages, or forward to skip them",
		Long: `Move one app. All that is kept from the position on is delivered again, with all its attempts, and what is
unsettled before it is skipped. Its consumers go on, and no other app notices. A priority queue's app is "default".
On a terminal it asks first if it would skip any, and says how many.

` + positionHelp,
		Example: "  ramify app seek fanout/orders audit oldest\n  ramify app seek fanout/orders audit 1h\n  ramify app seek jobs default 1200",
		RunE: onApp(func(cmd *cobra.Command, queue, app string) error {
			typed := cmd.Flags().Arg(2)
			to, err := client.ParsePosition(typed)
			if err != nil {
				return asUsage(err)
			}
			find := func(ctx context.Context, found *losses) error { return findSeekLosses(ctx, found, queue, app, to) }
			return flags.changeAfterLosses(cmd.Context(), "move app "+app+" of "+queue+" to "+printable(typed), find, func(ctx context.Context, admin client.Admin) error {
				if err := admin.SeekApp(ctx, queue, app, to); err != nil {
					return err
				}
				// The seek is done, whether or not its effect can be shown.
				info, _ := admin.Queue(ctx, queue)
				effect := ""
				if moved, found := findApp(info, app); found {
					effect = ", and has " + counted(moved.Lag, "message") + " to settle"
				}
				fmt.Fprintf(os.Stderr, "app %s of %s moved to %s%s\n", app, queue, printable(typed), effect)
				return nil
			})
		}),
	})
}

func newAppRemoveCommand() *cobra.Command {
	var flags adminFlags
	return flags.addTo(&cobra.Command{
		Use:     "rm QUEUE APP",
		Short:   "Remove an app, with all that is held for it",
		Long:    "Remove an app of a fan-out queue, with its unsettled and scheduled messages and its dead letters. Its consumers end with an error.",
		Example: "  ramify app rm fanout/orders audit --yes",
		RunE: onApp(func(cmd *cobra.Command, queue, app string) error {
			return flags.destroy(cmd.Context(), "remove", "app "+app+" of "+queue, func(ctx context.Context, admin client.Admin) error {
				return admin.RemoveApp(ctx, queue, app)
			})
		}),
	})
}
