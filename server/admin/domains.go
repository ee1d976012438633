package admin

import (
	"context"
	"slices"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/settings"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/runner"
	"github.com/ramify-mq/ramify/topology"
)

func (s domainService) list(ctx context.Context) (domains []client.Domain, err error) {
	found, err := s.Calls.LookUp(ctx, calls.Query{AllDomains: true})
	if err != nil {
		return nil, err
	}
	for i, domain := range found.View.Domains {
		domains = append(domains, describeDomain(domain, found.QueuesOf[i]))
	}
	return domains, nil
}

// apply works the new settings out here, so that the topology's log holds outcomes, and no rule that a later
// version might change. If another change gets in between, the caller is asked to try again.
func (s domainService) apply(ctx context.Context, origin rpc.Origin, settings client.DomainSettings) (client.Domain, error) {
	found, err := s.Calls.LookUp(ctx, calls.Query{Domain: settings.Name})
	if err != nil {
		return client.Domain{}, err
	}
	domain, err := domainToChange(found.View, settings.Name, model.Mode(settings.Mode))
	if err == nil {
		domain, err = changed(domain, settings, found.View.Level)
	}
	if err != nil {
		return client.Domain{}, err
	}
	result, err := s.Calls.Propose(ctx, topology.Command{PutDomain: &domain, Change: origin.Change})
	if err != nil {
		return client.Domain{}, err
	}
	s.putInForce(ctx, found.View, result.Domain)
	if settings.MaxDomainBytes != nil {
		s.Controller.EnforceQuotas(ctx)
	}
	return describeDomain(result.Domain, result.Queues), nil
}

func (s domainService) remove(ctx context.Context, origin rpc.Origin, named wire.Named) (struct{}, error) {
	return s.proposeNamed(ctx, "domain", named.Name, topology.Command{RemoveDomain: named.Name, Change: origin.Change})
}

// configuration is a domain on its way to the primary of a partition.
type configuration struct {
	Partition model.PartitionID `json:"partition"`
	Domain    model.Domain      `json:"domain"`
}

// putInForce gives new settings to every primary. It does not wait long, since one that it misses takes them from the view.
func (s domainService) putInForce(ctx context.Context, view *model.View, domain model.Domain) {
	ctx, cancel := context.WithTimeout(ctx, calls.NodePatience)
	defer cancel()
	_ = runner.EachPartition(view, func(p model.Partition) error {
		return rpc.Tell(ctx, s.Calls.PrimaryOf(p.ID), methodConfigure, configuration{p.ID, domain})
	})
}

func (s domainService) configureHere(ctx context.Context, c configuration) (struct{}, error) {
	return struct{}{}, s.Loops.InPrimary(ctx, c.Partition, func(p *loop.Partition, done func(error)) {
		p.Primary().Configure(c.Domain)
		p.Primary().WhenConfigured(c.Domain.Name, runner.AsPrimary(done))
	})
}

// domainToChange returns the domain that settings are applied to: the one that exists, or one with the defaults of a mode.
func domainToChange(view *model.View, name string, mode model.Mode) (model.Domain, error) {
	domain, exists := view.Domain(name)
	switch badName := model.CheckName("domain", name); {
	case badName != nil:
		return domain, badName
	case mode != "" && !slices.Contains(model.Modes, mode):
		return domain, model.Errorf(model.CodeInvalid, "%.100q is not a mode: choose %s", mode, model.ModeNames)
	case exists && (mode == "" || mode == domain.Mode):
		return domain, nil
	case view.Version == 0:
		return domain, model.Errorf(model.CodeUnavailable, "the cluster is starting")
	case topology.CheckMode(view, mode) != nil:
		return domain, topology.CheckMode(view, mode)
	// Below level 3, some node may apply a new mode without checking that the domain has no queue.
	case exists && (!topology.IsReplaceable(name) || view.Level < model.Level3):
		return domain, model.Errorf(model.CodeConflict,
			"domain %s has the mode %s, and a mode cannot be changed: make a domain of another name", name, domain.Mode)
	case model.CheckNewName("domain", name) != nil:
		return domain, model.CheckNewName("domain", name)
	case mode == "":
		return domain, model.Errorf(model.CodeInvalid, "domain %s is new, so it needs a mode: %s", name, model.ModeNames)
	}
	fresh := settings.NewDomain(name, mode)
	fresh.Version = domain.Version
	return fresh, nil
}
