package faults

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/offline"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// closeWithin is the promise for the connections of a token that has ended.
const closeWithin = 5 * time.Second

func (w *world) idOf(token string) string { return Must(auth.ParseToken(token))(w.T).ID }

func (w *world) revoke(token string) {
	w.T.Helper()
	w.Check(w.Admin.RevokeToken(w.Ctx, w.idOf(token)))
}

func (w *world) listed(token string) bool {
	return slices.ContainsFunc(Must(w.Admin.Tokens(w.Ctx))(w.T), func(t client.TokenInfo) bool { return t.ID == w.idOf(token) })
}

// tryDial closes the client that it gets.
func (w *world) tryDial(token string, addrs ...string) error {
	c, err := client.Dial(link.WithDialFunc(w.Ctx, w.net.Host("visitor").Dial), client.Config{Token: token, Addrs: addrs})
	if err == nil {
		c.Close()
	}
	return err
}

func (w *world) expectFinal(err error, says string) {
	w.T.Helper()
	if !model.Final(err) || !strings.Contains(err.Error(), says) {
		w.T.Fatalf("got %v, want a refusal with %q", err, says)
	}
}

func endOf(ctx context.Context, s *client.Consumer) error {
	for _, err := range s.Messages(ctx) {
		if err != nil {
			return err
		}
	}
	return nil
}

func TestATokenThatEndsClosesItsClientsEverywhereAndCostsNoAttempt(t *testing.T) {
	t.Parallel()
	const life = 20 * time.Second
	for _, end := range []string{"revoked", "expired"} {
		simulate(t, 3, func(t *testing.T, w *world) {
			inner, outer := w.chain()
			token, p := w.invite(client.Invitation{Role: "client", Expires: life}), w.Producer(w.Dial(), queue)
			doors := []string{w.Nodes[0].Addr(), w.Nodes[1].Addr(), w.Nodes[2].Addr(), inner.Addr(), outer.Addr()}
			var consumers []*client.Consumer
			for n, addr := range doors {
				at := w.DialWith(client.Config{Token: token, Addrs: []string{addr}, Timeout: time.Minute})
				consumers = append(consumers, w.Consumer(at, queue, client.ConsumerOptions{Window: 1}))
				w.Put(p, n, n+1)
				w.Take(consumers[n], 1)
			}
			bystander := w.Listen(w.behind(outer, "bystander"), broadcast, client.ListenOptions{})
			if !w.listed(token) {
				t.Fatal("the token is not listed")
			}

			if end == "revoked" {
				w.revoke(token)
			} else {
				w.pass(time.Until(Must(auth.ParseToken(token))(t).Expires))
			}
			ctx, cancel := context.WithTimeout(w.Ctx, closeWithin)
			defer cancel()
			for n, s := range consumers {
				w.expectError(endOf(ctx, s), client.ErrUnauthorized, end)
				w.expectError(w.tryDial(token, doors[n]), client.ErrUnauthorized, end)
			}
			for _, d := range w.Take(w.Consumer(w.Dial(), queue, client.ConsumerOptions{}), len(doors)) {
				if d.Attempt != 1 || ctx.Err() != nil {
					t.Errorf("%s: message %d came back with attempt %d, and late: %v", end, Number(d.Message), d.Attempt, ctx.Err())
				}
			}
			w.Put(w.Producer(w.Dial(), broadcast), 0, 1)
			w.Hear(bystander, 1)
			if w.listed(token) {
				t.Errorf("the %s token is listed", end)
			}
		})
	}
}

func TestARevocationReachesWhoeverWasAwayAndOutlivesRestartsAndRecovery(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		proxy, token, kept := w.AddProxy("proxy"), w.Invite("client"), w.Invite("client")
		s := w.Consumer(w.DialWith(client.Config{Token: token, Addrs: []string{proxy.Addr()}}), queue, client.ConsumerOptions{})
		heal := w.net.Cut("proxy", anyNode)
		w.revoke(token)
		heal()
		w.expectError(endOf(w.Ctx, s), client.ErrUnauthorized, "revoked")

		proxy.Close()
		heal = w.net.Cut("proxy", anyNode)
		started := make(chan error)
		go func(ctx context.Context) {
			var err error
			proxy.Proxy, err = server.StartProxy(ctx, proxy.Config)
			started <- err
		}(w.Ctx)
		w.expectError(errorOf(client.Dial(link.WithDialFunc(context.Background(), w.net.Host("visitor").Dial),
			client.Config{Token: token, Addrs: []string{proxy.Config.Listen}})), client.ErrUnreachable, "")
		heal()
		w.Check(<-started)
		w.expectError(w.tryDial(token, proxy.Addr()), client.ErrUnauthorized, "revoked")

		survivor := w.Nodes[2]
		w.cutPower(nil, w.Nodes...)
		w.start(survivor)
		w.expectError(w.tryDial(token, survivor.Addr()), client.ErrUnauthorized, "revoked")
		w.kill(survivor)
		Must(offline.Recover(w.disk(survivor).Process(), dataDir))(t)
		w.start(survivor)
		w.expectError(w.tryDial(token, survivor.Addr()), client.ErrUnauthorized, "revoked")
		w.Check(w.tryDial(kept, survivor.Addr()))
		if !w.listed(kept) {
			t.Error("the recovery lost a token's record")
		}
	})
}

func TestANodeThatHasYetToHearOfRevocationsAdmitsNoToken(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(_ *testing.T, w *world) {
		token := w.Invite("client")
		w.revoke(token)
		heal := w.net.Drop("node-1", "node-2", func(f wire.Frame) bool {
			_, isRaft := f.(*wire.Raft)
			return isRaft
		})
		late := w.AddNode()
		w.expectError(w.tryDial(token, late.Addr()), client.ErrUnreachable, "")
		heal()
		w.RenewPatience()
		w.expectError(w.tryDial(token, late.Addr()), client.ErrUnauthorized, "revoked")
	})
}

func TestAProxyEndsWithItsTokenAndANodeOutlivesIts(t *testing.T) {
	t.Parallel()
	simulate(t, 2, func(t *testing.T, w *world) {
		inner, outer := w.chain()
		inner.Close()
		inner.Config.Join = w.invite(client.Invitation{Role: "proxy", Expires: everyTimeout})
		inner.Start()
		at := w.Dial(outer.Addr(), inner.Addr(), w.Nodes[0].Addr())
		p, s := w.Producer(at, queue), w.Consumer(at, queue, client.ConsumerOptions{})
		for n, proxy := range []*Proxy{outer, inner} {
			end := "revoked"
			if proxy == outer {
				w.revoke(proxy.Config.Join)
			} else {
				end = "expired"
				w.pass(time.Until(Must(auth.ParseToken(proxy.Config.Join))(t).Expires))
			}
			select {
			case reason := <-proxy.Failed():
				w.expectFinal(reason, end)
			case <-time.After(closeWithin):
				t.Fatalf("%s goes on", proxy.Name())
			}
			// The proxy is left running, as one that ignored its revocation would be.
			w.Put(p, n, n+1)
			w.want(s, n, 1).Ack()
			proxy.Close()
			w.expectFinal(errorOf(server.StartProxy(w.Ctx, server.ProxyConfig{Config: proxy.Config.Config})), end)
		}

		second := w.Nodes[1]
		w.revoke(second.Config.Join)
		w.kill(second)
		w.start(second)
		w.AwaitHealth()
		newcomer := server.NodeConfig{Data: t.TempDir(), Config: server.Config{Settings: server.Settings{Listen: "new:0"}, Join: second.Config.Join, Network: w.net.Host("new")}}
		w.expectFinal(errorOf(server.StartNode(w.Ctx, newcomer)), "revoked")
	})
}

func TestANodesAdminTokenIsOneEntryAndIsReplacedWhenRevoked(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		n := w.Nodes[1]
		old := n.AdminToken()
		w.kill(n)
		w.start(n)
		tokens := Must(w.Admin.Tokens(w.Ctx))(t)
		tokens = slices.DeleteFunc(tokens, func(t client.TokenInfo) bool { return t.Role != "admin" })
		if len(tokens) != 4 {
			t.Fatalf("three nodes and the test have the tokens %+v", tokens)
		}
		w.expectError(w.Admin.RevokeToken(w.Ctx, w.Token), client.ErrConflict, "invite admin")
		w.expectError(w.Admin.RevokeToken(w.Ctx, "0123456789abcdef"), client.ErrNotFound, "token ls")

		w.revoke(old)
		w.revoke(old)
		w.pass(time.Second)
		w.expectError(w.tryDial(old), client.ErrUnauthorized, "revoked")
		written := strings.TrimSpace(string(contents(w.disk(n), dataDir+"/admin.token")))
		w.Check(w.tryDial(written))
		if !w.listed(written) || w.listed(old) {
			t.Errorf("the tokens are %+v", Must(w.Admin.Tokens(w.Ctx))(t))
		}
	})
}
