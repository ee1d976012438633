package metrics

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/runner"
)

// AddLoops adds what a process's loops know. It visits them one after another, so that a scrape never holds up two.
func (m *Snapshot) AddLoops(loops *runner.Loops, view *model.View) {
	m.LongestTurn = loops.LongestTurn.Recent(time.Now())
	for _, domain := range view.Domains {
		m.Domains = append(m.Domains, domain.Name)
	}
	addCopy := func(id model.PartitionID, member *consensus.Member, syncs *tally.Durations) {
		if m.Disk != nil {
			m.Disk.Syncs.Add(syncs)
		}
		if member != nil {
			m.Partitions = append(m.Partitions, describeCopy(view, id, member))
		}
	}
	if r := loops.Topology; r != nil {
		_ = r.Call(func(t *loop.Topology) { addCopy(model.TopologyPartition, t.Member(), &r.Syncs) })
	}
	for _, r := range loops.All() {
		_ = r.Call(func(p *loop.Partition) {
			addCopy(p.Partition, p.Member(), &r.Syncs)
			for domain, traffic := range p.Traffic() {
				m.Traffic.Of(domain).Add(traffic)
			}
		})
		surveyInSteps(r, &m.Survey)
	}
}

// surveyInSteps takes a turn of the loop for each step, so that messages wait for one step at most.
// It ends early if the primary's term does.
func surveyInSteps(r *runner.Partition, survey *tally.Survey) {
	var surveyed *primary.Partition
	step, stop := iter.Pull(func(yield func(struct{}) bool) {
		surveyed.Survey(survey, func() bool { return yield(struct{}{}) })
	})
	defer stop()
	for more := true; more; {
		more = false
		_ = r.Call(func(p *loop.Partition) {
			surveyed = cmp.Or(surveyed, p.Primary())
			if surveyed != nil && surveyed == p.Primary() {
				_, more = step()
			}
		})
	}
}

func describeCopy(view *model.View, id model.PartitionID, member *consensus.Member) Partition {
	p := Partition{ID: int(id), Leading: member.Leading(), HasLeader: member.Leader() != 0, Term: member.Term()}
	if !p.Leading {
		return p
	}
	// A copy that is leaving is not shown: its lag does not matter, and it may be on the node of the one that replaces it.
	want, _ := view.Partition(id)
	for _, c := range member.Copies() {
		if node, known := view.Node(c.ID.Node()); known && (slices.Contains(want.Voters, c.ID) || slices.Contains(want.Learners, c.ID)) {
			p.Copies = append(p.Copies, Copy{Node: node.Name, CaughtUp: c.CaughtUp, Behind: c.Behind})
		}
	}
	return p
}
