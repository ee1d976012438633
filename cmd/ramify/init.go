package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/membership"
)

func newInitCommand() *cobra.Command {
	var peers []string
	var out string
	cmd := &cobra.Command{
		Use:   "init",
		Short: "Write the tokens of a cluster that will start unattended",
		Long: `Write node.token, proxy.token, client.token and admin.token for a new cluster, and ca.crt for its
HTTPS clients. It needs no server.

The peers then start in any order, all with the same --join. They found the cluster when all have met
and all are empty. One that was wiped finds the cluster and rejoins it.

node.token holds the cluster's private key: guard it as you would a data directory.
The tokens are added to a .gitignore in the same directory.`,
		Example: `  ramify init --peers a.example:7420,b.example:7420,c.example:7420 --out tokens
  ramify serve --listen 0.0.0.0:7420 --join @tokens/node.token     # on each of the three`,
		RunE: func(*cobra.Command, []string) error {
			tokens, err := membership.Init(peers)
			if err != nil {
				return asUsage(err)
			}
			ca, err := membership.CAOf(tokens[auth.RoleNode])
			if err != nil {
				return err
			}
			files := map[string]string{filepath.Join(out, server.CAFile): strings.TrimSpace(string(ca))}
			for role, token := range tokens {
				files[filepath.Join(out, string(role)+".token")] = token
			}
			return writeTokens(out, files)
		},
	}
	cmd.Flags().StringSliceVar(&peers, "peers", nil, "the `ADDR,ADDR,ADDR` at which the first nodes will be reached")
	cmd.Flags().StringVar(&out, "out", "", "write the tokens in `DIR`")
	requireFlags(cmd, "peers", "out")
	acceptYes(cmd)
	return cmd
}

// writeTokens writes the files, unless any of them exists: those may be the only keys to a running cluster.
func writeTokens(dir string, files map[string]string) error {
	paths := slices.Sorted(maps.Keys(files))
	for _, path := range paths {
		if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s is in the way, and may belong to another cluster: choose another --out", path)
		}
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	if err := ignoreTokensInGit(dir); err != nil {
		return err
	}
	for _, path := range paths {
		if _, err := writeWhole(path, func(file *os.File) error {
			_, err := fmt.Fprintln(file, files[path])
			return err
		}); err != nil {
			return err
		}
		fmt.Fprintln(os.Stderr, "wrote", printableLines(path))
	}
	return nil
}
