package faults

import (
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/ingress"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func limitedTo(limits ingress.Limits) tuning {
	return func(config *server.NodeConfig) { config.Limits = limits }
}

func TestAFullNodeRefusesClientsAndAdmitsMembersAndAdmins(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(_ *testing.T, w *world) {
		token, node := w.Invite("client"), w.Nodes[0].Addr()
		p := w.Producer(w.DialWith(client.Config{Token: token, Addrs: []string{node}, Name: "first"}), queue)
		w.expectError(w.tryDial(token, node), client.ErrLimit, "--max-connections")
		w.Check(w.tryDial(w.Token, node))
		w.AddNode()
		w.AwaitHealth()
		w.Check(w.tryDial(token, node, w.AddProxy("proxy").Addr()))

		// A client that has lost its place waits for another.
		heal := w.net.Cut("first", anyNode)
		synctest.Wait()
		usurper := w.DialWith(client.Config{Token: token, Addrs: []string{node}})
		heal()
		w.pass(everyTimeout)
		w.Check(usurper.Close())
		w.Put(p, 0, 1)
	}, limitedTo(ingress.Limits{MaxConnections: 2}))
}

func TestTheLimitOnConsumersRefusesOnlyNewOnesAndFreesEveryPlace(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(_ *testing.T, w *world) {
		at := w.DialWith(client.Config{Token: w.Token, Name: "first"})
		s := w.Consumer(at, queue, client.ConsumerOptions{})
		expectFull := func() {
			w.T.Helper()
			w.expectError(errorOf(at.Consumer(w.Ctx, queue, client.ConsumerOptions{})), client.ErrLimit, "--max-consumers")
			w.expectError(errorOf(at.Listen(w.Ctx, broadcast, client.ListenOptions{})), client.ErrLimit, "--max-consumers")
		}
		for _, leave := range []func(*client.Client, *client.Consumer){
			func(_ *client.Client, s *client.Consumer) { w.Check(s.Close()) },
			func(c *client.Client, _ *client.Consumer) { w.crash(c, "second") },
		} {
			second := w.DialWith(client.Config{Token: w.Token, Name: "second"})
			other := w.Consumer(second, "other", client.ConsumerOptions{})
			expectFull()
			w.Check(s.SetFilter(w.Ctx, "", "n >= 0"))
			w.Check(s.SetFilter(w.Ctx, "", ""))
			leave(second, other)
			w.pass(everyTimeout)
		}
		w.Consumer(w.behind(w.AddProxy("proxy"), "uncounted"), "other", client.ConsumerOptions{})

		// A consumer whose place was taken while it was away is let back in.
		heal := w.net.Cut("first", anyNode)
		synctest.Wait()
		w.Consumer(w.Dial(), "other", client.ConsumerOptions{})
		w.Consumer(w.Dial(), "other", client.ConsumerOptions{})
		heal()
		w.Put(w.Producer(at, queue), 0, 1)
		w.want(s, 0, 1).Ack()
		expectFull()
	}, limitedTo(ingress.Limits{MaxConsumers: 2}))
}

func TestConnectionsThatShowNoTokenAreFewAndMakeWay(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		began, ends := time.Now(), make(chan time.Duration)
		for range 3 {
			conn := Must(w.net.Host("silent").Dial(w.Ctx, w.Nodes[0].Addr(), auth.ClientTLS(Must(auth.ParseToken(w.Token))(t).Fingerprint, nil)))(t)
			go func() {
				defer conn.Close()
				_ = conn.Receive(func(transport.Lane, []byte) error { return nil })
				ends <- time.Since(began).Round(time.Second)
			}()
		}
		refused := <-ends
		w.Check(w.tryDial(w.Token))
		if evicted, timedOut := <-ends, <-ends; refused != 0 || evicted > 3*time.Second || timedOut != 5*time.Second {
			t.Errorf("the silent connections ended after %v, %v and %v", refused, evicted, timedOut)
		}
	}, limitedTo(ingress.Limits{MaxHandshakes: 2}))
}

func TestACrowdThatIsRefusedIsLoggedOnce(t *testing.T) {
	t.Parallel()
	core, warnings := observer.New(zap.WarnLevel)
	simulate(t, 1, func(t *testing.T, w *world) {
		token := w.Invite("client")
		for range 5 {
			w.expectError(w.tryDial(token), client.ErrLimit, "--max-connections")
		}
		if logged := warnings.FilterMessageSnippet("refused").All(); len(logged) != 1 {
			t.Errorf("the log has %v", logged)
		}
	}, limitedTo(ingress.Limits{MaxConnections: 1}), func(config *server.NodeConfig) { config.Logger = zap.New(core) })
}

// It counts the process's goroutines, and so runs alone.
func TestChannelsThatCloseLeaveNoLookUpBehind(t *testing.T) {
	simulate(t, 1, func(t *testing.T, w *world) {
		const channels = 500
		raw := w.dialRaw(w.Token, w.AddProxy("proxy").Addr())
		defer w.net.Freeze(host(w.Nodes[0]))()
		before := runtime.NumGoroutine()
		for channel := range wire.Channel(channels) {
			raw.Send(&wire.Open{Channel: channel + 1, Queue: queue})
			raw.Send(&wire.Close{Channel: channel + 1})
		}
		w.pass(100 * time.Millisecond)
		if left := runtime.NumGoroutine() - before; left > channels/10 {
			t.Errorf("%d goroutines are left", left)
		}
	})
}
