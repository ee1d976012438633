package topology

import (
	"reflect"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Modes lists the modes, which are also the names of the built-in domains.
var Modes = []wire.Mode{wire.Broadcast, wire.Fanout, wire.Priority}

// NewDomain has the default settings of a mode. They go into the log, so that a later version's defaults change nothing.
func NewDomain(name string, mode wire.Mode) wire.Domain {
	domain := wire.Domain{Name: name, Mode: mode, MaxMessageSize: 16 << 20, IdleDelete: 30 * time.Minute}
	if mode != wire.Broadcast {
		domain.MaxAttempts, domain.RetryDelay, domain.AckTimeout, domain.Dedup = 5, 5*time.Second, 30*time.Minute, 2*time.Minute
	}
	if mode == wire.Fanout {
		domain.Retain, domain.RetainBytes = 24*time.Hour, 1<<30
	}
	return domain
}

// BuiltInDomains are those that a cluster starts with.
func BuiltInDomains() (domains []wire.Domain) {
	for _, mode := range Modes {
		domains = append(domains, NewDomain(string(mode), mode))
	}
	return domains
}

// putDomain takes settings that were worked out from the domain of their Version, which is 0 for a new one.
func (s *State) putDomain(wanted wire.Domain) (wire.Domain, *wire.Error) {
	domain, exists := s.View.Domain(wanted.Name)
	basis := wanted.Version
	wanted.Version = domain.Version
	switch {
	case reflect.DeepEqual(wanted, domain):
		return domain, nil
	case basis != domain.Version:
		return domain, wire.Errorf(wire.CodeUnavailable, "somebody else is changing domain %s", wanted.Name)
	case !exists && len(s.View.Domains) >= maxDomains:
		return domain, wire.Errorf(wire.CodeLimit, "the cluster has %d domains, which is the limit: remove some", maxDomains)
	case listedBytes(s.View.Domains...)-listedBytes(domain)+listedBytes(wanted) > maxListedBytes:
		return domain, wire.Errorf(wire.CodeLimit, "the --apps of all domains together would exceed the limit of %d MiB", maxListedBytes>>20)
	}
	wanted.Version = s.View.Version + 1
	s.setDomain(wanted)
	return wanted, nil
}

func (s *State) setDomain(wanted wire.Domain) {
	s.change(func(v *wire.View) {
		at, exists := v.DomainIndex(wanted.Name)
		later := v.Domains[at:]
		if exists {
			later = later[1:]
		}
		v.Domains = slices.Concat(v.Domains[:at], []wire.Domain{wanted}, later)
	})
}

// listedBytes is what the domains' lists of apps take in a view.
func listedBytes(domains ...wire.Domain) (bytes int) {
	for i := range domains {
		for _, app := range domains[i].Apps {
			bytes += len(app) + len(`"",`)
		}
	}
	return bytes
}

func (s *State) removeDomain(name string) *wire.Error {
	switch _, exists := s.View.Domain(name); {
	case !exists:
		return wire.Errorf(wire.CodeNotFound, "there is no domain %s", name)
	case slices.Contains(Modes, wire.Mode(name)):
		return wire.Errorf(wire.CodeConflict, "domain %s is built in, and cannot be removed", name)
	case s.index.QueuesOf(name) > 0:
		return wire.Errorf(wire.CodeConflict, "domain %s has %d queues, and only one without any can be removed: see \"ramify queue rm\"", name, s.index.QueuesOf(name))
	}
	s.change(func(v *wire.View) {
		at, _ := v.DomainIndex(name)
		v.Domains = slices.Concat(v.Domains[:at], v.Domains[at+1:])
	})
	return nil
}
