package mesh

import (
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/process"
)

// The tokens of init can found a cluster again once its nodes were emptied. Both foundings have the same key and use the same
// IDs for nodes, and nothing says which is the later. So a process goes by what it finds at the addresses that it dials.

// countAt is the number of uplinks at whose far end a founding is.
func (m *Mesh) countAt(founding model.Founding) (n int) {
	for _, u := range m.all() {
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
func (m *Mesh) allTried() bool {
	return !slices.ContainsFunc(m.all(), func(u *uplink) bool { return !u.tried.Load() && u.founding.Load() == nil })
}

// meetFounding notes that an uplink has reached another founding, and returns nil if this process is to follow that.
// A proxy does when more of its parents are of that one than of its own. A node never does, and it stops
// when that founding has the addresses of most of its cluster's members.
func (m *Mesh) meetFounding(u *uplink, other model.Founding) error {
	u.founding.Store(&other)
	theirs := m.countAt(other)
	if !m.proc.IsNode() && theirs > m.countAt(m.proc.Founding()) && m.allTried() {
		return nil
	}
	if members := len(m.proc.View().Nodes); m.proc.IsNode() && members > 0 && theirs > members/2 {
		m.proc.Fail(model.Errorf(model.CodeConflict,
			"node %s is left over from another founding of its cluster: to use it again, empty its data directory and join", m.proc.Self.Name))
	}
	return process.ErrOtherFounding
}

// takeView handles a view that a proxy's parent has sent.
func (m *Mesh) takeView(from *uplink, view *model.View) error {
	m.takingView.Lock()
	defer m.takingView.Unlock()
	if view.Founding == m.proc.Founding() {
		from.founding.Store(&view.Founding)
		m.proc.Publish(view)
		return nil
	}
	if err := m.meetFounding(from, view.Founding); err != nil {
		return err
	}
	m.proc.Logger.Warn("the cluster has been founded again, and this proxy follows it", zap.String("at", *from.addr.Load()))
	m.proc.ReplaceView(view)
	m.Children.ForgetQueues()
	m.startOver(view.Founding)
	m.proc.ViewChanged().Raise()
	return nil
}

// startOver ends the links that belong to a former founding. Those to nodes all go, since their IDs now mean other nodes.
func (m *Mesh) startOver(founding model.Founding) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, u := range m.nodes {
		u.stop()
	}
	clear(m.nodes)
	for _, u := range m.fixed {
		l, found := u.link.Load(), u.founding.Load()
		if l != nil && (found == nil || *found != founding) {
			l.Fail(errors.New("the cluster has been founded again"))
		}
	}
}
