package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/auth"
)

func newInviteCommand() *cobra.Command {
	var flags adminFlags
	var expires positiveDuration
	cmd := &cobra.Command{
		Use:   "invite node|proxy|client|admin",
		Short: "Make a token",
		Long: `Print a token, which can be used any number of times. It holds the cluster's addresses, so it is
all that its holder needs. A node or a proxy joins with its token; a client puts and gets;
an admin may also manage the cluster.`,
		Example: `  ramify invite node > node.token
  export RAMIFY_TOKEN=$(ramify invite client --expires 24h)`,
		Args:      arguments("the role (node, proxy, client or admin)"),
		ValidArgs: []string{"node", "proxy", "client", "admin"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := auth.ParseRole(args[0]); err != nil {
				return exitError{exitUsage, err}
			}
			return flags.call(cmd.Context(), func(ctx context.Context, admin client.Admin) error {
				token, err := admin.Invite(ctx, client.Invitation{Role: args[0], Expires: time.Duration(expires)})
				if err == nil {
					_, err = fmt.Println(token)
				}
				return err
			})
		},
	}
	flags.addFlags(cmd)
	cmd.Flags().Var(&expires, "expires", "how long the token lasts (default for ever)")
	return cmd
}
