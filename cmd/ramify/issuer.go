package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
)

func newIssuerCommand() *cobra.Command {
	return newGroupCommand("issuer", "Let an application sign tokens for its own users",
		newIssuerAddCommand(),
		newClusterView(client.Admin.Issuers, drawIssuers, &cobra.Command{
			Use:     "ls",
			Short:   "List the issuers, with their keys, grants and limits",
			Example: "  ramify issuer ls\n  ramify issuer ls --json",
		}),
		newRemoveCommand("issuer", client.Admin.RemoveIssuer, &cobra.Command{
			Use:     "rm NAME",
			Short:   "Remove an issuer, and close its users' connections",
			Example: "  ramify issuer rm shop --yes",
		}))
}

// addedIssuer is what issuer add prints. It has a private key only if the command has made one.
type addedIssuer struct {
	client.Issuer
	PrivateKey string `json:"private_key,omitempty"`
}

func newIssuerAddCommand() *cobra.Command {
	var flags adminFlags
	var settings client.IssuerSettings
	var keyFiles []string
	var saveKey string
	var maxMessageSize byteSize
	cmd := flags.addToView(&cobra.Command{
		Use:   "add NAME",
		Short: "Add an issuer, or replace it",
		Long: `Let an application sign tokens for its own users, with any JWT library. Such a token has the claims
  {"iss":"NAME","sub":"user-7","exp":1800000000,"ramify":{"get":["state/board?topic=user.7.#"],"put":[]}}
It lasts for at most 24h, and works at the HTTP, WebSocket and Redis doors. It may do only what both it
and the issuer are granted. For both, a list that is left out grants nothing.
Without --key, the command makes an Ed25519 pair and prints or saves the private key, which Ramify does not keep.
With --key it replaces all of an issuer that exists, so give its key again: tokens of a key that is left out stop working.`,
		Example: `  ramify issuer add shop --get state/board --save-key shop.key
  ramify issuer add shop --key public.pem --get state,stream --put stream/chat
  ramify issuer add shop --key old.pem --key new.pem --get state --max-subscriptions 10`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			settings.Name = args[0]
			settings.MaxMessageSize = int(maxMessageSize)
			_, badGrant := model.Grants{Put: settings.Put, Get: settings.Get}.Tidy()
			if err := cmp.Or(model.CheckName("issuer", settings.Name), badGrant); err != nil {
				return asUsage(err)
			}
			if len(keyFiles) == 0 {
				return flags.change(cmd.Context(), func(ctx context.Context, admin client.Admin) error {
					return addWithNewKey(ctx, admin, settings, saveKey, flags.json)
				})
			}
			settings.Keys, err = readKeyFiles(keyFiles)
			if err != nil {
				return err
			}
			return flags.change(cmd.Context(), func(ctx context.Context, admin client.Admin) error {
				added, err := admin.AddIssuer(ctx, settings)
				if err != nil {
					return err
				}
				return addedIssuer{Issuer: added}.print(flags.json)
			})
		},
	})
	defaults := model.DefaultUserLimits
	set := cmd.Flags()
	set.StringArrayVar(&keyFiles, "key", nil, "a PEM `FILE` with the public key (Ed25519, P-256 or RSA); twice while one replaces the other")
	set.StringVar(&saveKey, "save-key", "", "write the private key that is made to this new `FILE`, and do not print it")
	cmd.MarkFlagsMutuallyExclusive("key", "save-key")
	set.StringSliceVar(&settings.Put, "put", nil, "let its users put at most in `GRANT,...`")
	set.StringSliceVar(&settings.Get, "get", nil, "let its users get at most from `GRANT,...`")
	set.BoolVar(&settings.Coherent, "coherent", false, "let its users be coherent subscribers, which can delay writers")
	set.Var((*positiveCount)(&settings.MaxSubscriptions), "max-subscriptions",
		fmt.Sprintf("the subscriptions of one user at one server (default %d)", defaults.MaxSubscriptions))
	set.Var((*positiveCount)(&settings.MaxPutRate), "max-put-rate",
		fmt.Sprintf("the messages a second that one user may put at one server (default %d)", defaults.MaxPutRate))
	set.Var(&maxMessageSize, "max-message-size", fmt.Sprintf("the largest message of a user (default %s)", sizeText(defaults.MaxMessageSize)))
	return cmd
}

// print keeps all but a private key off the standard output, so that the key can go straight to a file.
func (a addedIssuer) print(asJSON bool) error {
	if len(a.Put)+len(a.Get) == 0 {
		fmt.Fprintf(os.Stderr, "issuer %s has neither --get nor --put, so its users may do nothing\n", a.Name)
	}
	if asJSON || a.PrivateKey == "" {
		return show(a, asJSON, func(a addedIssuer) string { return drawIssuers([]client.Issuer{a.Issuer}) })
	}
	fmt.Fprintf(os.Stderr, "issuer %s added: sign its tokens with this key and the algorithm EdDSA; Ramify keeps no copy\n", a.Name)
	_, err := fmt.Print(a.PrivateKey)
	return err
}

func drawIssuers(issuers []client.Issuer) string {
	rows := table{{"ISSUER", "KEYS", "PUT", "GET", "COHERENT", "SUBSCRIPTIONS", "PUT RATE", "MESSAGE SIZE"}}
	list := func(items []string) string { return cmp.Or(strings.Join(items, ","), "-") }
	for _, issuer := range issuers {
		var keys []string
		for _, key := range issuer.Keys {
			keys = append(keys, fmt.Sprintf("%s:%.8s", key.Type, key.SHA256))
		}
		rows.add(issuer.Name, list(keys), list(issuer.Put), list(issuer.Get), cmp.Or(textIf(issuer.Coherent, "yes"), "no"),
			commas(issuer.MaxSubscriptions), commas(issuer.MaxPutRate)+"/s", sizeText(issuer.MaxMessageSize))
	}
	return rows.String()
}
