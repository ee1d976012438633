package ops

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/membership"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestReadyMeansAbleToServe(t *testing.T) {
	t.Parallel()
	c := Start(t, 3, withHTTP)
	proxy, first := addProxy(c, "edge"), c.Nodes[0]
	await := func(s *server.Server, status int, text string) {
		t.Helper()
		c.Await(s.Name()+" says "+text, func() bool { return answers(s.HTTP()+"/readyz", status, text) })
		expect(t, s.HTTP()+"/healthz", "", http.StatusOK, "ok")
	}
	await(first.Server, http.StatusOK, "ready")
	await(proxy.Server, http.StatusOK, "ready")

	c.Nodes[1].Close()
	expect(t, first.HTTP()+"/readyz", "", http.StatusOK, "ready")
	c.Nodes[2].Close()
	await(first.Server, http.StatusServiceUnavailable, "no link to the others")
	// Profiles are most wanted when the cluster is in trouble.
	expect(t, first.HTTP()+"/debug/pprof/goroutine?debug=1", c.Token, http.StatusOK, "goroutine profile")
	first.Close()
	await(proxy.Server, http.StatusServiceUnavailable, "no link to the cluster")

	first.Start()
	c.Nodes[1].Start()
	await(first.Server, http.StatusOK, "ready")
	await(proxy.Server, http.StatusOK, "ready")
}

func TestAProxyIsNotReadyWhileItsCertificateIsNotValid(t *testing.T) {
	t.Parallel()
	var ahead atomic.Int64
	c := Start(t, 1, func(config *server.NodeConfig) {
		config.WallClock = func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
	})
	ahead.Store(int64(20 * 24 * time.Hour))
	proxy := addProxy(c, "edge")
	expect(t, proxy.HTTP()+"/readyz", "", http.StatusServiceUnavailable, "certificate is not valid")
	ahead.Store(0)
	c.Await("the proxy is ready", func() bool { return answers(proxy.HTTP()+"/readyz", http.StatusOK, "ready") })
	c.Dial(proxy.Addr())
}

func TestANodeThatWaitsForItsPeersIsAliveAndNotReady(t *testing.T) {
	t.Parallel()
	// The other peer is a socket that never answers.
	silent := Must(net.Listen("tcp", anyPort))(t)
	defer silent.Close()
	config := server.NodeConfig{Data: t.TempDir(), Config: server.Config{Settings: server.Settings{Listen: ports.For(t), HTTP: ports.For(t), Transport: "tls"}}}
	config.Join = Must(membership.Init([]string{config.Listen, silent.Addr().String(), ports.For(t)}))(t)[auth.RoleNode]
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	ended := make(chan error)
	go func() {
		_, err := server.StartNode(ctx, config)
		ended <- err
	}()
	url := "http://" + config.HTTP
	(&Cluster{T: t, Ctx: ctx}).Await("it says why it is not ready", func() bool { return answers(url+"/readyz", http.StatusServiceUnavailable, "peers") })
	expect(t, url+"/healthz", "", http.StatusOK, "ok")
	cancel()
	if <-ended == nil {
		t.Error("it started alone")
	}
}

func TestProfilesAreForAdminsAlone(t *testing.T) {
	t.Parallel()
	c := Start(t, 1, withHTTP)
	foreign := Must(membership.Init([]string{"a:1", "b:1", "c:1"}))(t)[auth.RoleAdmin]
	for _, url := range []string{c.Nodes[0].HTTP(), addProxy(c, "edge").HTTP()} {
		url += "/debug/pprof/"
		for _, token := range []string{"", "guess", foreign, c.Token[:len(c.Token)-4]} {
			expect(t, url+"heap", token, http.StatusUnauthorized, "admin")
		}
		for _, role := range []string{"client", "proxy", "node"} {
			expect(t, url, c.Invite(role), http.StatusForbidden, "admin")
		}
		expect(t, url+"heap?debug=1", c.Token, http.StatusOK, "heap profile")
		expect(t, url+"profile?seconds=9999", c.Token, http.StatusBadRequest, "300")
		expect(t, url+"cmdline", c.Token, http.StatusNotFound, "")
	}
}

func TestProxiesWhoseLinksLeadToNoNodeAreNotReady(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	node, one, other, below := c.Nodes[0], addProxy(c, "one"), addProxy(c, "other"), addProxy(c, "below")
	attach := func(p *Proxy, upstream ...string) {
		p.Close()
		p.Config.Upstream = upstream
		p.Start()
	}
	attach(one, node.Addr(), other.Addr())
	attach(other, node.Addr(), one.Addr())
	attach(below, one.Addr())
	await := func(p *Proxy, status int, text string) {
		t.Helper()
		c.Await(p.Name()+" says "+text, func() bool { return answers(p.HTTP()+"/readyz", status, text) })
	}

	node.Close()
	await(one, http.StatusServiceUnavailable, "lead in a circle")
	await(other, http.StatusServiceUnavailable, "lead in a circle")
	await(below, http.StatusServiceUnavailable, "the proxies above it have none")
	node.Start()
	for _, p := range []*Proxy{one, other, below} {
		await(p, http.StatusOK, "ready")
	}
}
