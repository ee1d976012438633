package main

import (
	"context"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
)

func newDomainCommand() *cobra.Command {
	return newGroupCommand("domain", "Make, list, export and remove domains, which give queues their mode and settings",
		newDomainApplyCommand(),
		newDomainExportCommand(),
		newClusterView(client.Admin.Domains, drawDomains, &cobra.Command{
			Use:     "ls",
			Short:   "List the domains, with each setting that is not off",
			Example: "  ramify domain ls\n  ramify domain ls --json",
		}),
		newRemoveCommand("domain", client.Admin.RemoveDomain, &cobra.Command{
			Use:     "rm NAME",
			Short:   "Remove a domain that has no queue",
			Example: "  ramify domain rm orders --yes",
		}))
}

func newDomainApplyCommand() *cobra.Command {
	var flags adminFlags
	var settings client.DomainSettings
	var file string
	var dryRun bool
	cmd := flags.addToView(&cobra.Command{
		Use:   "apply [NAME]",
		Short: "Make a domain or change its settings, or do so for all those in a file",
		Long: `Make a domain, whose queues are named NAME/queue, or change one. It is safe to repeat.
A setting that is left out stays as it is. The value none, off or 0 undoes one, and so does
--spill=false. A change applies at once, to every queue of the domain. The mode cannot be changed,
except that of the domains named stream and state while they have no queue.
On a terminal it asks first if a lower --ttl, --dead-ttl, --retain or --retain-bytes would drop messages at once.

With --file it takes no NAME, and brings each domain of a YAML file to the settings there. "domain export"
prints such a file. A setting that the file leaves out returns to its default. It checks the whole file,
prints the difference, and then makes the changes. It removes no domain.`,
		Example: `  ramify domain apply orders --mode fanout --apps billing,audit --retain 7d
  ramify domain apply mail --mode priority --max-bytes 2GiB --ttl 1h --ordered
  ramify domain apply sessions --mode state --ttl 30m
  ramify domain apply mail --ttl none --ordered=false
  ramify domain apply --file domains.yaml --dry-run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case file != "" && (len(args) > 0 || !reflect.ValueOf(settings).IsZero()):
				return usageErrorf("--file takes no NAME and no setting: write those in the file")
			case file != "":
				return applyDomainFile(cmd.Context(), &flags, file, dryRun)
			case dryRun:
				return usageErrorf("--dry-run needs --file")
			case len(args) == 0:
				return usageErrorf("NAME is missing: give a domain's name, or --file")
			}
			settings.Name = args[0]
			if extension := filepath.Ext(args[0]); (extension == ".yaml" || extension == ".yml") && reflect.DeepEqual(settings, client.DomainSettings{Name: args[0]}) {
				return usageErrorf("%.140q is taken for a domain's name: to apply a file, use --file", args[0])
			}
			if err := model.CheckName("domain", settings.Name); err != nil {
				return asUsage(err)
			}
			if settings.Mode != "" && !slices.Contains(model.Modes, model.Mode(settings.Mode)) {
				return usageErrorf("%.40q is not a mode: use %s", settings.Mode, model.ModeNames)
			}
			if !slices.Contains([]client.Confirm{"", client.ConfirmQuorum, client.ConfirmAll}, settings.Confirm) {
				return usageErrorf("--confirm is quorum or all, not %.40q", settings.Confirm)
			}
			find := func(ctx context.Context, found *losses) error { return findApplyLosses(ctx, found, settings) }
			return flags.changeAfterLosses(cmd.Context(), "change domain "+settings.Name, find, func(ctx context.Context, admin client.Admin) error {
				domain, err := admin.ApplyDomain(ctx, settings)
				if err != nil {
					return err
				}
				return show(domain, flags.json, drawDomain)
			})
		},
	})
	addSettingFlags(cmd.Flags(), &settings)
	cmd.Flags().StringVar(&file, "file", "", "apply the domains of this YAML `FILE`; - is standard input")
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "with --file, check it and print the difference, but change nothing")
	return cmd
}

func drawDomain(domain client.Domain) string {
	facts := table{{"domain", domain.Name}, {"mode", string(domain.Mode)}, {"queues", commas(domain.Queues)}}
	return append(facts, settingTexts(domain)...).String()
}

func drawDomains(domains []client.Domain) string {
	rows := table{{"DOMAIN", "MODE", "QUEUES", "SETTINGS"}}
	for _, domain := range domains {
		var set []string
		for _, setting := range settingTexts(domain) {
			set = append(set, strings.Join(setting, "="))
		}
		rows.add(domain.Name, string(domain.Mode), commas(domain.Queues), strings.Join(set, " "))
	}
	return rows.String()
}
