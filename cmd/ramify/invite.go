package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

func newInviteCommand() *cobra.Command {
	var flags adminFlags
	var invitation client.Invitation
	cmd := flags.addTo(&cobra.Command{
		Use:   "invite node|proxy|client|admin",
		Short: "Make a token",
		Long: `Print a token, which can be used any number of times. It holds the cluster's addresses, so it is
all that its holder needs. A node or a proxy joins with its token; a client puts and gets;
an admin may also manage the cluster.

--put and --get confine a client to some grants. With one of them alone, it may do nothing of the other kind.
A grant is DOMAIN, DOMAIN/QUEUE or DOMAIN/QUEUE?topic=PATTERN. One with a topic does not allow consuming.
--put is enough to make requests and receive their replies, and --get to answer them.`,
		Example: `  ramify invite node > node.token
  export RAMIFY_TOKEN=$(ramify invite client --expires 24h)
  ramify invite client --put orders --get mail,broadcast --note "the shop"
  ramify invite client --get 'state/board?topic=user.7.#' --put stream/chat`,
		Args:      arguments("the role (node, proxy, client or admin)"),
		ValidArgs: []string{"node", "proxy", "client", "admin"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := auth.ParseRole(args[0]); err != nil {
				return asUsage(err)
			}
			invitation.Role = args[0]
			if err := checkGrants(invitation); err != nil {
				return asUsage(err)
			}
			return flags.call(cmd.Context(), func(ctx context.Context, admin client.Admin) error {
				token, err := admin.Invite(ctx, invitation)
				if err == nil {
					_, err = fmt.Println(token)
				}
				return err
			})
		},
	})
	cmd.Flags().Var((*positiveDuration)(&invitation.Expires), "expires", "how long the token lasts (default for ever)")
	cmd.Flags().StringSliceVar(&invitation.Put, "put", nil, "let a client put only in `GRANT,...`")
	cmd.Flags().StringSliceVar(&invitation.Get, "get", nil, "let a client get and peek only in `GRANT,...`")
	cmd.Flags().StringVar(&invitation.Note, "note", "", "a `TEXT` that says in token ls whom the token is for")
	return cmd
}

func checkGrants(invitation client.Invitation) error {
	grants, err := model.Grants{Put: invitation.Put, Get: invitation.Get}.Tidy()
	if err == nil && !grants.Everywhere() && invitation.Role != string(auth.RoleClient) {
		err = fmt.Errorf("--put and --get are for the role client, not %s", invitation.Role)
	}
	return err
}
