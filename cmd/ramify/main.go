// Command ramify is the broker, its proxy, and the tools that use and manage them. Each command has a file of its name,
// and newRootCommand lists them all. admin.go has what the management commands share. See docs/commands.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
)

func main() { os.Exit(execute(newRootCommand())) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "ramify",
		Short: "A message broker that delivers through a tree of replicas and proxies",
		Example: `  ramify serve              # in one terminal
  ramify put jobs hello     # in another
  ramify get jobs -n 1`,
		Version:       thisVersion().String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("{{.Version}}")
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(
		newDemoCommand(),
		newServeCommand(),
		newProxyCommand(),
		newInviteCommand(),
		newTokenCommand(),
		newIssuerCommand(),
		newPutCommand(),
		newGetCommand(),
		newRequestCommand(),
		newReplyCommand(),
		newPeekCommand(),
		newStatusCommand(),
		newQueueCommand(),
		newAppCommand(),
		newDomainCommand(),
		newNodeCommand(),
		newConsumerCommand(),
		newWhyCommand(),
		newTreeCommand(),
		newConsoleCommand(),
		newInitCommand(),
		newDoctorCommand(),
		newInspectCommand(),
		newBackupCommand(),
		newRestoreCommand(),
		newRecoverCommand(),
		newBenchCommand(),
		newVersionCommand(),
	)
	checkArguments(root)
	return root
}

// plainWords rewrites parts of libraries' error messages that would mean little to a user.
var plainWords = strings.NewReplacer("\n\t", "\n  ", context.DeadlineExceeded.Error(), "the time ran out", context.Canceled.Error(), "it was interrupted")

// execute runs a command, and returns the exit code. The first SIGINT or SIGTERM ends its context, and the second the process.
func execute(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	// Whatever fails before a command starts is a mistake in the command line.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		err := checkFlags(cmd)
		started = err == nil
		return err
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	code := exitUsage
	if started {
		code = exitCodeOf(err)
	}
	fmt.Fprintln(os.Stderr, "ramify:", printableLines(plainWords.Replace(strings.TrimSpace(err.Error()))))
	if code == exitUsage {
		fmt.Fprintf(os.Stderr, "See `%s --help`.\n", cmd.CommandPath())
	}
	return code
}

// The exit codes. A failure that has no other is exitRefused.
const (
	exitRefused     = 1
	exitUsage       = 2
	exitUnreachable = 3
	exitUnknown     = 4
)

// exitError is a failure that chooses its exit code.
type exitError struct {
	code int
	error
}

func (e exitError) Unwrap() error { return e.error }

// asUsage blames an error, unless it is nil, on the command line.
func asUsage(err error) error {
	if err == nil {
		return nil
	}
	return exitError{exitUsage, err}
}

func usageErrorf(format string, args ...any) error { return asUsage(fmt.Errorf(format, args...)) }

func exitCodeOf(err error) int {
	if chosen, ok := errors.AsType[exitError](err); ok {
		return chosen.code
	}
	switch {
	case errors.Is(err, client.ErrOutcomeUnknown):
		return exitUnknown
	case errors.Is(err, client.ErrUnreachable):
		return exitUnreachable
	}
	return exitRefused
}
