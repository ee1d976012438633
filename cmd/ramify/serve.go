package main

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/server"
)

func newServeCommand() *cobra.Command {
	var daemon daemonFlags
	var node server.NodeConfig
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node, which stores queues",
		Long: `Run a node. Without --join, the first start founds a cluster and writes admin.token in the
data directory.

A start that gives only --data repeats the last one. Any other start opens only what
it names, and keeps the node's name and address.

It prints one line on standard output when it can serve, and logs to standard error.
SIGINT or SIGTERM hands its work to the other nodes and ends it.`,
		Example: `  ramify serve
  ramify serve --data /var/lib/ramify --listen 10.0.0.1:7420
  ramify serve --data /var/lib/ramify --listen 10.0.0.2:7420 --join @node.token`,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if cmd.Flags().Changed("copies") && node.Copies != 3 && node.Copies != 5 {
				return usageErrorf("--copies is 3 or 5, not %d", node.Copies)
			}
			if !cmd.Flags().Changed("data") {
				if node.Data, err = defaultDataDir(); err != nil {
					return usageErrorf("there is no default data directory, so pass --data: %w", err)
				}
			}
			node.Repeat = isOnlyData(givenFlags(cmd))
			node.OnlyVariables = isOnlyData(daemon.typed) && !node.Repeat
			node.NameIsVariable = !slices.Contains(daemon.typed, "name")
			return daemon.run(cmd.Context(), "node", func(ctx context.Context, config server.Config) (*server.Server, error) {
				node.Config = config
				running, err := server.StartNode(ctx, node)
				if err != nil {
					return nil, err
				}
				if err := ignoreDataInGit(node.Data); err != nil {
					config.Logger.Warn("the data directory has no .gitignore", zap.Error(err))
				}
				return running.Server, nil
			})
		},
	}
	daemon.addFlags(cmd)
	cmd.Flags().StringVar(&node.Data, "data", "", "keep everything in `DIR` (default $XDG_STATE_HOME/ramify or ~/.local/state/ramify)")
	cmd.Flags().IntVar(&node.Copies, "copies", 0, "when founding a cluster, keep `3|5` copies of each queue, given the nodes (default 3)")
	return cmd
}

func isOnlyData(flags []string) bool { return len(flags) == 0 || slices.Equal(flags, []string{"data"}) }
