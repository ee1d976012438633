// Command ramify is the broker, its proxy, and the tools that use and manage them. Each command has a file of its name,
// and newRootCommand lists them all. admin.go has what the management commands share. See docs/commands.md.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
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
