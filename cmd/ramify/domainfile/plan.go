package domainfile

import (
	"cmp"
	"slices"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/topology"
)

// Cluster is what a file is written from, and compared with.
type Cluster struct {
	Domains []client.Domain
	// Level decides which modes and settings may be used.
	Level model.Level
}

// Plan is the difference between a file and a cluster.
type Plan struct {
	// Changes are in an order in which the cluster accepts them all.
	Changes []Change `json:"changes"`
	// Unchanged names the file's other domains, and NotInFile the cluster's other domains.
	Unchanged []string `json:"unchanged"`
	NotInFile []string `json:"not_in_file"`
}

// Change is a domain that is made, or whose settings change.
type Change struct {
	Domain string      `json:"domain"`
	Mode   client.Mode `json:"mode"`
	New    bool        `json:"new"`
	// Settings has those that differ. For a new domain, it has those that are not off.
	Settings []Difference `json:"settings"`
	// Request makes the change.
	Request client.DomainSettings `json:"-"`

	line int
	// growth is what the change adds to the size of all domains' lists of apps. It may be negative.
	growth int
}

// Difference is one setting's change, with its values as a file has them. From is empty in a new domain.
type Difference struct {
	Setting string `json:"setting"`
	From    string `json:"from,omitempty"`
	To      string `json:"to"`
}

// Plan works out what a file would change. If the cluster would refuse any part of it, the error has that part's line.
func (c Cluster) Plan(file File) (Plan, error) {
	others := map[string]*client.Domain{}
	for i, domain := range c.Domains {
		others[domain.Name] = &c.Domains[i]
	}
	plan := Plan{Changes: []Change{}, Unchanged: []string{}, NotInFile: []string{}}
	for _, domain := range file.domains {
		existing := others[domain.name]
		delete(others, domain.name)
		wanted, err := c.outcome(domain, existing)
		if err != nil {
			return Plan{}, err
		}
		change := compare(existing, wanted)
		change.line = domain.line
		change.Request = domain.requestFor(existing, wanted)
		if change.New || len(change.Settings) > 0 {
			plan.Changes = append(plan.Changes, change)
		} else {
			plan.Unchanged = append(plan.Unchanged, domain.name)
		}
	}
	for _, domain := range c.Domains {
		if others[domain.Name] != nil {
			plan.NotInFile = append(plan.NotInFile, domain.Name)
		}
	}
	// Lists of apps that shrink go first, since others may need their room.
	slices.SortStableFunc(plan.Changes, func(a, b Change) int { return cmp.Compare(min(a.growth, 0), min(b.growth, 0)) })
	return plan, c.checkTotals(plan.Changes)
}

// outcome returns the domain that a file asks for. existing is nil if it is new.
func (c Cluster) outcome(domain declared, existing *client.Domain) (client.Domain, error) {
	withFirst := func(count int) (client.Domain, error) {
		return admin.Preview(request(domain.name, domain.mode, domain.values[:count]), existing, c.Level)
	}
	wanted, refusal := withFirst(len(domain.values))
	// An earlier release may have accepted what this one refuses. Such a domain can stay as it is.
	if refusal == nil || existing != nil && domain.asksForNoChange(*existing, wanted) {
		return wanted, nil
	}
	// A refusal does not say which setting it is about. The one to blame is that with which it first appears.
	line := domain.modeLine
	for count := len(domain.values); count > 0; count-- {
		if _, without := withFirst(count - 1); without == nil || without.Error() != refusal.Error() {
			line = domain.values[count-1].line
			break
		}
	}
	return wanted, errorAt(line, "%w", refusal)
}

// asksForNoChange looks at the file's own values too, since one that was refused may be missing from wanted.
func (d declared) asksForNoChange(existing, wanted client.Domain) bool {
	present := valuesOf(existing)
	for _, v := range slices.Concat(d.values, valuesOf(wanted)) {
		if !slices.ContainsFunc(present, v.equals) {
			return false
		}
	}
	return wanted.Mode == existing.Mode
}

// requestFor gives every setting that the file has, or that is on before or after the change, so that none keeps its old value.
// It leaves out the rest, since a server takes a value that it is given for a choice, which a default no longer replaces.
func (d declared) requestFor(existing *client.Domain, wanted client.Domain) client.DomainSettings {
	before := valuesOf(*cmp.Or(existing, &wanted))
	var given []value
	for i, v := range valuesOf(wanted) {
		if !v.isOff() || !before[i].isOff() || slices.ContainsFunc(d.values, v.isOfSameSetting) {
			given = append(given, v)
		}
	}
	return request(wanted.Name, wanted.Mode, given)
}

func compare(existing *client.Domain, wanted client.Domain) Change {
	values := valuesOf(wanted)
	change := Change{Domain: wanted.Name, Mode: wanted.Mode, New: existing == nil, Settings: []Difference{}, growth: topology.ListedBytes(wanted.Apps)}
	if change.New {
		for _, v := range slices.DeleteFunc(values, value.isOff) {
			change.Settings = append(change.Settings, Difference{Setting: v.setting.Flag, To: v.String()})
		}
		return change
	}
	change.growth -= topology.ListedBytes(existing.Apps)
	for i, old := range valuesOf(*existing) {
		if from, to := old.String(), values[i].String(); from != to {
			change.Settings = append(change.Settings, Difference{old.setting.Flag, from, to})
		}
	}
	return change
}

// checkTotals finds the first change that would take the cluster past a limit on all its domains together.
func (c Cluster) checkTotals(changes []Change) error {
	domains, listedBytes := len(c.Domains), 0
	for _, domain := range c.Domains {
		listedBytes += topology.ListedBytes(domain.Apps)
	}
	for _, change := range changes {
		if change.New {
			domains++
		}
		listedBytes += change.growth
		if err := topology.CheckDomainTotals(domains, listedBytes); err != nil {
			return errorAt(change.line, "%w", err)
		}
	}
	return nil
}
