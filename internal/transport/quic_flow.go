package transport

import (
	"github.com/quic-go/quic-go"

	"github.com/ramify-mq/ramify/internal/budget"
)

const (
	// initialAcceptedWindow is what an accepted connection may make us hold unread before it has asked the budget.
	// It is above the data lane's initial window, which leaves room for Control.
	initialAcceptedWindow = initialLaneWindow * 3 / 2
	// windowParts divides the budget into the most that windows may take. They never shrink, so they must leave room.
	windowParts = 8
)

// window is how far an accepted connection's flow control has grown.
type window struct {
	// fromNode has Raft's messages, which are never held back. There are few such connections.
	fromNode bool
	charged  int
}

// acceptingConfig lets a connection's window grow only as far as the budget allows.
func (s *quicServer) acceptingConfig() *quic.Config {
	conf := quicConfig()
	if s.memory != nil {
		conf.InitialConnectionReceiveWindow = initialAcceptedWindow
		conf.AllowConnectionWindowIncrease = s.growWindow
	}
	return conf
}

func (s *quicServer) growWindow(conn *quic.Conn, more uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.open[conn]
	switch {
	case w == nil:
		return false
	case w.fromNode:
		return true
	case s.memory.Tight() || s.memory.Used(budget.Windows)+int64(more) > s.memory.Limit()/windowParts:
		return false
	}
	w.charged += int(more)
	s.windows.Add(int(more))
	return true
}
