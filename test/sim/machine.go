package sim

import (
	"errors"
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/test/support/memfs"
	"github.com/ramify-mq/ramify/topology"
)

var errSyncFailed = errors.New("the simulated disk failed to sync")

// machine is what outlives the processes of a node or a proxy. Its name is its address.
type machine struct {
	*world
	name string
	// server is the last one that was started. It is nil before the first.
	server *server
	// skew is the usual error of its wall clock, and wrongBy a further one, for a while.
	skew, wrongBy time.Duration
	// level is that of its program, and nextLevel that of the program with which it will be started.
	level, nextLevel model.Level
	// upstream is a chained proxy's only parent.
	upstream *machine

	// disk is nil on a proxy, and id 0 until a node has joined.
	disk  *memfs.FS
	id    model.NodeID
	key   []byte
	seeds []model.Node
	// topologySerial is that of its copy of the topology. A real node has it on its disk.
	topologySerial uint32

	diskTime, hungUntil, fullUntil, makingRoomUntil time.Duration
	// trap, if set, sees each operation on the disk, and may fail it.
	trap func(memfs.Op) error
}

func (w *world) addProxy(upstream *machine) {
	m := &machine{world: w, name: w.newName("proxy"), upstream: upstream}
	w.proxies = append(w.proxies, m)
	m.start()
}

func (w *world) addNode() {
	m := &machine{world: w, name: w.newName("node"), skew: w.between(-time.Second, time.Second), diskTime: pick(w, ms/4, 2*ms, 8*ms)}
	m.nextLevel = model.LatestLevel
	if w.now == 0 {
		m.nextLevel = w.shape.firstLevel
	}
	m.emptyDisk()
	if len(w.nodes) == 0 {
		m.id = topology.FirstNode
	}
	w.nodes = append(w.nodes, m)
	m.start()
}

func (m *machine) emptyDisk() {
	m.id = 0
	m.topologySerial = 0
	m.key = fmt.Append(nil, m.Uint64())
	m.useDisk(memfs.New())
}

func (m *machine) useDisk(disk *memfs.FS) {
	m.disk = disk
	m.disk.SetHook(func(op memfs.Op) error {
		m.counts.countIf(op.Kind == memfs.OpRemove, "files deleted")
		if m.trap != nil {
			return m.trap(op)
		}
		return nil
	})
}

func (m *machine) running() bool { return m.server != nil && !m.server.dead }

func (m *machine) joining() *topology.Join {
	return &topology.Join{Name: m.name, Addr: m.name, Key: m.key}
}

// start tries until the machine has what it needs from the cluster.
func (m *machine) start() {
	switch informed := find(m.nodes, (*machine).knowsCluster); {
	case m.running():
		return
	case m.id != 0:
		startServer(m).openNode()
		return
	case m.disk == nil && informed != nil:
		startServer(m).openProxy(informed.server.view)
		return
	case m.disk != nil && informed != nil:
		m.join()
	}
	m.after(m.between(20*ms, 100*ms), m.start)
}

func (m *machine) knowsCluster() bool {
	return m.running() && m.server.awake() && len(m.server.view.Partitions) > 0
}

func (m *machine) join() {
	disk := m.disk
	join := m.joining()
	if leader := m.leader(model.TopologyPartition); leader != nil {
		// An older program would be refused, so its operator takes the latest.
		join.Level = leader.view.Level
		m.nextLevel = max(m.nextLevel, join.Level)
	}
	m.propose(nil, topology.Command{Join: join}, func(leader *server, result topology.Result) {
		if result.Error == nil && m.disk == disk {
			m.id = result.Node.ID
			m.seeds = leader.view.Nodes
		}
	})
}

// propose stands for the calls that carry a command to the topology's leader. It may get no answer.
func (w *world) propose(from *process, command topology.Command, done func(*server, topology.Result)) {
	for _, m := range w.nodes {
		if s := m.server; m.running() && s.topology.leading && (from == nil || from.reaches(s.process)) {
			s.topology.post(func() { s.topology.loop.Propose(command, func(result topology.Result) { done(s, result) }) })
		}
	}
}

// kill is kill -9, and a restart after a while.
func (m *machine) kill(downFor time.Duration) {
	if !m.running() {
		return
	}
	m.log("FAULT %s is down for %v", m.name, downFor)
	m.server.die()
	if m.disk != nil {
		m.trap = nil
		m.disk.Kill()
	}
	m.after(downFor, m.start)
}

// cutPower also loses some or all of what is not synced, even if an earlier process wrote it.
func (m *machine) cutPower(downFor time.Duration) {
	m.log("FAULT %s loses power", m.name)
	m.kill(downFor)
	m.disk.Crash(pick(m.world, m.Rand, nil))
}

// retire is SIGTERM.
func (m *machine) retire(downFor time.Duration) {
	if !m.running() {
		return
	}
	m.log("FAULT %s hands over", m.name)
	s, deadline := m.server, m.now+3*time.Second
	var ask func()
	ask = func() {
		busy := false
		for _, r := range s.runners {
			r.core.Begin(s.clock())
			busy = r.core.Retire() || busy
			r.turn(false)
		}
		if busy && m.now < deadline {
			s.after(10*ms, ask)
		} else {
			m.kill(downFor)
		}
	}
	s.after(0, ask)
}

// upgrade is a step of a rolling restart.
func (m *machine) upgrade() {
	if m.nextLevel < model.LatestLevel {
		m.nextLevel = model.LatestLevel
		m.retire(m.spell() / 4)
	}
}
