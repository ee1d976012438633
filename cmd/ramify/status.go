package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
)

const statusPollInterval = 100 * time.Millisecond

func newStatusCommand() *cobra.Command {
	var flags adminFlags
	var wait positiveDuration
	cmd := flags.addToView(&cobra.Command{
		Use:   "status",
		Short: "Show the nodes, proxies and partitions, and whether the cluster is healthy",
		Long: `Show the nodes, the proxies and the partitions. A cluster is healthy when every partition has a primary
and all its copies, voting and caught up. Proxies have no part in that.

Warnings name, with a remedy, a node that is down, lags, has a wrong clock or an earlier release,
a disk that is filling or has dropped history, a copy that the others contradict, a proxy that has
vanished, a --tls-cert that was badly renewed or expires soon, and an app that has no consumer and a
message older than 5 minutes. Of many such apps or proxies, five are named and the rest are counted.

With --wait it waits until the cluster is healthy, even for a server that is still starting,
and fails if the time runs out.`,
		Example: `  ramify status
  ramify status --wait 30s --json`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if wait > 0 {
				return awaitHealth(cmd.Context(), &flags, time.Duration(wait))
			}
			return showView(cmd.Context(), &flags, client.Admin.Status, drawStatus)
		},
	})
	cmd.Flags().Var(&wait, "wait", "wait up to this long for the cluster to be healthy")
	return cmd
}

func awaitHealth(ctx context.Context, flags *adminFlags, wait time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	c, err := flags.dial(ctx)
	for isTokenYetToCome(err) && pause(ctx, statusPollInterval) {
		c, err = flags.dial(ctx)
	}
	if err != nil {
		return err
	}
	defer c.Close()
	status, err := c.Admin().Status(ctx)
	if err != nil {
		return err
	}
	for !status.Healthy && pause(ctx, statusPollInterval) {
		if newer, err := c.Admin().Status(ctx); err == nil {
			status = newer
		} else if ctx.Err() == nil {
			return err
		}
	}
	if err := show(status, flags.json, drawStatus); err != nil || status.Healthy {
		return err
	}
	return fmt.Errorf("the cluster did not become healthy within %v", wait)
}

// isTokenYetToCome reports whether a server that is starting may be about to write the token that was not found.
func isTokenYetToCome(err error) bool {
	return errors.Is(err, errNoLocalToken) || errors.Is(err, errEmptyTokenFile) ||
		exitCodeOf(err) == exitUsage && errors.Is(err, fs.ErrNotExist)
}

// pause sleeps, and reports false if ctx ended first.
func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-time.After(length):
		return true
	case <-ctx.Done():
		return false
	}
}

func drawStatus(status client.Status) string {
	partitions := table{{"PARTITION", "PRIMARY", "STATE", "COPIES"}, partitionRow("topology", status.Topology)}
	for _, partition := range status.Partitions {
		partitions.add(partitionRow(strconv.Itoa(partition.ID), partition)...)
	}
	verdict := "The cluster is " + describeHealth(status.Healthy) + "."
	for _, warning := range status.Warnings {
		verdict += fmt.Sprintf("\nwarning: %s\n  to do: %s", printable(warning.Detail), printable(warning.Remedy))
	}
	return fmt.Sprintf("%s\n\n%s\n%s%s", verdict, drawNodes(status.Nodes), drawProxies(status.Proxies), partitions)
}

func describeHealth(healthy bool) string { return textIf(!healthy, "not ") + "healthy" }

func partitionRow(name string, partition client.PartitionStatus) []string {
	var copies []string
	for _, c := range partition.Copies {
		switch {
		case partition.Primary == "" || c.Voting && c.CaughtUp:
			copies = append(copies, c.Node)
		case !c.Voting:
			copies = append(copies, c.Node+" (not voting)")
		case c.Behind > 0:
			copies = append(copies, fmt.Sprintf("%s (%s behind)", c.Node, commas(c.Behind)))
		default:
			copies = append(copies, c.Node+" (not heard from)")
		}
	}
	return []string{name, cmp.Or(partition.Primary, "none"), describeHealth(partition.Healthy), strings.Join(copies, ", ")}
}
