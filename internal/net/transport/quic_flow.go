package transport

import (
	"github.com/quic-go/quic-go"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

const (
	// initialAcceptedWindow is what an accepted connection may make us hold unread before it has asked the budget.
	initialAcceptedWindow = initialLaneWindow * 3 / 2
	// maxAcceptedWindow is all that a connection has use for. quic-go renews a window only when a quarter of it has been read,
	// so half as much again as a lane's window is what leaves room for Control.
	maxAcceptedWindow = maxLaneWindow * 3 / 2
	// All windows together may take 1/windowParts of the budget. They never shrink, so they must leave room.
	windowParts = 8
	// One window may take 1/shareParts of what the others have left of that.
	shareParts = 4
)

// window is how far an accepted connection's flow control has grown.
type window struct {
	// exempt lets the window of a node or a proxy grow without a charge. It carries Raft or many clients, and there are few.
	exempt  bool
	charged int64
}

func windowOf(member auth.Member) *window {
	return &window{exempt: member.Role == auth.RoleNode || member.Role == auth.RoleProxy}
}

// acceptingConfig lets a connection's window grow only as far as the budget allows.
//
// quic-go grows a lane's window without asking, and then asks for a connection window half as large again. While that is
// granted, unread Data leaves room for Control. A client that was refused has its lanes share one window, as they do
// over TLS: a handler that blocks on Data may then hold up Control, which Conn allows.
func (s *quicServer) acceptingConfig() *quic.Config {
	conf := quicConfig()
	if s.memory != nil {
		conf.InitialConnectionReceiveWindow = initialAcceptedWindow
		conf.MaxConnectionReceiveWindow = maxAcceptedWindow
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
	case w.exempt:
		return true
	}
	left := s.memory.Limit()/windowParts - (s.memory.Used(budget.Windows) - w.charged)
	if s.memory.Tight() || w.charged+int64(more) > left/shareParts {
		return false
	}
	w.charged += int64(more)
	s.windows.Add(int(more))
	return true
}
