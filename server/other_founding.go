package server

import (
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
)

// The tokens of init can found a cluster again once its nodes were emptied. Both foundings have the same key and use the same
// IDs for nodes, and nothing says which is the later. So a process goes by what it finds at the addresses that it dials.

var errOtherFounding = model.Errorf(model.CodeConflict,
	"the two ends belong to different foundings of the cluster: stop the node that is left over from the former one, and empty its data directory")

// founding is a node's for life, and a proxy's until it follows another.
func (s *Server) founding() model.Founding {
	if s.isNode() {
		return s.record.snapshot().Founding
	}
	return s.view.Load().Founding
}

// count is the number of uplinks at whose far end a founding is.
func (us *uplinks) count(founding model.Founding) (n int) {
	for _, u := range us.all() {
		// Proxies that name each other must not keep each other in a founding whose nodes have all gone.
		if reach := u.reach.Load(); reach != nil && reach.Lost {
			continue
		}
		if found := u.founding.Load(); found != nil && *found == founding {
			n++
		}
	}
	return n
}

// allTried reports whether a count has had the chance to include every uplink, and not just the quickest.
func (us *uplinks) allTried() bool {
	return !slices.ContainsFunc(us.all(), func(u *uplink) bool { return !u.tried.Load() && u.founding.Load() == nil })
}

// meetFounding notes that an uplink has reached another founding, and returns nil if this process is to follow that.
// A proxy does when more of its parents are of that one than of its own. A node never does, and it stops
// when that founding has the addresses of most of its cluster's members.
func (s *Server) meetFounding(u *uplink, other model.Founding) error {
	u.founding.Store(&other)
	theirs := s.uplinks.count(other)
	if !s.isNode() && theirs > s.uplinks.count(s.founding()) && s.uplinks.allTried() {
		return nil
	}
	if members := len(s.view.Load().Nodes); s.isNode() && members > 0 && theirs > members/2 {
		s.fail(model.Errorf(model.CodeConflict,
			"node %s is left over from another founding of its cluster: to use it again, empty its data directory and join", s.self.Name))
	}
	return errOtherFounding
}

// takeView is for a view that a proxy's parent has sent.
func (s *Server) takeView(from *uplink, view *model.View) error {
	s.uplinks.following.Lock()
	defer s.uplinks.following.Unlock()
	if view.Founding == s.founding() {
		from.founding.Store(&view.Founding)
		s.publish(view)
		return nil
	}
	if err := s.meetFounding(from, view.Founding); err != nil {
		return err
	}
	s.logger.Warn("the cluster has been founded again, and this proxy follows it", zap.String("at", *from.addr.Load()))
	s.view.Store(view)
	s.directory.clear()
	s.uplinks.startOver(view.Founding)
	s.announceView()
	return nil
}

// startOver ends the links that belong to a former founding. Those to nodes all go, since their IDs now mean other nodes.
func (us *uplinks) startOver(founding model.Founding) {
	us.mu.Lock()
	defer us.mu.Unlock()
	for _, u := range us.nodes {
		u.stop()
	}
	clear(us.nodes)
	for _, u := range us.fixed {
		l, found := u.link.Load(), u.founding.Load()
		if l != nil && (found == nil || *found != founding) {
			l.Fail(errors.New("the cluster has been founded again"))
		}
	}
}
