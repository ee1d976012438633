package topology

import (
	"reflect"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
)

// BuiltInDomains are those that a new cluster starts with, by name: one for each mode.
func BuiltInDomains() (domains []model.Domain) {
	for _, mode := range slices.Sorted(slices.Values(model.Modes)) {
		domains = append(domains, settings.NewDomain(string(mode), mode))
	}
	return domains
}

// IsReplaceable reports whether a name is that of a built-in domain which may be removed, or be given another mode while
// it has no queue. Programs that were written before there were streams may use these two names for domains of their own.
func IsReplaceable(name string) bool { return model.Mode(name).Followed() }

// CheckMode refuses a mode that some node of the cluster may not know.
func CheckMode(view *model.View, mode model.Mode) *model.Error {
	if mode.Followed() && view.Level < model.Level3 {
		return model.Errorf(model.CodeVersion, "the mode %s needs a cluster at level %d, and this one is at level %d: "+
			"upgrade the nodes that \"ramify status\" names", mode, model.Level3, view.Level.Number())
	}
	return nil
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
	case exists && wanted.Mode != domain.Mode && s.index.QueuesOf(wanted.Name) > 0:
		return domain, model.Errorf(model.CodeConflict, "domain %s has the mode %s, which cannot be changed while it has queues: "+
			"remove them with \"ramify queue rm\", or make a domain of another name", wanted.Name, domain.Mode)
	}
	domains, listedBytes := len(s.View.Domains), ListedBytes(wanted.Apps)-ListedBytes(domain.Apps)
	if !exists {
		domains++
	}
	for i := range s.View.Domains {
		listedBytes += ListedBytes(s.View.Domains[i].Apps)
	}
	if err := CheckDomainTotals(domains, listedBytes); err != nil {
		return domain, err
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

// CheckDomainTotals refuses a change after which a cluster would have so many domains, with so many ListedBytes in all.
func CheckDomainTotals(domains, listedBytes int) *model.Error {
	switch {
	case domains > maxDomains:
		return model.Errorf(model.CodeLimit, "the cluster would have more than %d domains, which is the limit: remove some", maxDomains)
	case listedBytes > maxListedBytes:
		return model.Errorf(model.CodeLimit, "the --apps of all domains together would exceed the limit of %d MiB", maxListedBytes>>20)
	}
	return nil
}

// ListedBytes is what a domain's list of apps takes in a view.
func ListedBytes(apps []string) (bytes int) {
	for _, app := range apps {
		bytes += len(app) + len(`"",`)
	}
	return bytes
}

func (s *State) removeDomain(name string) *model.Error {
	switch _, exists := s.View.Domain(name); {
	case !exists:
		return model.Errorf(model.CodeNotFound, "there is no domain %s", name)
	case slices.Contains(model.Modes, model.Mode(name)) && !IsReplaceable(name):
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
