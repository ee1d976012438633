package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/ramify-mq/ramify/internal/model"
)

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

// checkArguments has each command below parent take the arguments that its usage line names before any flag, unless it has its own Args.
func checkArguments(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		checkArguments(cmd)
		if cmd.Args == nil && !cmd.HasSubCommands() {
			beforeFlags, _, _ := strings.Cut(cmd.Use, " --")
			cmd.Args = arguments(strings.Fields(beforeFlags)[1:]...)
		}
	}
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

// onQueue makes the RunE of a command whose first argument is a queue. It gives run the queue's whole name.
func onQueue(run func(cmd *cobra.Command, queue string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		queue, _, err := model.ParseQueueName(args[0])
		if err != nil {
			return asUsage(err)
		}
		return run(cmd, queue)
	}
}

// requireFlags marks flags that a command cannot do without.
func requireFlags(cmd *cobra.Command, names ...string) {
	for _, name := range names {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}

// neverEmpty lists the flags that refuse an empty value, such as an unset shell variable makes.
// Taken for the default, it could mean an admin's token, another cluster, every domain, or a command that acks without doing anything.
var neverEmpty = []string{"token", "server", "join", "upstream", "data", "out", "file", "id", "exec", "topic-from", "key-from", "props", "put", "get"}

// checkFlags finds a flag that is missing or empty.
func checkFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		value, _ := pflag.UnquoteUsage(flag)
		switch {
		case !flag.Changed && flag.Annotations[cobra.BashCompOneRequiredFlag] != nil:
			err = errors.Join(err, fmt.Errorf("--%s %s is missing", flag.Name, value))
		case flag.Changed && slices.Contains(neverEmpty, flag.Name) && isEmpty(flag, value):
			err = errors.Join(err, fmt.Errorf("--%s is empty: write --%[1]s %s", flag.Name, value))
		}
	})
	return err
}

func isEmpty(flag *pflag.Flag, valueName string) bool {
	text := flag.Value.String()
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		text = strings.Join(list.GetSlice(), ",")
	} else if !strings.HasSuffix(valueName, ",...") {
		return strings.TrimSpace(text) == ""
	}
	return len(splitList(text)) == 0
}

// explainFlagError rewrites pflag's errors, which speak of Go's types and functions, for a user.
func explainFlagError(_ *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		cause := invalid.Unwrap()
		if number, ok := errors.AsType[*strconv.NumError](cause); ok {
			switch {
			case number.Func == "ParseBool":
				cause = errors.New("give true or false, or no value")
			case errors.Is(number, strconv.ErrRange):
				cause = errors.New("it is out of range")
			default:
				cause = errors.New("give a whole number")
			}
		}
		return fmt.Errorf("--%s %.80q: %w", invalid.GetFlag().Name, invalid.GetValue(), cause)
	}
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("unknown flag: -%.80s; an argument that starts with - goes last, after --", unknown.GetSpecifiedShortnames())
	}
	return err
}
