package mesh

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/proxy"
	"github.com/ramify-mq/ramify/server/loop"
)

// Parents lists, best first, the links through which a process without a copy can reach a partition.
func (m *Mesh) Parents(id model.PartitionID) (parents []loop.Link) {
	if m.hasUpstream() {
		return m.routes.Load().preferred()
	}
	want, _ := m.proc.View().Partition(id)
	for _, node := range parentOrder(m.proc.Self, want) {
		if l := m.Node(node); l != nil {
			parents = append(parents, l)
		}
	}
	return parents
}

// ParentNames lists, in order, the nodes and proxies to which a link is up. One on a Unix socket shows no name, and is listed by its path.
func (m *Mesh) ParentNames() (names []string) {
	for _, u := range m.all() {
		if name := u.name.Load(); name != nil && u.link.Load() != nil {
			names = append(names, cmp.Or(*name, *u.addr.Load()))
		}
	}
	slices.Sort(names)
	return names
}

// parentOrder gives a proxy the replicas first, to spare the primary, and spreads proxies over them by their names.
// A node without a copy goes to the primary. Copies that are leaving or catching up come last.
func parentOrder(self model.Node, partition model.Partition) []model.NodeID {
	var replicas []model.NodeID
	for _, voter := range partition.Voters {
		if voter.Node() != partition.Primary {
			replicas = append(replicas, voter.Node())
		}
	}
	if len(replicas) > 1 {
		// With a plain sum, names that are numbered in a row start at one replica after another.
		first := int(partition.ID)
		for _, b := range []byte(self.Name) {
			first += int(b)
		}
		first %= len(replicas)
		replicas = slices.Concat(replicas[first:], replicas[:first])
	}
	nodes := append(replicas, partition.Primary)
	if self.ID != 0 {
		slices.Reverse(nodes)
	}
	for _, other := range slices.Concat(partition.Leaving, partition.Learners) {
		nodes = append(nodes, other.Node())
	}
	return nodes
}

// Detour says whether a parent is not on a proxy's usual way to a node, and whether it may lead back to that proxy.
func (m *Mesh) Detour(parent loop.Link) (detour, sideways bool) {
	table := m.routes.Load()
	sideways = table.through(parent).Way == proxy.Sideways
	// A proxy that dials the nodes themselves has no order among them.
	secondChoice := m.hasUpstream() && slices.Index(table.preferred(), parent) != 0
	return table.Own.Detour || sideways || secondChoice, sideways
}

// Reach is what a proxy tells those below of its way to a node. It must not be changed.
func (m *Mesh) Reach() *wire.Reach { return &m.routes.Load().Own }

// Trouble says why a proxy cannot serve, or is empty.
func (m *Mesh) Trouble() string {
	switch t := m.routes.Load(); {
	case t.Own.UsualHops > wire.MaxHops:
		return fmt.Sprintf("the way to a node has more than %d proxies: check their links, or shorten the chain that their --upstream makes", wire.MaxHops)
	case !t.Own.Lost:
		return ""
	case slices.ContainsFunc(t.Parents, func(p proxy.ParentRoute) bool { return p.InCircle }):
		return "the proxy has no link to the cluster: its links to other proxies lead in a circle"
	case slices.ContainsFunc(t.links, func(l *link.Link) bool { return l != nil }):
		return "the proxy has no link to the cluster, and the proxies above it have none"
	}
	return "the proxy has no link to the cluster"
}

// routeTable says where each of a proxy's links leads. It never changes, and its slices are in the order of its Parents.
type routeTable struct {
	proxy.Routes
	uplinks []*uplink
	// links has nil for one that is down.
	links []*link.Link
}

func newRouteTable(self wire.ProxyID, uplinks []*uplink) *routeTable {
	table := &routeTable{uplinks: uplinks}
	heard := make([]*wire.Reach, len(uplinks))
	for i, u := range uplinks {
		l := u.link.Load()
		if l != nil {
			heard[i] = u.reach.Load()
		}
		table.links = append(table.links, l)
	}
	table.Routes = proxy.FindRoutes(self, heard)
	return table
}

// through is the zero value for a link that the table does not have.
func (t *routeTable) through(l loop.Link) proxy.ParentRoute {
	for i, known := range t.links {
		if known != nil && loop.Link(known) == l {
			return t.Parents[i]
		}
	}
	return proxy.ParentRoute{}
}

// preferred lists the links that lead to a node, best first.
func (t *routeTable) preferred() (links []loop.Link) {
	for _, i := range t.Preferred() {
		// The table may be a moment behind. A relay that opened a channel on a link that had ended would never hear so.
		if t.uplinks[i].link.Load() == t.links[i] {
			links = append(links, t.links[i])
		}
	}
	return links
}

// updateRoutes makes a new table, and leaves each parent that no longer leads to a node.
func (m *Mesh) updateRoutes() {
	next := newRouteTable(m.id, m.all())
	last := m.routes.Swap(next)
	if !reflect.DeepEqual(last.Own, next.Own) {
		m.Children.TellReach()
	}
	for i, l := range next.links {
		if l == nil {
			continue
		}
		before, now := last.through(l), next.Parents[i]
		addr := *next.uplinks[i].addr.Load()
		if now.InCircle && !before.InCircle {
			m.proc.Logger.Warn("--upstream leads in a circle, back to this proxy; that parent is used only while it has another way to a node",
				zap.String("upstream", addr))
		}
		if now.Way == proxy.NoWay && before.Way != proxy.NoWay {
			m.leaveParent(l, fmt.Sprintf("the proxy at %s has lost its way to the cluster", addr))
		}
	}
}

// screenOpened handles a path that is too long only for now, because a proxy above is without its usual parent, or was when
// the path was made. The relay would refuse its clients for good, so it is told to try again instead.
func screenOpened(f *wire.Opened, own *wire.Reach) wire.ChannelFrame {
	// UsualHops counts this proxy. The parent's count leaves that out, and has the node if that is not the primary.
	if f.Hops < wire.MaxHops || !own.Detour && f.Hops <= int(own.UsualHops) {
		return f
	}
	return &wire.Closed{Channel: f.Channel, Error: model.Errorf(model.CodeUnavailable, "the way to the primary has more than %d hops for now", wire.MaxHops)}
}
