package topology

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Modes lists the modes, which are also the names of the built-in domains.
var Modes = []wire.Mode{wire.Broadcast, wire.Fanout, wire.Priority}

// NewDomain has the default settings of a mode. They go into the log, so that a later version's defaults change nothing.
func NewDomain(name string, mode wire.Mode) wire.Domain {
	domain := wire.Domain{Name: name, Mode: mode, MaxMessageSize: 16 << 20, RetryDelay: 5 * time.Second}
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

// ApplyDomain makes a domain or changes it. A setting that is nil stays as it is.
type ApplyDomain struct {
	// New is the domain if there is none of its name. Its mode may be empty if there is.
	New        wire.Domain `json:"new"`
	ConfirmAll *bool       `json:"confirm_all,omitempty"`
}

func (s *State) applyDomain(apply *ApplyDomain) (wire.Domain, *wire.Error) {
	wanted := apply.New
	domain, exists := s.View.Domain(wanted.Name)
	switch {
	case exists && wanted.Mode != "" && wanted.Mode != domain.Mode:
		return domain, wire.Errorf(wire.CodeConflict,
			"domain %s has the mode %s, and a mode cannot be changed: make a domain of another name", domain.Name, domain.Mode)
	case exists:
		wanted = domain
	case wanted.Mode == "":
		return domain, wire.Errorf(wire.CodeInvalid, "domain %s is new, so it needs a mode: priority, fanout or broadcast", wanted.Name)
	case len(s.View.Domains) >= MaxDomains:
		return domain, wire.Errorf(wire.CodeLimit, "the cluster has %d domains, which is the limit: remove some", MaxDomains)
	}
	if apply.ConfirmAll != nil {
		wanted.ConfirmAll = *apply.ConfirmAll
	}
	if !reflect.DeepEqual(wanted, domain) {
		wanted.Version = s.View.Version + 1
		s.putDomain(wanted)
	}
	return wanted, nil
}

func (s *State) putDomain(domain wire.Domain) {
	s.change(func(v *wire.View) {
		v.Domains = append(slices.DeleteFunc(slices.Clone(v.Domains), func(d wire.Domain) bool { return d.Name == domain.Name }), domain)
		slices.SortFunc(v.Domains, func(a, b wire.Domain) int { return cmp.Compare(a.Name, b.Name) })
	})
}

func (s *State) removeDomain(name string) *wire.Error {
	switch _, exists := s.View.Domain(name); {
	case !exists:
		return wire.Errorf(wire.CodeNotFound, "there is no domain %s", name)
	case slices.Contains(Modes, wire.Mode(name)):
		return wire.Errorf(wire.CodeConflict, "domain %s is built in, and cannot be removed", name)
	case s.queuesOf[name] > 0:
		return wire.Errorf(wire.CodeConflict, "domain %s has %d queues, and only one without any can be removed: see \"ramify queue rm\"", name, s.queuesOf[name])
	}
	s.change(func(v *wire.View) {
		v.Domains = slices.DeleteFunc(slices.Clone(v.Domains), func(d wire.Domain) bool { return d.Name == name })
	})
	return nil
}

// openQueue gives a new queue to the partition that has the fewest.
func (s *State) openQueue(name string) (wire.Queue, *wire.Error) {
	queue, exists := s.Queue(name)
	switch {
	case exists:
		return queue, nil
	case queue.Domain.Name == "":
		return queue, wire.Errorf(wire.CodeNotFound,
			"there is no domain %[1]s: use priority, fanout or broadcast, or make it with \"ramify domain apply %[1]s --mode MODE\"", domainOf(name))
	case len(s.Queues) >= MaxQueues:
		return queue, wire.Errorf(wire.CodeLimit, "the cluster has %d queues, which is the limit", MaxQueues)
	case len(s.View.Partitions) < 2:
		return queue, errStarting
	}
	emptiest := slices.MinFunc(s.View.Partitions[1:], func(a, b wire.Partition) int { return cmp.Compare(s.queuesIn[a.ID], s.queuesIn[b.ID]) })
	s.LastQueue++
	queue.ID, queue.Partition = s.LastQueue, emptiest.ID
	s.Queues[name] = wire.Location{ID: queue.ID, Partition: queue.Partition}
	s.count(name, s.Queues[name], 1)
	return queue, nil
}

// removeQueue spares a queue that has taken the name since.
func (s *State) removeQueue(queue *wire.Queue) *wire.Error {
	at, exists := s.Queues[queue.Name]
	if !exists || at.ID != queue.ID {
		return nil
	}
	if len(s.View.Deleted) >= maxDeleted {
		return wire.Errorf(wire.CodeUnavailable, "%d removed queues wait for partitions that have no primary", maxDeleted)
	}
	delete(s.Queues, queue.Name)
	s.count(queue.Name, at, -1)
	s.change(func(v *wire.View) { v.Deleted = append(slices.Clone(v.Deleted), at) })
	return nil
}

func (s *State) dropped(id wire.QueueID) {
	if at := slices.IndexFunc(s.View.Deleted, func(l wire.Location) bool { return l.ID == id }); at >= 0 {
		s.change(func(v *wire.View) { v.Deleted = slices.Delete(slices.Clone(v.Deleted), at, at+1) })
	}
}
