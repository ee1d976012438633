package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/server/offline"
)

func newRecoverCommand() *cobra.Command {
	var flags adminFlags
	var data string
	cmd := &cobra.Command{
		Use:   "recover",
		Short: "Make the stopped survivor of a lost majority a cluster of one",
		Long: `Make a stopped node a cluster of one, and name the queues that may have lost messages.

It is the last resort, for when most of the nodes are gone for good. While any of them can still be
started, start it: that loses nothing. The former members are refused, and must be emptied
before they join again. Their admin.token files are revoked, and other tokens stay valid.`,
		Example: `  ramify recover --data /var/lib/ramify
  ramify serve --data /var/lib/ramify`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flags.confirm(cmd.Context(), "give up every other node of the cluster"); err != nil {
				return err
			}
			recovery, err := offline.Recover(nil, data)
			if err != nil {
				return err
			}
			fmt.Fprintln(os.Stderr, "Tokens that were revoked just before the loss may work again: check `ramify token ls`, and revoke them again.")
			return show(recovery, flags.json, drawRecovery)
		},
	}
	cmd.Flags().StringVar(&data, "data", "", "the survivor's data directory, `DIR`")
	cmd.Flags().BoolVarP(&flags.yes, "yes", "y", false, "do not ask first")
	cmd.Flags().BoolVar(&flags.json, "json", false, "print JSON")
	requireFlags(cmd, "data")
	return cmd
}

func drawRecovery(r offline.Recovery) string {
	text := fmt.Sprintf("Node %s is now a cluster of one. Start it, and let new nodes join.\n", r.Node)
	list := func(heading string, names []string) {
		if len(names) > 0 {
			text += "\n" + heading + "\n  " + strings.Join(names, "\n  ") + "\n"
		}
	}
	list("These nodes are no longer members, and their admin.token files are revoked:", r.Removed)
	list("These queues may have lost their last messages, and may repeat the last that were acked:", r.MayHaveLost)
	list("These queues had no copy here, and have lost all their messages and apps:", r.Emptied)
	return text
}
