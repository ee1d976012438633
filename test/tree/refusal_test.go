package tree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func errorOf[T any](_ T, err error) error { return err }

func TestEachRefusalNamesItsCauseAndDisturbsNobody(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	proxy := c.AddProxy("proxy")
	clientToken, foreign := c.Invite("client"), Start(t, 1).Token
	at := c.DialWith(client.Config{Token: clientToken, Addrs: []string{proxy.Addr()}})
	bystander, p := c.Consumer(at, "jobs", client.ConsumerOptions{}), c.Producer(at, "jobs")
	listener, crier := c.Listen(at, "broadcast/news", client.ListenOptions{}), c.Producer(at, "broadcast/news")

	dial := func(token string) error {
		return errorOf(client.Dial(c.Ctx, client.Config{Token: token, Addrs: []string{proxy.Addr()}}))
	}
	consume := func(queue string, options client.ConsumerOptions) error {
		return errorOf(at.Consumer(c.Ctx, queue, options))
	}
	put := func(m client.Message) error { return errorOf(p.Put(c.Ctx, m)) }
	manyProps := client.Props{}
	for i := range 256 {
		manyProps[fmt.Sprint("p", i)] = i
	}
	asNode := c.DialWith(client.Config{Token: c.Invite("node")})
	asProxy := c.DialWith(client.Config{Token: c.Invite("proxy"), Addrs: []string{proxy.Addr()}})
	forged := clientToken[:strings.LastIndex(clientToken, ".")] + foreign[strings.LastIndex(foreign, "."):]

	for i, refusal := range []struct {
		err, kind error
		says      string
	}{
		{dial(""), client.ErrUnauthorized, "no token"},
		{dial("hello"), client.ErrUnauthorized, "malformed"},
		{dial(foreign), client.ErrUnauthorized, "another cluster"},
		{dial(forged), client.ErrUnauthorized, "signature"},
		{errorOf(at.Admin().Invite(c.Ctx, client.Invitation{Role: "admin"})), client.ErrForbidden, "invite admin"},
		{errorOf(asProxy.Admin().Invite(c.Ctx, client.Invitation{Role: "admin"})), client.ErrForbidden, "invite admin"},
		{errorOf(asNode.Admin().Status(c.Ctx)), client.ErrForbidden, "invite admin"},
		{errorOf(asNode.Producer(c.Ctx, "jobs", client.ProducerOptions{})), client.ErrForbidden, "invite client"},
		{consume("jobs", client.ConsumerOptions{Filter: "n = 1"}), client.ErrBadFilter, "column 3"},
		{consume("jobs", client.ConsumerOptions{Filter: strings.Repeat("n", 1<<20)}), client.ErrBadFilter, "4 KiB"},
		{consume("fanout/x", client.ConsumerOptions{App: "a", AppFilter: "(n"}), client.ErrBadFilter, "app filter"},
		{errorOf(at.Listen(c.Ctx, "broadcast/news", client.ListenOptions{Filter: "n >"})), client.ErrBadFilter, "column"},
		{consume("jobs", client.ConsumerOptions{App: "mail"}), client.ErrInvalid, "no apps"},
		{consume("fanout/x", client.ConsumerOptions{}), client.ErrInvalid, "must name its app"},
		{consume("broadcast/news", client.ConsumerOptions{}), client.ErrWrongMode, "broadcast"},
		{errorOf(at.Listen(c.Ctx, "jobs", client.ListenOptions{})), client.ErrWrongMode, "needs a consumer"},
		{consume("nowhere/x", client.ConsumerOptions{}), client.ErrNotFound, "domain apply nowhere"},
		{consume("a b", client.ConsumerOptions{}), client.ErrInvalid, "not a valid queue name"},
		{put(client.Message{Body: make([]byte, 16<<20+1)}), client.ErrTooLarge, "16 MiB"},
		{put(client.Message{Topic: strings.Repeat("t", 1025)}), client.ErrTooLarge, "topic"},
		{put(client.Message{Key: strings.Repeat("k", 1025)}), client.ErrTooLarge, "key"},
		{put(client.Message{Props: manyProps}), client.ErrTooLarge, "255"},
		{put(client.Message{Props: client.Props{"big": make([]byte, 64<<10)}}), client.ErrTooLarge, "64 KiB"},
		{put(client.Message{Props: client.Props{"when": time.Now()}}), client.ErrInvalid, "time.Time"},
		{errorOf(c.Admin.ApplyDomain(c.Ctx, client.DomainSettings{Name: "fanout", Mode: client.Priority})), client.ErrConflict, "cannot be changed"},
		{c.Admin.RemoveDomain(c.Ctx, "priority"), client.ErrConflict, "built in"},
		{errorOf(c.Admin.Queue(c.Ctx, "never")), client.ErrNotFound, "no queue priority/never"},
	} {
		if !errors.Is(refusal.err, refusal.kind) || !errors.Is(refusal.err, client.ErrRefused) || !strings.Contains(refusal.err.Error(), refusal.says) {
			t.Errorf("case %d: got %v, want %v that says %q", i, refusal.err, refusal.kind, refusal.says)
		}
	}

	c.Put(p, 0, 3)
	c.Same("the bystander", c.Drain(bystander, 3), Numbers(0, 3))
	c.Put(crier, 0, 3)
	c.Same("the listener", c.Hear(listener, 3), Numbers(0, 3))
}

func TestTheLargestMessageAndEveryKindOfPropertyArriveWholeOverEachTransport(t *testing.T) {
	t.Parallel()
	c := Start(t, 3)
	socket := filepath.Join(t.TempDir(), "s")
	proxy := c.AddProxy("proxy")
	proxy.Close()
	proxy.Config.Socket = socket
	proxy.Start()
	sent := client.Message{Body: bytes.Repeat([]byte("0123456789abcdef"), 1<<20), Topic: "a.b", Key: "k",
		Props: client.Props{"b": true, "i": int64(-1 << 63), "f": 0.5, "s": "é", "raw": []byte{0, 255}}}
	if testing.Short() {
		sent.Body = sent.Body[:1<<20]
	}
	for _, addr := range []string{"quic://" + proxy.Addr(), "tls://" + proxy.Addr(), "unix://" + socket} {
		at := c.Dial(addr)
		s := c.Consumer(at, "large", client.ConsumerOptions{})
		Must(c.Producer(at, "large").Put(c.Ctx, sent))(t)
		d := c.Take(s, 1)[0]
		if !bytes.Equal(d.Body, sent.Body) || d.Topic != sent.Topic || d.Key != sent.Key || fmt.Sprintf("%#v", d.Props) != fmt.Sprintf("%#v", sent.Props) {
			t.Fatalf("over %s: %d bytes, topic %q, key %q, %#v", addr, len(d.Body), d.Topic, d.Key, d.Props)
		}
		d.Ack()
		c.Check(s.Close())
	}
}

func TestAChainOfProxiesIsLimited(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	last := c.AddProxy("proxy-1")
	for i := 2; i <= 8; i++ {
		last = c.AddProxy(fmt.Sprint("proxy-", i), last.Addr())
	}
	at := c.Dial(last.Addr())
	c.Put(c.Producer(at, "deep"), 0, 3)
	c.Same("through eight", c.Drain(c.Consumer(at, "deep", client.ConsumerOptions{}), 3), Numbers(0, 3))

	ninth := c.AddProxy("proxy-9", last.Addr())
	if _, err := c.Dial(ninth.Addr()).Producer(c.Ctx, "deep", client.ProducerOptions{}); !errors.Is(err, client.ErrRefused) {
		t.Fatalf("through nine: %v", err)
	}
}

func TestOnlyTheRightTokenJoins(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	config := server.Config{Settings: server.Settings{Listen: "127.0.0.1:0"}, Join: c.Invite("proxy")}
	if _, err := server.StartNode(c.Ctx, server.NodeConfig{Config: config, Data: t.TempDir()}); err == nil || !strings.Contains(err.Error(), "invite node") {
		t.Errorf("a node with a proxy's token: %v", err)
	}
	config.Join = Start(t, 1).Invite("proxy")
	if _, err := server.StartProxy(c.Ctx, server.ProxyConfig{Config: config, Upstream: []string{c.Nodes[0].Addr()}}); err == nil || !strings.Contains(err.Error(), "another cluster") {
		t.Errorf("a proxy with a foreign token: %v", err)
	}
}

func TestWithNoServerDialSaysWhereItLooked(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	c.Nodes[0].Close()
	ctx, cancel := context.WithTimeout(c.Ctx, 100*time.Millisecond)
	defer cancel()
	if _, err := client.Dial(ctx, client.Config{Token: c.Token}); !errors.Is(err, client.ErrUnreachable) || !strings.Contains(err.Error(), c.Nodes[0].Addr()) {
		t.Fatalf("got %v", err)
	}
}
