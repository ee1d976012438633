package topology

import (
	"reflect"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
)

// Modes lists the modes, which are also the names of the built-in domains.
var Modes = []model.Mode{model.Broadcast, model.Fanout, model.Priority}

// BuiltInDomains are those that a cluster starts with.
func BuiltInDomains() (domains []model.Domain) {
	for _, mode := range append(slices.Clone(Modes), model.State, model.Stream) {
		domains = append(domains, settings.NewDomain(string(mode), mode))
	}
	return domains
}

// putDomain takes settings that were worked out from the domain of their Version, which is 0 for a new one.
func (s *State) putDomain(wanted model.Domain) (model.Domain, *model.Error) {
	domain, exists := s.View.Domain(wanted.Name)
	basis := wanted.Version
	wanted.Version = domain.Version
	switch {
	case reflect.DeepEqual(wanted, domain):
		return domain, nil
	case basis != domain.Version:
		return domain, model.Errorf(model.CodeUnavailable, "somebody else is changing domain %s", wanted.Name)
	case !exists && len(s.View.Domains) >= maxDomains:
		return domain, model.Errorf(model.CodeLimit, "the cluster has %d domains, which is the limit: remove some", maxDomains)
	case listedBytes(s.View.Domains...)-listedBytes(domain)+listedBytes(wanted) > maxListedBytes:
		return domain, model.Errorf(model.CodeLimit, "the --apps of all domains together would exceed the limit of %d MiB", maxListedBytes>>20)
	}
	wanted.Version = s.View.Version + 1
	s.setDomain(wanted)
	return wanted, nil
}

func (s *State) setDomain(wanted model.Domain) {
	s.change(func(v *model.View) {
		at, exists := v.DomainIndex(wanted.Name)
		later := v.Domains[at:]
		if exists {
			later = later[1:]
		}
		v.Domains = slices.Concat(v.Domains[:at], []model.Domain{wanted}, later)
	})
}

// listedBytes is what the domains' lists of apps take in a view.
func listedBytes(domains ...model.Domain) (bytes int) {
	for i := range domains {
		for _, app := range domains[i].Apps {
			bytes += len(app) + len(`"",`)
		}
	}
	return bytes
}

func (s *State) removeDomain(name string) *model.Error {
	switch _, exists := s.View.Domain(name); {
	case !exists:
		return model.Errorf(model.CodeNotFound, "there is no domain %s", name)
	case slices.Contains(Modes, model.Mode(name)):
		return model.Errorf(model.CodeConflict, "domain %s is built in, and cannot be removed", name)
	case s.index.QueuesOf(name) > 0:
		return model.Errorf(model.CodeConflict, "domain %s has %d queues, and only one without any can be removed: see \"ramify queue rm\"", name, s.index.QueuesOf(name))
	}
	s.change(func(v *model.View) {
		at, _ := v.DomainIndex(name)
		v.Domains = slices.Concat(v.Domains[:at], v.Domains[at+1:])
	})
	return nil
}
