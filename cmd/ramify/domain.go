package main

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
)

func newDomainCommand() *cobra.Command {
	return newGroupCommand("domain", "Make, list and remove domains, which give queues their mode",
		newDomainApplyCommand(), newDomainListCommand(), newDomainRemoveCommand())
}

func newDomainApplyCommand() *cobra.Command {
	var flags adminFlags
	var mode, confirm string
	cmd := &cobra.Command{
		Use:   "apply NAME",
		Short: "Make a domain, or change its settings",
		Long: `Make a domain, whose queues are named NAME/queue, or change one. It is safe to repeat.
A setting that is left out stays as it is. A domain's mode cannot be changed.`,
		Example: `  ramify domain apply orders --mode fanout
  ramify put orders/eu hello`,
		Args: arguments("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			settings := client.DomainSettings{Name: args[0], Mode: client.Mode(mode), Confirm: client.Confirm(confirm)}
			if err := wire.CheckName("domain", settings.Name); err != nil {
				return exitError{exitUsage, err}
			}
			if !slices.Contains([]client.Mode{"", client.Priority, client.Fanout, client.Broadcast}, settings.Mode) {
				return usageErrorf("%.40q is not a mode: use priority, fanout or broadcast", mode)
			}
			if !slices.Contains([]client.Confirm{"", client.ConfirmQuorum, client.ConfirmAll}, settings.Confirm) {
				return usageErrorf("--confirm is quorum or all, not %.40q", confirm)
			}
			return flags.change(cmd.Context(), func(ctx context.Context, admin client.Admin) error {
				domain, err := admin.ApplyDomain(ctx, settings)
				if err != nil {
					return err
				}
				return show(domain, flags.json, func(domain client.Domain) string { return drawDomains([]client.Domain{domain}) })
			})
		},
	}
	flags.addViewFlags(cmd)
	cmd.Flags().StringVar(&mode, "mode", "", "`priority|fanout|broadcast`; a new domain needs it")
	cmd.Flags().StringVar(&confirm, "confirm", "", "give a receipt when a `quorum|all` of the copies have synced the message (default quorum)")
	return cmd
}

func newDomainListCommand() *cobra.Command {
	var flags adminFlags
	cmd := &cobra.Command{
		Use:     "ls",
		Short:   "List the domains",
		Example: "  ramify domain ls\n  ramify domain ls --json",
		Args:    arguments(),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return flags.call(cmd.Context(), func(ctx context.Context, admin client.Admin) error {
				domains, err := admin.Domains(ctx)
				if err != nil {
					return err
				}
				return show(domains, flags.json, drawDomains)
			})
		},
	}
	flags.addViewFlags(cmd)
	return cmd
}

func drawDomains(domains []client.Domain) string {
	rows := table{{"DOMAIN", "MODE", "CONFIRM", "QUEUES", "MAX MESSAGE", "RETAINS"}}
	for _, domain := range domains {
		rows.add(domain.Name, string(domain.Mode), string(domain.Confirm), commas(domain.Queues), sizeText(domain.MaxMessageSize), describeRetention(domain))
	}
	return rows.String()
}

func describeRetention(domain client.Domain) string {
	var limits []string
	if domain.Retain > 0 {
		limits = append(limits, strings.Replace(domain.Retain.String(), "h0m0s", "h", 1))
	}
	if domain.RetainBytes > 0 {
		limits = append(limits, sizeText(domain.RetainBytes))
	}
	if len(limits) == 0 {
		return "nothing"
	}
	return strings.Join(limits, ", ")
}

func newDomainRemoveCommand() *cobra.Command {
	var flags adminFlags
	cmd := &cobra.Command{
		Use:     "rm NAME",
		Short:   "Remove a domain that has no queue",
		Example: "  ramify domain rm orders --yes",
		Args:    arguments("NAME"),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.remove(cmd.Context(), "domain", args[0], client.Admin.RemoveDomain)
		},
	}
	flags.addFlags(cmd)
	return cmd
}
