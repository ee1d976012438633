package sim

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/test/support/history"
	"github.com/ramify-mq/ramify/topology"
)

const maxNodes = 5

// fault is one kind of trouble. Each ends by itself within a few seconds.
type fault struct {
	name string
	// strike reports false if the fault cannot happen now.
	strike func(*world) bool
}

var faults = []fault{
	{"broken link", onEnd(func(e *end) { e.close(0) })},
	{"delayed lane", onEnd(func(e *end) { e.hold(e.owner.IntN(2), e.owner.spell()/2) })},
	{"congested links", onNode((*machine).congest)},
	{"congested proxy", onProxy((*machine).congest)},
	{"slow links", (*world).slowLinksDown},
	{"one-way cut", onEnd(func(e *end) { e.owner.cutOff(e.far.owner, e.owner.spell()) })},
	{"isolated node", onNode((*machine).isolate)},
	{"paused node", onNode(func(m *machine) { m.server.pause(m.spell()) })},
	{"killed node", onNode(func(m *machine) { m.kill(m.spell()) })},
	{"power cut", onNode(func(m *machine) { m.cutPower(m.spell()) })},
	{"power cut during a write", onNode((*machine).stopDuringWrite)},
	{"power cut everywhere", (*world).cutAllPower},
	{"hand-over", onNode(func(m *machine) { m.retire(m.spell()) })},
	{"failed sync", onNode((*machine).failNextSync)},
	{"hung disk", onNode(func(m *machine) { m.hungUntil = m.now + m.spell() })},
	{"full disk", onNode(func(m *machine) { m.fullUntil = m.now + m.spell()/4 })},
	{"history gives way", onNode(func(m *machine) { m.makingRoomUntil = m.now + m.spell()/4 })},
	{"wrong clock", (*world).stepClock},
	{"older directory", (*world).takeSnapshot},
	{"drain beside a dead node", (*world).drainBesideDead},
	{"wiped node", (*world).wipeNode},
	{"damaged copy", (*world).damageCopy},
	{"drained node", (*world).drainNode},
	{"new node", (*world).grow},
	{"killed proxy", onProxy(func(m *machine) { m.kill(m.spell()) })},
	{"paused proxy", onProxy(func(m *machine) { m.server.pause(m.spell()) })},
	{"crashed client", onClient((*client).crash)},
	{"paused client", onClient(func(c *client) { c.pause(c.spell()) })},
	{"clients move", (*world).moveClients},
	{"clean close", onClient((*client).replaceGroup)},
}

// keepStriking has the producers put just before each fault, so that it meets messages at every stage of their way.
func (w *world) keepStriking() {
	w.after(w.between(ms, 2*w.shape.faultEvery), func() {
		if w.calm {
			return
		}
		for _, c := range w.clients {
			if c.producer != nil && w.oneIn(2) {
				c.after(w.between(0, 10*ms), c.producer.put)
			}
		}
		w.after(w.between(0, 15*ms), func() {
			if f := pick(w, w.shape.faults...); !w.calm && f.strike(w) {
				w.log("FAULT was: %s", f.name)
				w.counts["fault: "+f.name]++
			}
			w.keepStriking()
		})
	})
}

// victim is as often a primary as any node.
func (w *world) victim() *machine {
	if s := w.leader(pick(w, w.shape.partitions...)); s != nil && w.oneIn(2) {
		return s.machine
	}
	return pick(w, w.nodes...)
}

func onNode(strike func(*machine)) func(*world) bool {
	return func(w *world) bool { return w.victim().ifRunning(strike) }
}

func onProxy(strike func(*machine)) func(*world) bool {
	return func(w *world) bool { return len(w.proxies) > 0 && pick(w, w.proxies...).ifRunning(strike) }
}

func (m *machine) ifRunning(strike func(*machine)) bool {
	running := m.running()
	if running {
		m.log("FAULT strikes %s", m.name)
		strike(m)
	}
	return running
}

func onClient(strike func(*client)) func(*world) bool {
	return func(w *world) bool {
		if len(w.clients) == 0 {
			return false
		}
		c := pick(w, w.clients...)
		awake := c.awake()
		if awake {
			strike(c)
		}
		return awake
	}
}

func onEnd(strike func(*end)) func(*world) bool {
	return func(w *world) bool {
		m := w.victim()
		if len(w.proxies) > 0 && w.oneIn(3) {
			m = pick(w, w.proxies...)
		}
		if !m.running() || len(m.server.ends) == 0 {
			return false
		}
		e := pick(w, m.server.ends...)
		e = pick(w, e, e.far)
		w.log("FAULT strikes the link from %s to %s", e.owner.name, e.far.owner.name)
		strike(e)
		return true
	}
}

func (m *machine) congest() {
	for _, session := range m.server.sessions {
		if m.oneIn(2) {
			session.end.congest(m.spell() / 2)
		}
	}
}

// slowLinksDown spares the links between nodes, so that the cluster goes on while those below it hear late.
func (w *world) slowLinksDown() bool {
	for _, m := range slices.Concat(w.nodes, w.proxies) {
		if !m.running() {
			continue
		}
		for _, session := range m.server.sessions {
			if session.who.Role != auth.RoleNode && w.oneIn(3) {
				session.end.slowDown(w.between(100*ms, 1800*ms), w.between(2*time.Second, 4*time.Second))
			}
		}
	}
	return true
}

// isolate parts a node from the other nodes, in one direction or both. Its clients and proxies still reach it.
func (m *machine) isolate() {
	ways := m.IntN(4)
	m.partFromNodes(m.between(500*ms, 4000*ms), ways != 0, ways != 1)
}

func (m *machine) partFromNodes(length time.Duration, mute, deaf bool) {
	for _, other := range m.nodes {
		if other == m || other.server == nil {
			continue
		}
		if mute {
			m.server.cutOff(other.server.process, length)
		}
		if deaf {
			other.server.cutOff(m.server.process, length)
		}
	}
}

func (w *world) grow() bool {
	room := len(w.nodes) < maxNodes
	if room {
		w.addNode()
	}
	return room
}

// drainNode is refused by the topology if too few nodes would be left.
func (w *world) drainNode() bool {
	spare := len(w.nodes) > 3
	if spare {
		w.propose(nil, topology.Command{DrainNode: w.victim().name}, func(*server, topology.Result) {})
	}
	return spare
}

// deadFor outlasts the storm, and then all that a drain may take.
const deadFor = stormLength + 25*time.Second

// drainBesideDead demands that the drain is either refused, or ends without the node that is dead.
func (w *world) drainBesideDead() bool {
	dead, drained := w.victim(), w.victim()
	if len(w.nodes) < maxNodes || dead == drained || !w.canLoseACopy() {
		return false
	}
	dead.kill(deadFor)
	askedAfter := w.spell()
	w.after(askedAfter, func() { w.propose(nil, topology.Command{DrainNode: drained.name}, func(*server, topology.Result) {}) })
	w.after(deadFor-ms, func() {
		leader := w.leader(model.TopologyPartition)
		if leader == nil {
			w.history.Report(history.Stuck, "the topology has no leader while %s is dead", dead.name)
			return
		}
		node, _ := leader.view.Node(drained.id)
		w.counts.countIf(node.Draining, "drains beside a dead node")
		staying := slices.DeleteFunc(slices.Clone(leader.view.Nodes), func(n model.Node) bool { return n.Draining || n.ID == dead.id })
		for _, id := range w.shape.partitions {
			want, _ := leader.view.Partition(id)
			// Until the death has been noticed, a drain may be accepted that cannot do without the dead node.
			needsDead := askedAfter < hopTimeout && len(staying) < len(want.Voters)
			if node.Draining && want.CopyOn(drained.id) != 0 && !needsDead {
				w.history.Report(history.Stuck, "%s is not drained of %+v while %s is dead", drained.name, want, dead.name)
			}
		}
	})
	return true
}

// stepClock sets one node's wall clock wrong for a while. A lone voter trusts its own, so there must be three.
func (w *world) stepClock() bool {
	if w.now < w.clocksRightAt || w.unsettledCluster() != "" {
		return false
	}
	m, length := w.victim(), 2*w.spell()
	m.wrongBy = pick(w, 3*time.Minute, 2*time.Hour, 20*24*time.Hour) * pick[time.Duration](w, 1, -1)
	m.log("FAULT the clock of %s is wrong by %v for %v", m.name, m.wrongBy, length)
	w.after(length, func() { m.wrongBy = 0 })
	// What it has said counts for some seconds more, and may wait in a link before that.
	w.clocksRightAt = w.now + length + 8*time.Second
	return true
}

// keepUpgrading restarts the nodes of an older level with the latest, at any moment.
func (w *world) keepUpgrading() {
	for _, m := range w.nodes {
		w.after(w.between(time.Second, stormLength*2/3), m.upgrade)
	}
}

// moveClients breaks their links again and again, so that some come back to a primary that has been deposed.
func (w *world) moveClients() bool {
	for range min(12, 12*len(w.clients)) {
		c := pick(w, w.clients...)
		c.after(w.between(0, 2000*ms), func() {
			if c.end != nil && !w.calm {
				c.end.close(0)
			}
		})
	}
	return true
}

// leader is a running node that believes that it leads a group, or nil.
func (w *world) leader(id model.PartitionID) *server {
	for _, m := range w.nodes {
		if m.running() && m.server.member(id) != nil && m.server.member(id).Leading() {
			return m.server
		}
	}
	return nil
}
