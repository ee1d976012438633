package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestAMistakeInTheCommandLineExitsWith2(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.writeFile("empty", "\n")
	for line, complaint := range map[string]string{
		"serv":                                 "Did you mean",
		"queue":                                "ls, info",
		"publish q hello":                      "this?\n  put\n",
		"queue burn q --yes":                   `unknown command "burn"`,
		"queue purge q --app= --yes":           "not a valid app name",
		"queue purge q":                        "pass --yes",
		"queue rm a/b/c --yes":                 "not a valid queue name",
		"version now":                          "one argument too many",
		"put":                                  "QUEUE is missing",
		"put q two words":                      "quote",
		"put a/b/c x":                          "not a valid queue name",
		"put q x --hurry":                      "unknown flag",
		"put q x -p n":                         "NAME=VALUE",
		"put q x --file empty":                 "not both",
		"put q --file absent":                  "no such file",
		"put q --file=":                        "--file is empty",
		"put q --json --key-from k":            "cannot go with",
		"put q --topic a --topic-from b":       "not both",
		"put q --key a --key-from b":           "not both",
		"put q --topic-from ,":                 "--topic-from is empty",
		"put q -5":                             "after --",
		"put q x --token=":                     "--token is empty",
		"put q x --server ,":                   "--server is empty",
		"put q x --urgent=very":                "true or false",
		"init --peers a:1,b:1":                 "--out DIR is missing",
		"restore empty --data=":                "--data is empty",
		"put q x --timeout 5":                  "such as 500ms",
		"put q x --server localhost":           "not an address",
		"put q x --token @absent":              "cannot read the token",
		"put q x --token dir/admin.token":      "write @",
		"serve --server localhost:1":           "needs --join",
		"get q -n -1":                          "negative",
		"get q -n many":                        `--count "many": give a whole number`,
		"get q --window 0":                     "--window is from 1",
		"get q --priority 3000000000":          "--priority is from",
		"get q --idle 0s":                      "above zero",
		"get q --app a/b":                      "not a valid app name",
		"get q --no-ack -n 2000000":            "at most",
		"get q --exec=":                        "--exec is empty",
		"get q --exec true --no-ack":           "cannot go with",
		"put q x --id=":                        "--id is empty",
		"request q":                            "BODY is missing",
		"request q x --replies 0":              "at least 1",
		"reply q":                              "--exec CMD is missing",
		"invite king":                          "not a role",
		"invite client --expires -1h":          "above zero",
		"domain apply d --mode loud":           "not a mode",
		"domain apply d/e --mode fanout":       "not a valid domain name",
		"domain rm d":                          "pass --yes",
		"serve --copies 4":                     "3 or 5",
		"serve --memory lots":                  "512MiB",
		"serve --memory 1,5GiB":                "512MiB",
		"serve --transport smoke":              "quic or tls",
		"serve --listen nowhere":               "HOST:PORT",
		"serve --data=":                        "--data is empty",
		"serve --listen nowhere --join=":       "--join is empty",
		"proxy --listen nowhere":               "needs --join",
		"serve --listen nowhere --join @empty": "the file is empty",
	} {
		p := u.start(strings.Fields(line)...).exits(exitUsage, complaint, "--help")
		u.same(p.stdout.String(), "")
	}
}

func TestVersionNamesTheFormatAndTheProtocol(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.contains(u.run("version"), "ramify ", "storage format 5", "protocol 1")
	u.same(u.run("--version"), u.run("version"))
	u.contains(u.run("version", "--json"), `"storage_format":5,"protocol":1`)
}

func TestEveryCommandHasExamplesAndEveryFlagIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/commands.md")
	if err != nil {
		t.Fatal(err)
	}
	settings, err := os.ReadFile("../../docs/domains.md")
	if err != nil {
		t.Fatal(err)
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		// These two have pages of their own.
		if slices.Contains([]string{"demo", "bench"}, cmd.Name()) {
			return
		}
		if !cmd.HasSubCommands() && !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			isSetting := cmd.Name() == "apply" && strings.Contains(string(settings), "`--"+flag.Name)
			if !isSetting && !strings.Contains(string(manual), "--"+flag.Name) {
				t.Errorf("%s --%s is not in the manual", cmd.CommandPath(), flag.Name)
			}
		})
		for _, child := range cmd.Commands() {
			visit(child)
		}
	}
	visit(newRootCommand())
}
