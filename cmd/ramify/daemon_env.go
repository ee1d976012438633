package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const variablesHelp = "\n\nEach flag can also be a variable, which the flag overrides: RAMIFY_LISTEN for --listen, RAMIFY_LOG_LEVEL for --log-level."

func variableOf(flag string) string {
	return "RAMIFY_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// readVariables sets each flag that was left out from its variable.
func readVariables(cmd *cobra.Command) (err error) {
	flags := cmd.Flags()
	joining := flags.Changed("join") || os.Getenv(variableOf("join")) != ""
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableOf(flag.Name)
		value, isSet := os.LookupEnv(variable)
		switch {
		case !isSet || flag.Changed || flag.Name == "help" || err != nil:
		case value == "" && (flag.Name == "join" || flag.Name == "data"):
			// To go on without either would found a new cluster.
			err = usageErrorf("%s is empty: give it a value, or unset it", variable)
		case value == "":
		case flag.Name == "server" && !joining:
			// It is there for the other commands.
		default:
			if bad := flags.Set(flag.Name, value); bad != nil {
				err = usageErrorf("%s: %w", variable, bad)
			}
		}
	})
	return err
}

// givenFlags names the flags that have been set so far.
func givenFlags(cmd *cobra.Command) (names []string) {
	cmd.Flags().Visit(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}
