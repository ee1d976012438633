package proxy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
)

// Proxies may name each other as parents, so a link that is up need not lead to a node. Each proxy therefore tells its
// children how far it is from a node and from the proxies above it, as in distance-vector routing.
const (
	// maxDistance counts as unreachable. Proxies in a circle that has lost its last node count up to it, each from the
	// other's distance, within a few round trips.
	maxDistance = 4 * wire.MaxHops
	// maxAncestors bounds the proxies that one Reach lists. The nearest are kept.
	maxAncestors = 64
)

// Way says what a parent is good for. Usual and Far ways never go in a circle.
type Way uint8

// The ways.
const (
	// NoWay is a parent whose link is down, or leads to no node.
	NoWay Way = iota
	// Usual is a parent that leads towards a node.
	Usual
	// Far is one that does so by a way that may be beyond the limit on hops.
	Far
	// Sideways is a parent that leads back to this proxy too, and is no nearer to a node. It is a last resort.
	Sideways
)

// Routes is what one proxy makes of what its parents can reach.
type Routes struct {
	// Own is to be told to its children.
	Own wire.Reach
	// Parents is in the order that was given to FindRoutes.
	Parents []ParentRoute
}

// ParentRoute is the way through one parent.
type ParentRoute struct {
	Way Way
	// InCircle says that the parent's links lead back to this proxy.
	InCircle bool
}

// FindRoutes takes what each parent last said, or nil if its link is down. A node's reach is the zero value.
func FindRoutes(self wire.ProxyID, heard []*wire.Reach) Routes {
	routes := Routes{Own: wire.Reach{Lost: true, Ancestors: ancestors(self, heard)}}
	own := &routes.Own
	if nearest := nearestToANode(heard); nearest != nil {
		own.Lost, own.Hops = false, nearest.Hops+1
	}
	for _, parent := range heard {
		routes.Parents = append(routes.Parents, routeThrough(parent, self, own.Hops))
	}
	if !own.Lost {
		best := heard[routes.Preferred()[0]]
		missesAParent := slices.ContainsFunc(heard, func(r *wire.Reach) bool { return !leadsToANode(r) })
		own.UsualHops = min(best.UsualHops, maxDistance) + 1
		own.Detour = best.Detour || best.Hops > 0 && missesAParent
	}
	return routes
}

func routeThrough(parent *wire.Reach, self wire.ProxyID, ownHops uint8) (route ParentRoute) {
	if parent != nil {
		route.InCircle = slices.ContainsFunc(parent.Ancestors, func(a wire.Ancestor) bool { return a.Proxy == self })
	}
	switch {
	case !leadsToANode(parent):
		route.Way = NoWay
	case route.InCircle && parent.Hops >= ownHops:
		route.Way = Sideways
	// This proxy is a hop too, and so is the node unless it is the primary.
	case int(parent.UsualHops)+2 > wire.MaxHops:
		route.Way = Far
	default:
		route.Way = Usual
	}
	return route
}

func leadsToANode(r *wire.Reach) bool { return r != nil && !r.Lost && r.Hops < maxDistance }

func nearestToANode(heard []*wire.Reach) (nearest *wire.Reach) {
	for _, r := range heard {
		if leadsToANode(r) && (nearest == nil || r.Hops < nearest.Hops) {
			nearest = r
		}
	}
	return nearest
}

// ancestors lists a proxy and those that its links lead to, nearest first.
func ancestors(self wire.ProxyID, heard []*wire.Reach) []wire.Ancestor {
	found := map[wire.ProxyID]wire.Ancestor{self: {Proxy: self}}
	for _, r := range heard {
		if r == nil {
			continue
		}
		for _, a := range r.Ancestors {
			known, ok := found[a.Proxy]
			if a.Distance < maxDistance && (!ok || a.Distance+1 < known.Distance) {
				found[a.Proxy] = wire.Ancestor{Proxy: a.Proxy, Distance: a.Distance + 1}
			}
		}
	}
	all := slices.SortedFunc(maps.Values(found), func(a, b wire.Ancestor) int {
		return cmp.Or(cmp.Compare(a.Distance, b.Distance), cmp.Compare(a.Proxy, b.Proxy))
	})
	return all[:min(len(all), maxAncestors)]
}

// Preferred lists the positions of the parents that lead to a node, best first. Those with the same Way keep their order.
func (r Routes) Preferred() (positions []int) {
	for _, way := range []Way{Usual, Far, Sideways} {
		for i, parent := range r.Parents {
			if parent.Way == way {
				positions = append(positions, i)
			}
		}
	}
	return positions
}
