package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/domainfile"
	"github.com/ramify-mq/ramify/internal/model"
)

func newDomainExportCommand() *cobra.Command {
	var flags adminFlags
	return flags.addTo(&cobra.Command{
		Use:     "export",
		Short:   "Print the settings of all domains as YAML, for domain apply --file",
		Example: "  ramify domain export > domains.yaml",
		RunE: func(cmd *cobra.Command, _ []string) error {
			cluster, err := fetch(cmd.Context(), &flags, describeDomains)
			if err != nil {
				return err
			}
			text, err := cluster.Export()
			if err != nil {
				return err
			}
			_, err = os.Stdout.Write(text)
			return err
		},
	})
}

func describeDomains(admin client.Admin, ctx context.Context) (domainfile.Cluster, error) {
	status, err := admin.Status(ctx)
	if err != nil {
		return domainfile.Cluster{}, err
	}
	domains, err := admin.Domains(ctx)
	level := model.Level(status.Level)
	for i, domain := range domains {
		// Below level 5 dead letters take the TTL, which an older node does not say.
		if level < model.Level5 && model.Mode(domain.Mode).Acked() {
			domains[i].DeadTTL = domain.TTL
		}
	}
	return domainfile.Cluster{Domains: domains, Level: level}, err
}

// applyDomainFile checks the whole file and prints the difference and what it drops. Unless it is a dry run, it then makes the changes.
func applyDomainFile(ctx context.Context, flags *adminFlags, path string, dryRun bool) error {
	file, err := readDomainFile(ctx, path)
	if err != nil {
		return refusedFile(path, err)
	}
	cluster, err := fetch(ctx, flags, describeDomains)
	if err != nil {
		return err
	}
	plan, err := cluster.Plan(file)
	if err != nil {
		return refusedFile(path, err)
	}
	if err := show(plan, flags.json, drawPlan); err != nil {
		return err
	}
	if len(plan.Changes) == 0 {
		fmt.Fprintln(os.Stderr, "nothing to change")
		return nil
	}
	domains := counted(len(plan.Changes), "domain")
	if dryRun || flags.yes || !isTerminal(os.Stdin) {
		flags.warnOfLosses(ctx, os.Stderr, lossesOf(plan))
	} else if err := flags.confirmLosses(ctx, "change "+domains, lossesOf(plan)); err != nil {
		return err
	}
	if dryRun {
		fmt.Fprintln(os.Stderr, "dry run:", domains, "would change")
		return ctx.Err()
	}
	return applyChanges(ctx, flags, plan.Changes)
}

// readDomainFile returns at once if ctx ends, since a read of a terminal or a pipe may never do so.
func readDomainFile(ctx context.Context, path string) (domainfile.File, error) {
	input := os.Stdin
	if path != "-" {
		opened, err := os.Open(path)
		if err != nil {
			return domainfile.File{}, err
		}
		defer opened.Close()
		input = opened
	}
	var file domainfile.File
	done := make(chan error, 1)
	go func() {
		var err error
		file, err = domainfile.Read(input)
		done <- err
	}()
	select {
	case err := <-done:
		return file, err
	case <-ctx.Done():
		return domainfile.File{}, ctx.Err()
	}
}

func refusedFile(path string, err error) error {
	if path == "-" {
		path = "standard input"
	}
	return fmt.Errorf("%s: %w\nNothing was changed", path, err)
}

// lossesOf finds for a whole file what "domain apply NAME" would ask about.
func lossesOf(plan domainfile.Plan) lossFinder {
	var requests []client.DomainSettings
	for _, change := range plan.Changes {
		requests = append(requests, change.Request)
	}
	return func(ctx context.Context, found *losses) error { return findApplyLosses(ctx, found, requests...) }
}

// applyChanges gives each domain the whole timeout, since a file may have thousands.
func applyChanges(ctx context.Context, flags *adminFlags, changes []domainfile.Change) error {
	dialling, cancel := flags.patience(ctx)
	defer cancel()
	c, err := flags.dial(dialling)
	if err != nil {
		return err
	}
	defer c.Close()
	for done, change := range changes {
		applying, cancel := flags.patience(ctx)
		_, err := c.Admin().ApplyDomain(applying, change.Request)
		cancel()
		if err != nil {
			return fmt.Errorf("domain %s: %w\nThe %s before it changed, and none after it; it is safe to repeat the command",
				change.Domain, err, counted(done, "domain"))
		}
	}
	fmt.Fprintln(os.Stderr, counted(len(changes), "domain"), "changed")
	return nil
}

func drawPlan(plan domainfile.Plan) string {
	var text strings.Builder
	for _, change := range plan.Changes {
		if change.New {
			fmt.Fprintf(&text, "+ %s\n    mode: %s\n", change.Domain, change.Mode)
		} else {
			fmt.Fprintf(&text, "~ %s\n", change.Domain)
		}
		for _, d := range change.Settings {
			fmt.Fprintf(&text, "    %s: %s%s\n", d.Setting, textIf(!change.New, d.From+" -> "), d.To)
		}
	}
	if len(plan.NotInFile) > 0 {
		fmt.Fprintf(&text, "not in the file, and left alone: %s\n", strings.Join(plan.NotInFile, ", "))
	}
	return text.String()
}
