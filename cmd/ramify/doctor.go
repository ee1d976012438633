package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/cmd/ramify/doctor"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

func newDoctorCommand() *cobra.Command {
	var flags adminFlags
	var data string
	cmd := flags.addToView(&cobra.Command{
		Use:   "doctor",
		Short: "Check the network, socket buffers, clocks and disks, and say what to do",
		Long: `Check that each node can be reached from here over UDP and over TCP, and each node's socket buffers, clock
and time for a sync of its disk. Each finding that is not good has a remedy. It fails unless all are good or warnings.

With --data it also times that directory's disk, and then needs no cluster.`,
		Example: "  ramify doctor\n  ramify doctor --server edge:7420 --json\n  ramify doctor --data /var/lib/ramify",
		RunE: func(cmd *cobra.Command, _ []string) error {
			ofCluster, err := examineCluster(cmd.Context(), &flags.connection)
			if data != "" && errors.Is(err, errNoLocalToken) {
				err = nil
			}
			findings := append(append([]doctor.Finding{}, doctor.Host(data)...), ofCluster...)
			if err := errors.Join(show(findings, flags.json, drawFindings), err); err != nil {
				return err
			}
			if slices.ContainsFunc(findings, func(f doctor.Finding) bool { return f.Result == doctor.Failure }) {
				return errors.New("some checks have failed")
			}
			return nil
		},
	})
	cmd.Flags().StringVar(&data, "data", "", "also time the disk of this directory, `DIR`")
	return cmd
}

func examineCluster(ctx context.Context, to *connection) ([]doctor.Finding, error) {
	config, err := to.config()
	if err != nil {
		return nil, err
	}
	addrs := config.Addrs
	if len(addrs) == 0 {
		token, err := auth.ParseToken(config.Token)
		if err != nil {
			return nil, err
		}
		addrs = token.Addrs
	}
	ctx, cancel := to.patience(ctx)
	defer cancel()
	return doctor.Cluster(ctx, config, addrs)
}

func drawFindings(findings []doctor.Finding) string {
	rows := table{{"CHECK", "OF", "RESULT", "FOUND"}}
	var remedies []string
	for _, f := range findings {
		rows.add(f.Check, f.Of, string(f.Result), f.Detail)
		if f.Remedy != "" {
			remedies = append(remedies, printable(fmt.Sprintf("%s, %s: %s", f.Check, f.Of, f.Remedy)))
		}
	}
	if len(remedies) == 0 {
		return rows.String()
	}
	return fmt.Sprintf("%s\nTo do:\n  %s\n", rows, strings.Join(remedies, "\n  "))
}
