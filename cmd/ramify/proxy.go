package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/server"
)

func newProxyCommand() *cobra.Command {
	var daemon daemonFlags
	var upstream string
	cmd := &cobra.Command{
		Use:   "proxy --join TOKEN",
		Short: "Run a proxy, which stores nothing and serves the clients near it",
		Long: `Run a proxy. A message crosses the link to it once, however many clients below it want that
message. It attaches to a node that has a copy of each queue or, with --upstream, only to those
nodes or proxies.

With --join @FILE it reads the file again before its token expires, and when that is revoked.
So you can replace the token while it runs, and its clients notice nothing.

It prints one line on standard output when it can serve, and logs to standard error.`,
		Example: `  ramify invite proxy > proxy.token
  ramify proxy --join @proxy.token --listen 127.0.0.1:7430
  ramify proxy --join @proxy.token --listen 127.0.0.1:7440 --upstream 127.0.0.1:7430`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if daemon.config.Join == "" {
				return usageErrorf("a proxy needs --join, with a token from `ramify invite proxy`")
			}
			return daemon.run(cmd.Context(), "proxy", func(ctx context.Context, config server.Config) (*server.Server, error) {
				proxy := server.ProxyConfig{Config: config, Upstream: splitList(upstream), TokenSource: tokenSourceOf(daemon.config.Join)}
				running, err := server.StartProxy(ctx, proxy)
				if err != nil {
					return nil, err
				}
				return running.Server, nil
			})
		},
	}
	daemon.addFlags(cmd)
	cmd.Flags().StringVar(&upstream, "upstream", "", "attach only to the nodes or proxies at `ADDR,...`")
	return cmd
}
