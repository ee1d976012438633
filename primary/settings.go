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
// It passes over all the queues, and declares again each one that has older settings.
type settings struct {
	partition *Partition
	domains   map[string]*model.Domain
	// While passing is set, the queues from next on may have older settings.
	passing bool
	next    model.QueueID
	// round has the last declaration.
	round uint64
	// waiting is called at the end of the pass.
	waiting []func()
}

// latest returns the settings that it is given, unless it knows later ones.
func (s *settings) latest(domain *model.Domain) *model.Domain {
	if known := s.domains[domain.Name]; known != nil && known.Mode == domain.Mode && known.Version > domain.Version {
		return known
	}
	return domain
}

// Configure takes the settings of some domains, and ignores those that are no newer than what it has.
func (p *Partition) Configure(domains ...model.Domain) {
	s := &p.settings
	for _, domain := range domains {
		if known := s.domains[domain.Name]; known == nil || domain.Version > known.Version {
			s.domains[domain.Name] = new(domain)
			s.passing, s.next = true, 0
		}
	}
}

// WhenConfigured calls done when every queue of a domain has the settings that Configure was given, or the term has ended.
func (p *Partition) WhenConfigured(domain string, done func(applied bool)) {
	unfinished := func(q *replica.Queue) bool { return q.Domain.Name == domain && q.Busy() && !p.state.Deleted(q.ID) }
	finished := func() bool { return !slices.ContainsFunc(p.rounds.busy, unfinished) }
	p.settings.waiting = append(p.settings.waiting, func() { p.rounds.submit(replica.Op{Kind: replica.OpBarrier}, done, finished) })
	p.settings.answerWaiting()
}

func (s *settings) answerWaiting() {
	if s.passing && !s.partition.closed {
		return
	}
	waiting := s.waiting
	s.waiting = nil
	for _, answer := range waiting {
		answer()
	}
}

func (s *settings) redeclareIfOld(q *replica.Queue) (declared bool) {
	if q == nil || s.latest(&q.Domain) == &q.Domain {
		return false
	}
	s.round = s.partition.rounds.add(replica.Op{Kind: replica.OpDeclare, Queue: q.ID, Declared: new(q.Queue)})
	return true
}

// flush goes on with the pass. It first waits until its last declarations are applied, so that the declarations
// of many queues do not pile up in the log ahead of a put.
func (s *settings) flush(budget *work.Budget) (unfinished bool) {
	if !s.passing || s.round > s.partition.rounds.applied {
		return false
	}
	declared := 0
	for i, q := range s.partition.state.QueuesFrom(s.next) {
		if i > 0 && (budget.Spent() || declared >= declaresInRound) {
			s.next = q.ID
			return declared == 0
		}
		budget.Spend(work.Item)
		if s.redeclareIfOld(q) {
			declared += 1 + len(s.latest(&q.Domain).Apps)/16
		}
	}
	s.passing = false
	s.answerWaiting()
	return false
}
