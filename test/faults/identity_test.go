package faults

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/memfs"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// expectRefusal is for the error with which a server ends.
func (w *world) expectRefusal(err error, says string) {
	w.T.Helper()
	if err == nil || model.AsError(err).Code != model.CodeForbidden || !strings.Contains(err.Error(), says) {
		w.T.Fatalf("got %v, want a refusal with %q", err, says)
	}
}

func TestANodesTokenIsNeverSentToAProxy(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		proxy, token := w.AddProxy("proxy"), w.Invite("node")
		var shown atomic.Bool
		defer w.net.Watch(memnet.Anyone, "proxy", func(f wire.Frame) {
			if hello, ok := f.(*wire.Hello); ok && hello.Token == token {
				shown.Store(true)
			}
		})()
		join := func() (*server.Node, error) {
			return server.StartNode(w.Ctx, server.NodeConfig{Data: dataDir, FS: memfs.New(), Config: server.Config{
				Settings: server.Settings{Listen: "newcomer:0"}, Join: token, JoinAt: []string{proxy.Addr()}, Network: w.net.Host("newcomer")}})
		}

		heal := w.net.Cut("newcomer", anyNode)
		_, err := join()
		w.expectRefusal(err, "is proxy proxy")
		w.expectError(w.tryDial(token, proxy.Addr()), client.ErrForbidden, "is proxy proxy")
		// The token names a node too.
		heal()
		Must(join())(t).Close()
		if shown.Load() {
			t.Error("the proxy was sent the token")
		}
	})
}

func TestAProxyFollowsANodeThatMovedBeforeItsLinkTimedOut(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		w.AddProxy("proxy")
		var greeted atomic.Bool
		defer w.net.Watch("proxy", "elsewhere", func(wire.Frame) { greeted.Store(true) })()
		moved := w.Nodes[2]
		disk := w.disk(moved)
		defer w.net.Block(host(moved), "proxy")()
		moved.Shutdown()
		moved.Config.Listen, moved.Config.Network, moved.Config.FS = "elsewhere:1", w.net.Host("elsewhere"), disk.Process()
		moved.Start()
		w.pass(10 * time.Second)
		if !greeted.Load() {
			t.Error("the proxy never dialled the new address")
		}
	})
}
