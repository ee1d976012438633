package primary

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// declaresInRound bounds the queues that one round gives new settings.
const declaresInRound = 256

// settings brings the partition's queues, open or not, to the latest settings of their domains.
type settings struct {
	domains map[string]*model.Domain
	// While passing is set, the queues from next on may have older ones. round is that of the last declaration.
	passing bool
	next    model.QueueID
	round   uint64
	// waiting has those who have asked to hear of the end of the pass.
	waiting []func()
}

// latest returns the settings that it is given, unless it knows later ones.
func (s *settings) latest(domain *model.Domain) *model.Domain {
	if known := s.domains[domain.Name]; known != nil && known.Mode == domain.Mode && known.Version > domain.Version {
		return known
	}
	return domain
}

// Configure takes those settings of some domains that are newer.
func (p *Partition) Configure(domains ...model.Domain) {
	s := &p.settings
	if s.domains == nil {
		s.domains = map[string]*model.Domain{}
	}
	for _, domain := range domains {
		if known := s.domains[domain.Name]; known == nil || domain.Version > known.Version {
			s.domains[domain.Name], s.passing, s.next = new(domain), true, 0
		}
	}
}

// WhenConfigured calls done when every queue of a domain has the settings that Configure was given, or the term has ended.
func (p *Partition) WhenConfigured(domain string, done func(applied bool)) {
	finished := func() bool {
		return !slices.ContainsFunc(p.busy, func(q *replica.Queue) bool { return q.Domain.Name == domain && q.Busy() && !p.state.Deleted(q.ID) })
	}
	p.settings.waiting = append(p.settings.waiting, func() { p.submit(replica.Op{Kind: replica.OpBarrier}, done, finished) })
	p.answerConfigured()
}

func (p *Partition) answerConfigured() {
	if s := &p.settings; !s.passing || p.closed {
		waiting := s.waiting
		s.waiting = nil
		for _, answer := range waiting {
			answer()
		}
	}
}

func (p *Partition) redeclareIfOld(q *replica.Queue) (declared bool) {
	if q == nil || p.settings.latest(&q.Domain) == &q.Domain {
		return false
	}
	p.settings.round = p.add(replica.Op{Kind: replica.OpDeclare, Queue: q.ID, Declared: new(q.Queue)})
	return true
}

// configureMore waits for the round of its last declarations, so that those of many queues do not pile up before a put.
func (p *Partition) configureMore(budget *work.Budget) (unfinished bool) {
	s := &p.settings
	if !s.passing || s.round > p.appliedRound {
		return false
	}
	declared := 0
	for i, q := range p.state.QueuesFrom(s.next) {
		if i > 0 && (budget.Spent() || declared >= declaresInRound) {
			s.next = q.ID
			return declared == 0
		}
		budget.Spend(work.Item)
		if p.redeclareIfOld(q) {
			declared += 1 + len(s.latest(&q.Domain).Apps)/16
		}
	}
	s.passing = false
	p.answerConfigured()
	return false
}
