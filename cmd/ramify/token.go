package main

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

func newTokenCommand() *cobra.Command {
	return newGroupCommand("token", "List and revoke tokens",
		newClusterView(client.Admin.Tokens, drawTokens, &cobra.Command{
			Use:     "ls",
			Short:   "List the tokens that work",
			Long:    "List the tokens that are neither expired nor revoked, oldest first. The tokens themselves are never shown.",
			Example: "  ramify token ls\n  ramify token ls --json",
		}),
		newTokenRevokeCommand())
}

func drawTokens(tokens []client.TokenInfo) string {
	rows := table{{"ID", "ROLE", "PUT", "GET", "ISSUED", "EXPIRES", "NOTE"}}
	for _, token := range tokens {
		put, get := cmp.Or(strings.Join(token.Put, ","), "-"), cmp.Or(strings.Join(token.Get, ","), "-")
		if token.Role != string(auth.RoleNode) && len(token.Put)+len(token.Get) == 0 {
			put, get = "*", "*"
		}
		expires := "never"
		if !token.Expires.IsZero() {
			expires = token.Expires.Format(time.RFC3339)
		}
		if token.Own {
			token.Note = strings.TrimSpace(token.Note + " (this command's)")
		}
		rows.add(token.ID, token.Role, put, get, token.Issued.Format(time.RFC3339), expires, token.Note)
	}
	return rows.String()
}

func newTokenRevokeCommand() *cobra.Command {
	var flags adminFlags
	return flags.addTo(&cobra.Command{
		Use:   "revoke ID",
		Short: "End a token, and close its connections",
		Long: `End a token for good. Give its ID, or the token itself, or @FILE.

Its clients end, and the messages that they held go back at no cost. Proxies that joined with it stop.
Nodes that joined with it stay. A node whose admin.token is revoked writes a new one.`,
		Example: "  ramify token revoke 3f9c2a71d04be658\n  ramify token revoke @leaked.token --yes",
		RunE: func(cmd *cobra.Command, args []string) error {
			typed, err := expandToken(args[0])
			if err != nil {
				return err
			}
			id := typed
			if token, err := auth.ParseToken(auth.WithoutAuthority(typed)); err == nil {
				id = token.ID
			}
			if !auth.IsTokenID(id) {
				return usageErrorf("that is neither a token nor the ID of one: see `ramify token ls`")
			}
			return flags.destroy(cmd.Context(), "revoke", "token "+id, func(ctx context.Context, admin client.Admin) error {
				return admin.RevokeToken(ctx, typed)
			})
		},
	})
}
