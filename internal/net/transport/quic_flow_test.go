package transport

import (
	"testing"

	"github.com/quic-go/quic-go"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

func TestAClientsWindowGrowsWithinItsShareAndANodesOrAProxysAlways(t *testing.T) {
	const mib = 1 << 20
	memory := budget.New(384 * mib)
	s := &quicServer{memory: memory, windows: memory.Account(budget.Windows), open: map[*quic.Conn]*window{}}
	conf := s.acceptingConfig()
	// grown doubles a new connection's window for as long as it may, as quic-go does.
	grown := func(member auth.Member) uint64 {
		conn, size := new(quic.Conn), conf.InitialConnectionReceiveWindow
		s.open[conn] = windowOf(member)
		for size < conf.MaxConnectionReceiveWindow && conf.AllowConnectionWindowIncrease(conn, size) {
			size *= 2
		}
		return size
	}
	// A quarter of a window may have been read and not yet renewed.
	leavesRoomForControl := func(size uint64) bool { return size/4*3 > conf.MaxStreamReceiveWindow }

	puts := memory.Account(budget.Puts)
	puts.Add(192 * mib)
	if size := grown(auth.Member{}); size != initialAcceptedWindow {
		t.Errorf("when memory is tight, a client's window grew to %d", size)
	}
	puts.Release(192 * mib)
	if size := grown(auth.Member{}); !leavesRoomForControl(size) {
		t.Errorf("the first client's window grew to %d", size)
	}
	for i := range 100 {
		if size := grown(auth.Member{}); i < 12 && size == initialAcceptedWindow {
			t.Errorf("%d clients have left nothing for the next", i+1)
		}
	}
	if memory.Total() > 48*mib {
		t.Errorf("windows have taken %d bytes, of the 48 MiB that they may", memory.Total())
	}
	puts.Add(192 * mib)
	if !leavesRoomForControl(grown(node)) || !leavesRoomForControl(grown(proxy)) {
		t.Error("a node's window and a proxy's should grow whatever the others have")
	}
}
