package transport

import (
	"testing"

	"github.com/quic-go/quic-go"

	"github.com/ramify-mq/ramify/internal/budget"
)

func TestAClientsWindowGrowsWithinTheBudgetAndANodesAlways(t *testing.T) {
	const mib = 1 << 20
	memory := budget.New(64 * mib)
	client, node := new(quic.Conn), new(quic.Conn)
	s := &quicServer{memory: memory, windows: memory.Account(budget.Windows), open: map[*quic.Conn]*window{client: {}, node: {fromNode: true}}}
	grow := s.acceptingConfig().AllowConnectionWindowIncrease
	if !grow(client, 6*mib) || grow(client, 6*mib) || memory.Total() != 6*mib {
		t.Errorf("windows have taken %d bytes, of the 8 MiB that they may", memory.Total())
	}
	memory.Account(budget.Puts).Add(32 * mib)
	if grow(client, mib) || !grow(node, 12*mib) {
		t.Error("when memory is tight, a node's window should grow and no other")
	}
}
