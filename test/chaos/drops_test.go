//go:build unix

package chaos

import (
	"context"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
)

// Rules that matched no packet would leave every run green.
func TestTheNetworkDropsWhatItIsToldTo(t *testing.T) {
	if testNetwork == nil {
		t.Skip("there are no faults of the network here")
	}
	cluster, err := launch.Start(t.Context(), launch.Config{Binary: program.Path, Dir: t.TempDir(), Place: testNetwork.place})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()

	node, clients := nodeNames[:1], []string{clientsHost}
	for _, c := range []struct {
		name     string
		drops    []drop
		scheme   string
		connects bool
	}{
		{"a deaf node", cut(clients, node), "tls://", false},
		{"an unheard node", cut(node, clients), "quic://", false},
		{"loss of all but a rare packet", lose(node, 99), "quic://", false},
		{"blocked UDP, by QUIC alone", blockUDP(node), "quic://", false},
		{"blocked UDP, by either transport", blockUDP(node), "", true},
		{"a cut between others", cut(proxyNames, node), "quic://", true},
	} {
		lift, err := testNetwork.impose(c.drops)
		if err != nil {
			t.Fatal(err)
		}
		wait := 200 * time.Millisecond
		if c.connects {
			wait = patience
		}
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		connection, err := cluster.Dial(ctx, c.scheme+cluster.Nodes[0].Addr)
		cancel()
		if err == nil {
			connection.Close()
		}
		if (err == nil) != c.connects {
			t.Errorf("with %s, Dial returned %v", c.name, err)
		}
		if err := lift(); err != nil {
			t.Fatal(err)
		}
	}
}
