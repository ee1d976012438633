package metrics

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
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
	gauge(&m.ofLoops, "longest_turn_seconds", "The longest that a partition's queues have waited for one pass of its loop, in the last minute or two.",
		loops.LongestTurn.Recent(time.Now()).Seconds(), nil)
	for _, domain := range view.Domains {
		m.Domains = append(m.Domains, domain.Name)
	}
	addCopy := func(id model.PartitionID, member *consensus.Member, syncs *tally.Durations) {
		if m.Disk != nil {
			m.Disk.Syncs.Add(syncs)
		}
		if member != nil {
			m.ofLoops.addCopy(view, id, member)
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

// addCopy shows a node's copy of a Raft group and, if that leads, how far the others are.
func (s *series) addCopy(view *model.View, id model.PartitionID, member *consensus.Member) {
	partition := strconv.Itoa(int(id))
	of := labels{"partition": partition}
	gauge(s, "partition_primary", "1 if this node's copy leads the partition. Partition 0 is the topology.", oneIf(member.Leading()), of)
	gauge(s, "partition_has_primary", "1 if this node's copy is in touch with a primary.", oneIf(member.Leader() != 0), of)
	gauge(s, "partition_term", "The Raft term, which rises with each election.", member.Term(), of)
	if !member.Leading() {
		return
	}
	// A copy that is leaving is not shown: its lag does not matter, and it may be on the node of the one that replaces it.
	want, _ := view.Partition(id)
	for _, c := range member.Copies() {
		if node, known := view.Node(c.ID.Node()); known && (slices.Contains(want.Voters, c.ID) || slices.Contains(want.Learners, c.ID)) {
			of := labels{"partition": partition, "node": node.Name}
			gauge(s, "copy_lag_entries", "Committed entries of the log that a copy lacks, as its primary sees it.", c.Behind, of)
			gauge(s, "copy_caught_up", "1 if a copy answers its primary and is at most a second behind.", oneIf(c.CaughtUp), of)
		}
	}
}
