package server

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/proxy"
	"github.com/ramify-mq/ramify/server/loop"
)

// upstreamRoutes keeps track of where a proxy's links lead. A node has no use for it.
type upstreamRoutes struct {
	self wire.ProxyID
	// changed wakes followRoutes.
	changed chan struct{}
	// table is never nil.
	table atomic.Pointer[routeTable]
}

// routeTable never changes. Its slices are in the order of its Parents.
type routeTable struct {
	proxy.Routes
	uplinks []*uplink
	// links has nil for one that is down.
	links []*link.Link
}

func (r *upstreamRoutes) init() {
	r.self, r.changed = wire.ProxyID(rand.Uint64()), make(chan struct{}, 1)
	r.table.Store(&routeTable{Routes: proxy.FindRoutes(r.self, nil)})
}

// refresh is for when an uplink, or what its far end has said, has changed.
func (r *upstreamRoutes) refresh() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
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

// trouble says why the proxy cannot serve, or is empty.
func (t *routeTable) trouble() string {
	switch {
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

func (s *Server) followRoutes() {
	for {
		select {
		case <-s.routing.changed:
		case <-s.life.Done():
			return
		}
		next := s.findRoutes()
		last := s.routing.table.Swap(next)
		if !reflect.DeepEqual(last.Own, next.Own) {
			s.sessions.tellReach()
		}
		for i, l := range next.links {
			if l != nil {
				s.noteParent(next.uplinks[i], l, last.through(l), next.Parents[i])
			}
		}
	}
}

func (s *Server) findRoutes() *routeTable {
	table := &routeTable{uplinks: s.uplinks.all()}
	heard := make([]*wire.Reach, len(table.uplinks))
	for i, u := range table.uplinks {
		l := u.link.Load()
		if l != nil {
			heard[i] = u.reach.Load()
		}
		table.links = append(table.links, l)
	}
	table.Routes = proxy.FindRoutes(s.routing.self, heard)
	return table
}

func (s *Server) noteParent(u *uplink, l *link.Link, before, now proxy.ParentRoute) {
	if now.InCircle && !before.InCircle {
		s.logger.Warn("--upstream leads in a circle, back to this proxy; that parent is used only while it has another way to a node",
			zap.String("upstream", *u.addr.Load()))
	}
	if now.Way == proxy.NoWay && before.Way != proxy.NoWay {
		s.leaveParent(l, fmt.Sprintf("the proxy at %s has lost its way to the cluster", *u.addr.Load()))
	}
}

// screenOpened has a relay try again where it would refuse its clients for good, if its path is too long only for now:
// a proxy above is without its usual parent, or was when the path was made.
func (s *Server) screenOpened(f *wire.Opened) wire.ChannelFrame {
	if f.Hops < wire.MaxHops || s.isNode() {
		return f
	}
	// UsualHops counts this proxy. The parent's count leaves that out, and has the node if that is not the primary.
	own := s.routing.table.Load().Own
	if !own.Detour && f.Hops <= int(own.UsualHops) {
		return f
	}
	return &wire.Closed{Channel: f.Channel, Error: model.Errorf(model.CodeUnavailable, "the way to the primary has more than %d hops for now", wire.MaxHops)}
}
