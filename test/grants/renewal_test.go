package grants

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

// vault is a source of tokens, which gives the one that was last stored.
type vault struct{ token atomic.Pointer[string] }

func vaultOf(token string) *vault {
	v := &vault{}
	v.token.Store(&token)
	return v
}

func (v *vault) source(context.Context) (string, error) { return *v.token.Load(), nil }

// rotate stores a new token, and revokes the old one without waiting.
func (v *vault) rotate(c *Cluster, token string) {
	c.T.Helper()
	c.Check(c.Admin.RevokeToken(c.Ctx, *v.token.Swap(&token)))
}

func invite(c *Cluster, invitation client.Invitation) string {
	invitation.Role = "client"
	return Must(c.Admin.Invite(c.Ctx, invitation))(c.T)
}

func addProxy(c *Cluster, tokens *vault, upstream ...string) *server.Proxy {
	config := server.Config{Settings: server.Settings{Listen: "127.0.0.1:0", HTTP: "http://127.0.0.1:0"}, Join: *tokens.token.Load()}
	proxy := Must(server.StartProxy(c.Ctx, server.ProxyConfig{Config: config, Upstream: upstream, TokenSource: tokens.source}))(c.T)
	c.T.Cleanup(proxy.Close)
	return proxy
}

// work is what a client has open while its token changes. A broadcast has a gap after any loss of a link, so it shows that none was lost.
type work struct {
	*Cluster
	client      *client.Client
	held        []*client.Delivery
	rival       *client.Consumer
	subscribers map[string]*client.Subscriber
}

const ledger = "ledger/entries"

func startWork(c *Cluster, config client.Config) *work {
	Must(c.Admin.ApplyDomain(c.Ctx, client.DomainSettings{Name: "ledger", Mode: client.Priority, Exclusive: new(true)}))(c.T)
	w := &work{Cluster: c, client: c.DialWith(config), subscribers: map[string]*client.Subscriber{}}
	consumer := c.Consumer(w.client, ledger, client.ConsumerOptions{})
	c.Put(c.Producer(c.Dial(), ledger), 0, 3)
	w.held = c.Take(consumer, 3)
	w.rival = c.Consumer(c.Dial(), ledger, client.ConsumerOptions{})
	for _, queue := range []string{broadcast, stream} {
		w.subscribers[queue] = c.Listen(w.client, queue, client.ListenOptions{})
	}
	return w
}

func (w *work) checkUndisturbed() {
	w.T.Helper()
	for queue, subscriber := range w.subscribers {
		w.Put(w.Producer(w.Dial(), queue), 0, 2)
		w.Same(queue, w.Hear(subscriber, 2), Numbers(0, 2))
	}
	for _, delivery := range w.held {
		w.Check(delivery.AckWait(w.Ctx))
	}
	if got := w.rival.Prefetched(); got != 0 {
		w.T.Errorf("the standby was given %d messages", got)
	}
}

// awaitEnd returns when a client without a source has been ended with that token, at that server.
func awaitEnd(c *Cluster, token, addr string) (wait func()) {
	witness := c.DialWith(client.Config{Token: token, Addrs: []string{addr}})
	return func() {
		c.Await("the token has ended", func() bool { return errors.Is(witness.Err(), client.ErrUnauthorized) })
	}
}

func TestRevokedTokensAreReplacedOnOpenLinks(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	upper, lower, own := vaultOf(c.Invite("proxy")), vaultOf(c.Invite("proxy")), vaultOf(c.Invite("admin"))
	edge := addProxy(c, lower, addProxy(c, upper).Addr())
	w := startWork(c, client.Config{TokenSource: own.source, Addrs: []string{edge.Addr()}})
	socket := wsclient.Connect(t, edge.HTTP(), wsclient.JSON, c.Token)
	socket.Call(wsclient.Frame{"op": "listen", "id": 1, "queue": broadcast}, "live")
	for range 3 {
		upper.rotate(c, c.Invite("proxy"))
		lower.rotate(c, c.Invite("proxy"))
		own.rotate(c, c.Invite("admin"))
		// A call gets through only when every link on its way has a good token.
		Must(w.client.Admin().Tokens(c.Ctx))(t)
	}
	w.checkUndisturbed()
	socket.Expect("messages")
}

func TestATokenIsReplacedBeforeItExpires(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	first, second := invite(c, client.Invitation{Expires: 2 * time.Second}), c.Invite("client")
	untilExpired := awaitEnd(c, first, c.Nodes[0].Addr())
	var calls atomic.Int32
	w := startWork(c, client.Config{Token: first, TokenSource: func(context.Context) (string, error) {
		switch calls.Add(1) {
		case 1:
			return "", errors.New("the vault is sealed")
		case 2:
			return second[:len(second)-4], nil
		}
		return "\ufeff" + second + "\r\n", nil
	}})
	untilExpired()
	c.Await("the source has given a good token", func() bool { return calls.Load() >= 3 })
	w.checkUndisturbed()
}

func TestATokenThatHasEndedMakesNoCallWhileItsLinkWaits(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	token, asked := c.Invite("admin"), make(chan struct{})
	holder := c.DialWith(client.Config{Token: token, TokenSource: func(ctx context.Context) (string, error) {
		asked <- struct{}{}
		<-ctx.Done()
		return "", ctx.Err()
	}})
	c.Check(c.Admin.RevokeToken(c.Ctx, token))
	<-asked
	ctx, cancel := context.WithTimeout(c.Ctx, 300*time.Millisecond)
	defer cancel()
	if _, err := holder.Admin().Invite(ctx, client.Invitation{Role: "admin"}); !errors.Is(err, client.ErrUnreachable) {
		t.Errorf("a revoked token's invitation gave %v", err)
	}
}

func TestDialAsksTheSourceOnceForATokenThatIsRefused(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	revoked := c.Invite("client")
	untilRevoked := awaitEnd(c, revoked, c.Nodes[0].Addr())
	c.Check(c.Admin.RevokeToken(c.Ctx, revoked))
	untilRevoked()
	c.DialWith(client.Config{Token: revoked, TokenSource: vaultOf(c.Invite("client")).source})
	for given, want := range map[string]string{revoked: "revoked", "nonsense": "malformed", c.Invite("node"): "for the role node"} {
		_, err := client.Dial(c.Ctx, client.Config{Token: revoked, TokenSource: vaultOf(given).source})
		if !errors.Is(err, client.ErrUnauthorized) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal with %q", err, want)
		}
	}
}

func TestANarrowerTokenStopsOnlyWhatItDoesNotGrant(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	tokens := vaultOf(c.Invite("client"))
	w := startWork(c, client.Config{TokenSource: tokens.source})
	producer := c.Producer(w.client, ledger)
	forbidden := c.Consumer(w.client, jobs, client.ConsumerOptions{})
	c.Put(c.Producer(c.Dial(), jobs), 0, 1)
	c.Take(forbidden, 1)
	entries := c.Listen(w.client, state, client.ListenOptions{})

	tokens.rotate(c, invite(c, client.Invitation{Get: []string{ledger, broadcast, state + "?topic=odd"}, Put: []string{jobs, broadcast}}))
	delete(w.subscribers, stream)
	for _, err := range forbidden.Messages(c.Ctx) {
		if !errors.Is(err, client.ErrForbidden) {
			t.Fatalf("the consumer ended with %v", err)
		}
	}
	if again := c.Take(c.Consumer(c.Dial(), jobs, client.ConsumerOptions{}), 1)[0]; again.Attempt != 1 {
		t.Errorf("its message came again as attempt %d", again.Attempt)
	}
	for _, err := range entries.Messages(c.Ctx) {
		if !errors.Is(err, client.ErrForbidden) {
			t.Fatalf("the reader of state ended with %v", err)
		}
	}
	c.Await("the put is refused", func() bool {
		_, err := producer.Put(c.Ctx, Numbered(9))
		if err == nil {
			t.Fatal("a put was stored")
		}
		return errors.Is(err, client.ErrForbidden)
	})
	if _, err := w.client.Listen(c.Ctx, stream, client.ListenOptions{}); !errors.Is(err, client.ErrForbidden) {
		t.Errorf("a new subscriber got %v", err)
	}
	entries = c.Listen(w.client, state, client.ListenOptions{})
	writer := c.Producer(c.Dial(), state)
	for n := range 2 {
		entry := Numbered(n)
		entry.Key = entry.Topic
		Must(writer.Put(c.Ctx, entry))(t)
	}
	c.Same("the entries", c.Hear(entries, 1), []int{1})
	w.checkUndisturbed()
}

func TestACacheEndsWhenItsNewTokenWouldMissInvalidations(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	tokens := vaultOf(c.Invite("client"))
	load := func(_ context.Context, key string) (string, error) { return key, nil }
	cache := Must(client.NewCache(c.Ctx, c.DialWith(client.Config{TokenSource: tokens.source}), stream, load, client.CacheOptions{}))(t)
	defer cache.Close()
	tokens.rotate(c, invite(c, client.Invitation{Get: []string{stream + "?topic=odd"}}))
	c.Await("the cache has ended", func() bool { return errors.Is(cache.Err(), client.ErrForbidden) })
}

func TestAWebSocketThatRenewsIsAskedForANewToken(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	proxy, old := addProxy(c, vaultOf(c.Invite("proxy"))), c.Invite("client")
	connect := func() *wsclient.Client {
		socket := wsclient.Dial(t, proxy.HTTP(), wsclient.JSON, nil)
		socket.Call(wsclient.Frame{"op": "hello", "token": old, "renews": true}, "welcome")
		return socket
	}
	answering, silent := connect(), connect()
	c.Check(c.Admin.RevokeToken(c.Ctx, old))
	answering.Expect("renew")
	put := wsclient.Frame{"op": "put", "id": 1, "queue": jobs, "messages": []wsclient.Frame{{"body": "x"}}}
	answering.Call(put, "receipts")
	answering.Call(wsclient.Frame{"op": "token", "id": 2, "token": old}, "error")
	answering.Call(wsclient.Frame{"op": "token", "id": 3, "token": c.Invite("client")}, "ok")
	silent.Expect("renew")
	if code := silent.Expect("error").Text("code"); code != "unauthorized" {
		t.Errorf("the socket was closed with the code %q", code)
	}
	answering.Call(put, "receipts")
}
