package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/cmd/ramify/bench"
)

type benchFlags struct {
	options bench.Options
	size    byteSize
	servers string
	json    bool
}

func newBenchCommand() *cobra.Command {
	var b benchFlags
	cmd := &cobra.Command{
		Use:   "bench [WORKLOAD]",
		Short: "Measure a workload, on a cluster of its own or on yours",
		Long: `Measure a workload on three nodes that are started for it, and then removed. The default is crowd.

` + describeWorkloads() + `
A delivery counts when it has reached its consumer's loop and its sequence number has been checked.
Without a rate, messages are put as fast as the slowest consumer takes them. With one, each is timed
from when it was due. A run with losses says so, and exits 1.

A running cluster is used only if --token is on the command line. The run leaves its queues there,
named bench-*, and cannot tell the brokers' CPU, memory or disk.`,
		Example: `  ramify bench
  ramify bench crowd --rate 1000
  ramify bench crowd --mode stream
  ramify bench work --size 128 --transport tls --json
  ramify bench work --bodies orders.jsonl
  ramify bench apps --token @admin.token --server proxy-1:7420`,
		ValidArgs: bench.Names(),
		RunE:      b.run,
	}
	flags, o := cmd.Flags(), &b.options
	flags.Var((*positiveDuration)(&o.Duration), "duration", "how long to put messages; for queues, how long to idle (default 5s)")
	flags.IntVar(&o.Rate, "rate", 0, "put `N` messages a second")
	flags.Var(&b.size, "size", "the size of a body, such as 128 or 1KiB")
	flags.StringVar(&o.Bodies, "bodies", "", "fill each body up to --size with the next lines of `FILE`, which may compress, in place of random bytes")
	flags.IntVar(&o.Window, "window", 0, "without a rate, keep `N` messages on their way")
	flags.IntVar(&o.Subscribers, "subscribers", 0, "attach `N` subscribers, workers or caches")
	flags.IntVar(&o.Apps, "apps", 0, "for apps: attach `N` of them")
	flags.IntVar(&o.Queues, "queues", 0, "for queues: open `N` of them")
	flags.IntVar(&o.Connections, "connections", 0, "spread the consumers over `N` connections")
	flags.IntVar(&o.Proxies, "proxies", 0, "put the consumers behind `N` proxies")
	flags.StringVar(&o.Transport, "transport", "", "`quic|tls|unix`: tls is for every link, unix for the hop from proxy to consumer (default quic)")
	flags.BoolVar(&o.Graceful, "graceful", false, "for failover: end the primary with SIGTERM, in place of kill -9")
	flags.StringVar((*string)(&o.Mode), "mode", "", "`broadcast|stream`: the queue's mode in crowd, wide and filters (default broadcast)")
	flags.Var((*positiveDuration)(&o.Away), "away", "for resume: how long the subscribers are away, which adds to --duration (default 5s)")
	flags.IntVar(&o.Entries, "entries", 0, "for snapshot: store `N` of them")
	flags.IntVar(&o.Readers, "readers", 0, "for replay: start `N` readers at old positions")
	flags.Var((*byteSize)(&o.Backlog), "backlog", "for replay: how much to store first (default 512MiB)")
	flags.Var((*byteSize)(&o.Memory), "memory", "for replay: the proxy's --memory (default 64MiB)")
	flags.StringVar(&o.Token, "token", "", "use the running cluster of this `TOKEN`, or @FILE")
	flags.StringVar(&b.servers, "server", "", "with --token: spread the connections over these `ADDR,...`")
	flags.BoolVar(&b.json, "json", false, "print JSON")
	return cmd
}

func describeWorkloads() string {
	var rows table
	for _, w := range bench.Workloads {
		rows.add("  "+w.Name, w.Summary)
	}
	return rows.String()
}

// complete turns the flags into options. It reads no RAMIFY_* variable,
// so that a shell which is set up for a real cluster cannot put load on it by accident.
func (b *benchFlags) complete(workload string) (err error) {
	o := &b.options
	o.Workload = workload
	o.Size = int(b.size)
	o.Servers = splitList(b.servers)
	o.TokenSource = tokenSourceOf(o.Token)
	if o.Token, err = expandToken(o.Token); err != nil {
		return err
	}
	o.Binary, err = os.Executable()
	return err
}

func (b *benchFlags) run(cmd *cobra.Command, _ []string) error {
	if err := b.complete(cmd.Flags().Arg(0)); err != nil {
		return err
	}
	var progress stageProgress
	if !b.json && isTerminal(os.Stderr) {
		b.options.Progress = progress.show
	}
	report, err := bench.Run(cmd.Context(), b.options)
	progress.clear()
	if _, mistaken := errors.AsType[bench.OptionsError](err); mistaken {
		return asUsage(err)
	}
	if err != nil {
		return unlessInterrupted(cmd.Context(), err)
	}
	if err := show(report, b.json, drawBenchReport); err != nil {
		return err
	}
	return report.Err()
}
