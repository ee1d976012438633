package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
)

func newNodeCommand() *cobra.Command {
	return newGroupCommand("node", "List, drain and remove nodes",
		newClusterView(listNodes, drawNodes, &cobra.Command{
			Use:     "ls",
			Short:   "List the nodes",
			Example: "  ramify node ls\n  ramify node ls --json",
		}),
		newNodeDrainCommand(),
		newRemoveCommand("node", client.Admin.RemoveNode, &cobra.Command{
			Use:   "rm NAME",
			Short: "Remove a node that is drained",
			Long: `Remove a node that is drained, and revoke its admin.token. The command must use another token than that.
If the node is running it stops. Erase its data directory, which still has the cluster's key.`,
			Example: "  ramify node rm node-2 --yes",
		}))
}

func listNodes(admin client.Admin, ctx context.Context) ([]client.NodeStatus, error) {
	status, err := admin.Status(ctx)
	return status.Nodes, err
}

func drawNodes(nodes []client.NodeStatus) string {
	rows := table{{"NODE", "ADDRESS", "STATE", "PRIMARIES", "COPIES", "WEBSOCKET"}}
	for _, node := range nodes {
		state := "down"
		if node.Up {
			state = "up"
		}
		if node.Draining && node.Copies > 0 {
			state += ", draining"
		} else if node.Draining {
			state += ", drained"
		}
		rows.add(node.Name, node.Addr, state, commas(node.Primaries), commas(node.Copies), server.WebSocketURL(node.HTTP, node.Addr))
	}
	return rows.String()
}

func newNodeDrainCommand() *cobra.Command {
	var flags adminFlags
	return flags.addTo(&cobra.Command{
		Use:   "drain NAME",
		Short: "Move a node's copies to the other nodes",
		Long: `Move a node's copies and primaries to the other nodes, while the cluster runs, and wait until it has none.
The node may be up or down. The drain is refused if too few of the others are up to take its copies.
With --timeout the command waits no longer than that. If it ends early the move goes on, and it is safe to repeat.`,
		Example: "  ramify node drain node-2\n  ramify node drain node-2 --timeout 10m\n  ramify node rm node-2",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			// The default is for reaching the cluster, and would be too short for moving much data.
			if cmd.Flags().Changed("timeout") {
				var cancel context.CancelFunc
				ctx, cancel = flags.patience(ctx)
				defer cancel()
			}
			err := flags.change(ctx, func(ctx context.Context, admin client.Admin) error { return admin.DrainNode(ctx, args[0]) })
			if err != nil {
				return err
			}
			return awaitDrained(ctx, &flags, args[0])
		},
	})
}

func awaitDrained(ctx context.Context, flags *adminFlags, name string) error {
	for told := ""; ; {
		status, err := fetch(ctx, flags, client.Admin.Status)
		if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("node %s was not drained within --timeout", name)
		}
		if err != nil {
			return fmt.Errorf("%w\nThe drain goes on; see `ramify node ls`", err)
		}
		progress := drainProgress(status, name)
		if progress == "" {
			fmt.Fprintf(os.Stderr, "node %s is drained\n", name)
			return nil
		}
		if progress != told {
			told = progress
			fmt.Fprintln(os.Stderr, progress)
		}
		pause(ctx, statusPollInterval)
	}
}

// drainProgress counts a node's copies and names the other nodes that are down. It is empty once the node has no copies.
func drainProgress(status client.Status, name string) string {
	left, down := 0, ""
	for _, node := range status.Nodes {
		if node.Name == name {
			left = node.Copies
		} else if !node.Up {
			down += fmt.Sprintf("; node %s cannot be reached", node.Name)
		}
	}
	if left == 0 {
		return ""
	}
	return fmt.Sprintf("copies left on %s: %d%s", name, left, down)
}
