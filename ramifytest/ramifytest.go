// Package ramifytest runs a real Ramify broker inside a test: the same code as "ramify serve",
// on a free loopback port, with its log in the test's temporary directory.
//
//	func TestWorker(t *testing.T) {
//		c := ramifytest.Start(t).Client()
//		// Use c as the program would. It has an admin's token.
//	}
//
// When the test ends, its clients and the broker are closed, and no goroutine, socket or file of theirs is left.
// Like the broker, and unlike the client, it needs Linux or macOS.
package ramifytest

import (
	"context"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/server"
)

// Broker is a cluster of one node. It ends with its test.
// Its methods may fail that test, so call them from the goroutine that runs it. Its clients may be shared.
type Broker struct {
	// This rules out ==, so that any field can be added.
	_ [0]func()

	// Addr is where it listens, for QUIC and TLS.
	Addr string
	// Token is an admin's, and names Addr.
	Token string

	t      testing.TB
	data   string
	listen string
	node   *server.Node
}

// Start blocks until the broker can serve, and fails the test if it cannot. Brokers are independent of each other,
// so tests may run in parallel.
func Start(t testing.TB) *Broker {
	t.Helper()
	b := &Broker{t: t, data: t.TempDir(), listen: ports.For(t)}
	b.start()
	b.Addr, b.Token = b.node.Addr(), b.node.AdminToken()
	t.Cleanup(func() { b.node.Close() })
	return b
}

func (b *Broker) start() {
	b.t.Helper()
	node, err := server.StartNode(context.Background(), server.NodeConfig{Config: server.Config{Settings: server.Settings{Listen: b.listen}}, Data: b.data})
	if err != nil {
		b.t.Fatalf("starting a Ramify broker: %v", err)
	}
	b.node = node
}

// Config is what client.Dial needs to reach the broker.
func (b *Broker) Config() client.Config { return client.Config{Token: b.Token} }

// Client dials a new client, and blocks until it is connected. The client is closed when the test ends.
func (b *Broker) Client() *client.Client {
	b.t.Helper()
	c, err := client.Dial(context.Background(), b.Config())
	if err != nil {
		b.t.Fatalf("dialling the Ramify broker: %v", err)
	}
	b.t.Cleanup(func() { c.Close() })
	return c
}

// Restart stops the broker and starts it again, at the same address and with the same data. It blocks until it can serve.
// Clients reconnect by themselves, and subscribers get a gap.
func (b *Broker) Restart() {
	b.t.Helper()
	b.node.Close()
	b.start()
}
