// Command bench measures Ramify beside NATS, Redis, RabbitMQ and Centrifugo, and writes the tables and the chart of
// docs/performance.md. Run it from the top of the repository as `go -C bench run .`.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"

	"github.com/ramify-mq/ramify/bench/edge"
	"github.com/ramify-mq/ramify/cmd/ramify/bench"
)

const (
	manualPath     = "../docs/performance.md"
	chartName      = "performance.svg"
	maxRounds      = 100
	maxConnections = 1_000_000
)

type settings struct {
	rounds        int
	duration      time.Duration
	without, only []string
	connections   int
	profile       bool
	dir, bodies   string
	render, write bool
	pgo           bool
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := command(ctx, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, pflag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func command(ctx context.Context, args []string) error {
	if order, inside := os.LookupEnv(orderVariable); inside {
		return obey(ctx, order)
	}
	var s settings
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.SortFlags = false
	flags.IntVar(&s.rounds, "rounds", 3, "measure everything `N` times, in turn")
	flags.DurationVar(&s.duration, "duration", 5*time.Second, "how long each run puts messages")
	flags.StringSliceVar(&s.without, "without", nil, "leave out these `PEERS`: "+strings.Join(peerKeys(), ", "))
	flags.StringSliceVar(&s.only, "only", nil, "measure only these `ROWS` of the groups, such as ws,nats of links")
	flags.IntVar(&s.connections, "connections", 0, "give links and users `N` connections, in place of their own numbers")
	flags.StringVar(&s.bodies, "bodies", "", "also measure work with the lines of `FILE` as its bodies; give an absolute path")
	flags.BoolVar(&s.profile, "profile", false, "in links, save profiles of the proxy's CPU and heap with the results; that adds to its costs")
	flags.StringVar(&s.dir, "out", "results", "the `DIR` for the raw results, the tables and the chart")
	flags.BoolVar(&s.render, "render", false, "measure nothing, and use the saved results")
	flags.BoolVar(&s.write, "write", false, "also rewrite the tables and the chart of docs/performance.md")
	flags.BoolVar(&s.pgo, "pgo", false, "measure nothing, and renew the profile that guides the compiler, cmd/ramify/default.pgo")
	flags.Usage = func() {
		fmt.Printf(`Usage: go -C bench run . [FLAGS] [GROUP...]

Measures each group, saves it in place of its last results, and prints the tables of all that is saved.

  workloads  the default: %s
  studies    %s

%s`, strings.Join(namesOf(workloads), ", "), strings.Join(namesOf(studies), ", "), flags.FlagUsages())
	}
	if err := flags.Parse(args); err != nil {
		return err
	}
	groups, err := choose(flags.Args(), s.without)
	if err == nil {
		groups, err = narrow(withBodies(groups, s.bodies), s.only)
	}
	if err == nil {
		err = bench.Options{Workload: "work", Bodies: s.bodies}.Check()
	}
	switch {
	case err != nil:
		return err
	case s.rounds < 1 || s.rounds > maxRounds:
		return fmt.Errorf("--rounds %d is out of range: choose from 1 to %d", s.rounds, maxRounds)
	case s.duration < 100*time.Millisecond || s.duration > 10*time.Minute:
		return fmt.Errorf("--duration %v is out of range: choose from 100ms to 10m", s.duration)
	case s.connections != 0 && (s.connections < edge.MinUsers || s.connections > maxConnections):
		return fmt.Errorf("--connections %d is out of range: choose from %d to %d", s.connections, edge.MinUsers, maxConnections)
	case s.render && flags.NArg() > 0:
		return errors.New("--render shows all that is saved: name no group")
	case s.pgo && (flags.NArg() > 0 || s.render || s.write):
		return errors.New("--pgo has loads of its own: give it only --duration")
	case s.pgo:
		return renewGuide(ctx, s)
	}

	saved, err := loadResults(s.dir)
	if err != nil {
		return err
	}
	if !s.render {
		if err := measure(ctx, s, groups, saved); err != nil {
			return err
		}
	}
	if len(saved) == 0 {
		return fmt.Errorf("%s has no results: leave out --render", s.dir)
	}
	return errors.Join(publish(s, saved), saved.faults())
}

func publish(s settings, saved results) error {
	tables, chart := tablesOf(saved), []byte(chartOf(saved))
	var text strings.Builder
	for _, t := range tables {
		fmt.Fprintf(&text, "## %s\n\n%s\n", t.name, t.text)
	}
	fmt.Print(text.String())
	err := errors.Join(
		os.WriteFile(filepath.Join(s.dir, "tables.md"), []byte(text.String()), 0o644),
		os.WriteFile(filepath.Join(s.dir, chartName), chart, 0o644))
	if err != nil || !s.write {
		return err
	}
	return rewriteManual(manualPath, tables, chart)
}
