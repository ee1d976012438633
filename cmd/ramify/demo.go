package main

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/cmd/ramify/demo"
)

// readingPause is the time between the demo's scenes, when a person is watching.
const readingPause = 2500 * time.Millisecond

func newDemoCommand() *cobra.Command {
	options := demo.Options{Out: os.Stdout}
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Start a cluster on this machine, and show what it does",
		Long: `Start three nodes and two proxies on free loopback ports, and show a queue's tree, a filtered
fan-out, a standby taking over, a broadcast to 5,000 subscribers, and a stream of which as many
miss nothing while a proxy and the primary are killed. It takes about 20 seconds.

Every number is counted from the run, and a wrong one fails it. Nothing is left behind.`,
		Example: "  ramify demo\n  ramify demo --keep",
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Binary, err = os.Executable(); err != nil {
				return err
			}
			if isTerminal(os.Stdout) {
				options.Pause = readingPause
			}
			return unlessInterrupted(cmd.Context(), demo.Run(cmd.Context(), options))
		},
	}
	cmd.Flags().BoolVar(&options.Keep, "keep", false, "leave the cluster up until Ctrl-C, and print a link to its console and commands to try")
	return cmd
}

// unlessInterrupted replaces a failure that a signal caused, since it would name whichever call was cut short.
func unlessInterrupted(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil {
		return errors.New("interrupted")
	}
	return err
}
