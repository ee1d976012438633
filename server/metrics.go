package server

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
	"github.com/ramify-mq/ramify/server/metrics"
)

// snapshot visits the loops one after another, so that a scrape never holds up two.
func (s *Server) snapshot() *metrics.Snapshot {
	view := s.view.Load()
	m := &metrics.Snapshot{Name: s.self.Name, Role: string(s.identity.Member().Role), Ready: s.unready(s.life) == "",
		Traffic: tally.Book{}, Connections: s.sessions.count(), HTTPConnections: s.web.Connections(),
		Expiries: map[string]time.Time{"cluster": s.identity.Expires()}}
	m.Memory, m.LongestTurn = s.budget, s.longestTurn.Recent(time.Now())
	m.UplinksUp, m.Uplinks = s.uplinks.linksUp()
	if s.userCertificate != nil {
		if leaf := s.userCertificate.Current().Leaf; leaf != nil {
			m.Expiries["http"] = leaf.NotAfter
		}
	}
	if s.redis != nil {
		m.Redis = s.redis.Counts()
	}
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
	if s.dir != nil {
		m.Disk = &metrics.Disk{Free: s.reserve.Free(), Full: (*surroundings)(s).PutRefusal() != nil}
		_ = s.topology.call(func(t *loop.Topology) { addCopy(model.TopologyPartition, t.Member(), &s.topology.syncs) })
	}
	for _, r := range s.partitions.all() {
		_ = r.call(func(p *loop.Partition) {
			addCopy(p.Partition, p.Member(), &r.syncs)
			for domain, traffic := range p.Traffic() {
				m.Traffic.Of(domain).Add(traffic)
			}
		})
		surveyInSteps(r, &m.Survey)
	}
	return m
}

// surveyInSteps takes a turn of the loop for each step, so that messages wait for one step at most.
// It ends early if the primary's term does.
func surveyInSteps(r *partitionRunner, survey *tally.Survey) {
	var surveyed *primary.Partition
	step, stop := iter.Pull(func(yield func(struct{}) bool) {
		surveyed.Survey(survey, func() bool { return yield(struct{}{}) })
	})
	defer stop()
	for more := true; more; {
		more = false
		_ = r.call(func(p *loop.Partition) {
			surveyed = cmp.Or(surveyed, p.Primary())
			if surveyed != nil && surveyed == p.Primary() {
				_, more = step()
			}
		})
	}
}

func describeCopy(view *model.View, id model.PartitionID, member *consensus.Member) metrics.Partition {
	p := metrics.Partition{ID: int(id), Leading: member.Leading(), HasLeader: member.Leader() != 0, Term: member.Term()}
	if !p.Leading {
		return p
	}
	// A copy that is on its way out is nobody's worry, and may be on the node of the one that replaces it.
	want, _ := view.Partition(id)
	for _, c := range member.Copies() {
		if node, known := view.Node(c.ID.Node()); known && (slices.Contains(want.Voters, c.ID) || slices.Contains(want.Learners, c.ID)) {
			p.Copies = append(p.Copies, metrics.Copy{Node: node.Name, CaughtUp: c.CaughtUp, Behind: c.Behind})
		}
	}
	return p
}

func (ss *sessions) count() map[metrics.Connection]int {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	counts := map[metrics.Connection]int{}
	for s := range ss.all {
		counts[metrics.Connection{Role: string(s.who.Role), Transport: s.link.Transport()}]++
	}
	return counts
}
