package faults

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"testing"

	"go.uber.org/goleak"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// It is not parallel, and runs without the collector, which would close what was forgotten.
func TestServersThatStopOrCannotStartLeaveNothingBehind(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	running, opened := goleak.IgnoreCurrent(), program.WatchDescriptors()
	sockets := Must(os.MkdirTemp("", "s"))(t)
	t.Run("in use", func(t *testing.T) {
		c := Start(t, 1, func(n *server.NodeConfig) {
			n.Socket, n.HTTP, n.Redis = filepath.Join(sockets, "node"), "127.0.0.1:0", "127.0.0.1:0"
		})
		node := c.Nodes[0]
		for _, addr := range []string{c.AddProxy("proxy").Addr(), "tls://" + node.Addr(), "unix://" + node.Config.Socket} {
			at := c.Dial(addr)
			c.Put(c.Producer(at, queue), 0, 1)
			s := c.Consumer(at, queue, client.ConsumerOptions{})
			c.Drain(s, 1)
			c.Check(s.Close())
		}
		// This one fails at its last listener, with its directory and the others open.
		_, err := server.StartNode(c.Ctx, server.NodeConfig{Data: t.TempDir(), Config: server.Config{
			Settings: server.Settings{Listen: "127.0.0.1:0", Socket: filepath.Join(sockets, "second"), HTTP: "127.0.0.1:0", Redis: node.Addr()}}})
		if err == nil {
			t.Fatal("two nodes have one port")
		}
	})
	goleak.VerifyNone(t, running)
	if left := opened(); len(left) > 0 {
		t.Errorf("these are still open: %v", left)
	}
	if err := os.Remove(sockets); err != nil {
		t.Errorf("a socket's file is left: %v", err)
	}
}
