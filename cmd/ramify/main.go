// Command ramify is the broker, its proxy, and the tools that use and manage them. See docs/commands.md.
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
	return root
}

// plainWords rewrites what libraries say in their own terms.
var plainWords = strings.NewReplacer(context.DeadlineExceeded.Error(), "the time ran out", context.Canceled.Error(), "it was interrupted")

// execute returns the exit code. A command's context ends at the first SIGINT or SIGTERM; the second ends the process.
func execute(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)

	// Whatever fails before a command starts is a mistake in the command line.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := cmd.ValidateRequiredFlags(); err != nil {
			return err
		}
		err := cmd.ValidateFlagGroups()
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

// newGroupCommand makes a command that only holds others. By itself cobra would answer a wrong one with success.
func newGroupCommand(name, short string, commands ...*cobra.Command) *cobra.Command {
	var names []string
	for _, cmd := range commands {
		names = append(names, cmd.Name())
	}
	group := &cobra.Command{
		Use:   name,
		Short: short,
		// The flags are those of the command that was meant, and the better complaint is about its name.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return usageErrorf("unknown command %q for \"ramify %s\": use %s", args[0], name, strings.Join(names, ", "))
			}
			return usageErrorf("%s needs a command: %s", name, strings.Join(names, ", "))
		},
	}
	group.AddCommand(commands...)
	return group
}

// arguments checks the number of a command's arguments against their names. A name in brackets may be left out.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) > len(names):
			return fmt.Errorf("%.80q is one argument too many; quote a text that has spaces", args[len(names)])
		case len(args) < len(names) && !strings.HasPrefix(names[len(args)], "["):
			return fmt.Errorf("%s is missing", names[len(args)])
		}
		return nil
	}
}
