package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/topology"
)

// server is a node or a proxy. It wires the real loops together as package server does, and is their loop.Process.
type server struct {
	*process
	machine *machine
	// id is 0, and dir nil, in a proxy.
	id   model.NodeID
	dir  *storage.Dir
	view *model.View
	// bootedAt is where its steady clock began, which has nothing to do with the date.
	bootedAt time.Time

	topology runnerOf[*loop.Topology]
	// partitions has only those with a queue. The others would spend a run on heartbeats.
	partitions []*runnerOf[*loop.Partition]
	runners    []*runner
	uplinks    []*uplink
	sessions   []*session
	observed   []*observedChannel
}

func startServer(m *machine) *server {
	s := &server{process: m.newProcess(m.name), machine: m, id: m.id, view: new(model.View)}
	s.bootedAt = time.Unix(int64(m.IntN(1e6)), 0)
	m.server = s
	m.level = m.nextLevel
	s.log("%s starts with the ID %d", s.name, s.id)
	return s
}

func (s *server) clock() time.Time { return s.bootedAt.Add(s.elapsed()) }

func (s *server) openProxy(view *model.View) {
	s.addPartitions()
	if s.machine.upstream != nil {
		s.addUplink(0, s.machine.upstream)
	}
	s.publish(view)
}

func (s *server) openNode() {
	if err := s.openTopology(); err != nil {
		s.stop(err)
		return
	}
	s.addPartitions()
	state, _ := s.topology.loop.State()
	s.publish(state.CurrentView())
	if s.view.Version == 0 {
		for _, seed := range s.machine.seeds {
			s.linkTo(seed)
		}
	}
	s.after(s.between(0, consensus.TickEvery), s.tick)
}

func (s *server) openTopology() (err error) {
	if s.dir, err = storage.OpenDir(s.machine.disk.Process(), "/data"); err != nil {
		return err
	}
	var founding *topology.Found
	if s.id == topology.FirstNode {
		founding = &topology.Found{First: *s.machine.joining(), Copies: s.shape.copies, Domains: topology.BuiltInDomains()}
		if s.machine.level >= model.Level2 {
			founding.Level = s.machine.level
		}
	}
	t := &s.topology
	t.server = s
	t.loop = loop.NewTopology(t.config(model.TopologyPartition), founding, s.publish)
	err = t.loop.Open(model.NewCopyID(s.id, s.machine.topologySerial))
	t.core = t.loop
	s.runners = append(s.runners, &t.runner)
	return err
}

func (s *server) addPartitions() {
	for _, id := range s.shape.partitions {
		p := &runnerOf[*loop.Partition]{runner: runner{server: s}}
		p.loop = loop.NewPartition(p.config(id))
		p.core = p.loop
		s.partitions = append(s.partitions, p)
		s.runners = append(s.runners, &p.runner)
	}
}

func (s *server) partition(id model.PartitionID) *runnerOf[*loop.Partition] {
	return s.partitions[slices.Index(s.shape.partitions, id)]
}

// runner is that of a group's loop.
func (s *server) runner(id model.PartitionID) *runner {
	if id == model.TopologyPartition {
		return &s.topology.runner
	}
	return &s.partition(id).runner
}

// member is the node's copy of a group, or nil.
func (s *server) member(id model.PartitionID) *consensus.Member { return s.runner(id).core.Member() }

func (s *server) tick() {
	for _, r := range s.runners {
		if !s.dead && r.core.Member() != nil {
			r.turn(true)
		}
	}
	s.after(consensus.TickEvery, s.tick)
}

func (s *server) publish(view *model.View) {
	if view.Version <= s.view.Version {
		return
	}
	s.view = view
	s.log("%s has view %d", s.name, view.Version)
	s.followNodes()
	for _, session := range slices.Clone(s.sessions) {
		session.tell(view)
	}
	for _, p := range s.partitions {
		p.post(func() {
			if err := p.loop.SetView(view); err != nil {
				want, _ := view.Partition(p.loop.Partition)
				s.Failed(want.ID, want.CopyOn(s.id), err)
			}
		})
	}
}

// stop ends a node that cannot go on. Only a fault of the simulation's making may bring that about.
func (s *server) stop(err error) {
	switch {
	case s.dead:
	case !errors.Is(err, errSyncFailed):
		s.history.Report(stopped, "%s: %v", s.name, err)
		s.die()
	case s.oneIn(2):
		s.machine.cutPower(s.spell())
	default:
		s.machine.kill(s.spell())
	}
}

// Failed has a damaged or forgetful copy replaced. Otherwise the node runs on for a moment, as a real one does while it closes.
func (s *server) Failed(partition model.PartitionID, id model.CopyID, err error) {
	_, corrupt := errors.AsType[*storage.CorruptError](err)
	switch forgetful := errors.Is(err, consensus.ErrForgetful); {
	case corrupt && s.damaged && partition != model.TopologyPartition:
		s.counts["damage found"]++
		s.renew(partition, id)
	case forgetful && s.wentBack == s.machine && partition == model.TopologyPartition:
		s.counts["older topologies found"]++
		s.renewTopology(id)
	case forgetful && s.wentBack == s.machine:
		s.counts["older copies found"]++
		s.renew(partition, id)
	default:
		s.after(s.between(0, 50*ms), func() { s.stop(err) })
	}
}

func (s *server) renew(partition model.PartitionID, damaged model.CopyID) {
	if want, _ := s.view.Partition(partition); want.CopyOn(s.id) == damaged {
		s.propose(s.process, topology.Command{Renew: &topology.Renew{Partition: partition, Damaged: damaged}}, func(*server, topology.Result) {})
		s.after(300*ms, func() { s.renew(partition, damaged) })
	}
}

// renewTopology asks until it has opened a new copy.
func (s *server) renewTopology(damaged model.CopyID) {
	if s.machine.topologySerial > damaged.Serial() {
		return
	}
	s.propose(s.process, topology.Command{Renew: &topology.Renew{Partition: model.TopologyPartition, Damaged: damaged}}, func(_ *server, result topology.Result) {
		s.topology.post(func() {
			if result.Copy.Serial() <= max(damaged.Serial(), s.machine.topologySerial) {
				return
			}
			s.machine.topologySerial = result.Copy.Serial()
			if err := s.topology.loop.Open(result.Copy); err != nil {
				s.stop(err)
			}
		})
	})
	s.after(300*ms, func() { s.renewTopology(damaged) })
}

func (s *server) Contradicted(model.PartitionID, model.CopyID) bool { return false }

func (s *server) LevelOf(id model.NodeID) model.Level {
	if m := find(s.nodes, func(m *machine) bool { return m.id == id }); m != nil {
		return m.level
	}
	return 0
}

func (s *server) DateAt(time.Time) time.Time {
	return epoch.Add(s.now + s.machine.skew + s.machine.wrongBy)
}

func (s *server) FullDisk() (node string, full bool) {
	return s.name, s.now < s.machine.fullUntil && !s.MakingRoom()
}

func (s *server) MakingRoom() bool { return s.now < s.machine.makingRoomUntil }

func (s *server) Placed(p model.Partition) {
	s.propose(s.process, topology.Command{Placed: &p}, func(*server, topology.Result) {})
}
