package server

import (
	"cmp"
	"context"
	"crypto/sha256"
	"net"
	"os"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/renewal"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/server/admin"
	"github.com/ramify-mq/ramify/server/membership"
	"github.com/ramify-mq/ramify/server/metrics"
	"github.com/ramify-mq/ramify/server/proxylist"
)

// Proxy is a running server that stores nothing, and relays between its children and its parents.
type Proxy struct {
	*Server
	upstream []string
	reporter *admin.Reporter
	tokens   *renewal.Keeper
}

// StartProxy joins a cluster, and returns when the proxy can serve. It stores nothing, so it joins at every start.
func StartProxy(ctx context.Context, config ProxyConfig) (*Proxy, error) {
	if err := config.check(); err != nil {
		return nil, err
	}
	for _, addr := range config.Upstream {
		if err := transport.CheckAddr(addr); err != nil {
			return nil, invalid("--upstream: %v", err)
		}
	}
	config.Join = auth.WithoutAuthority(config.Join)
	if _, err := membership.ParseJoinToken(config.Join, auth.RoleProxy); err != nil {
		return nil, err
	}
	tokens, err := renewal.New(ctx, config.Join, config.TokenSource)
	if err != nil {
		return nil, err
	}
	p := &Proxy{upstream: config.Upstream, tokens: tokens}
	p.Server = newServer(config.Config, p, config.Upstream)
	p.mesh.ProxyTokens = tokens
	if err := p.start(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Proxy) start(ctx context.Context) error {
	// The reset key must outlive a restart, and the token is the one secret that does. Proxies on other hosts have it too.
	machine, _ := os.Hostname()
	if err := p.listen(sha256.Sum256([]byte("reset key " + p.config.Join + " " + machine))); err != nil {
		return err
	}
	host, port, _ := net.SplitHostPort(p.Addr())
	p.proc.Self.Name = cmp.Or(p.config.Name, "proxy-"+host[:min(len(host), 100)]+":"+port)
	p.proc.Self.HTTP = p.http.url()
	if err := p.join(ctx); err != nil {
		return err
	}
	p.startAdmin(admin.Config{})
	p.configureLoops(nil, nil)
	p.mesh.StartProxy()
	p.serve()

	// With all its links up it chooses the best parents from the start.
	p.mesh.AwaitLinks(ctx, 1)
	p.proc.Await(ctx, func() bool { return !p.mesh.Reach().Lost })
	if ctx.Err() != nil {
		return ctx.Err()
	}
	p.reporter = admin.StartReporter(p.proc, p.calls.Upward, func() proxylist.Report { return p.describe(machine) })
	return nil
}

// describe is what the proxy tells the nodes of itself.
func (p *Proxy) describe(machine string) proxylist.Report {
	report := proxylist.Report{Place: proxylist.Place{Name: p.Name(), Host: machine, Addr: p.Addr()}, Version: metrics.Version(),
		Parents: p.mesh.ParentNames(), Connections: p.ingress.Clients(),
		CertificateTrouble: p.admin.CertificateTrouble()}
	if p.redis != nil {
		report.Connections += p.redis.Counts().Connections
	}
	return report
}

// childrenPatience is how long a stopping proxy stays for those below it. If they are stopped at the same moment, their last reports need it.
const childrenPatience = 250 * time.Millisecond

func (p *Proxy) leave() {
	p.reporter.Stop()
	waiting, cancel := context.WithTimeout(p.proc.Context(), childrenPatience)
	defer cancel()
	p.proc.Await(waiting, func() bool { return !p.ingress.HasProxies() })
}

// join may wait long for the cluster, and the token may be replaced meanwhile.
func (p *Proxy) join(ctx context.Context) error {
	newcomer := p.newcomer()
	_, err := p.tokens.Use(ctx, 0, func(token renewal.Token) error {
		newcomer.Token = token.Text
		return newcomer.JoinAsProxy(ctx, token.Token, p.upstream, p.calls.Upward)
	})
	return err
}

func (p *Proxy) cutOff() string                 { return p.mesh.Trouble() }
func (p *Proxy) unready(context.Context) string { return p.mesh.Trouble() }
func (*Proxy) follow(*model.View)               {}
func (*Proxy) measure(*metrics.Snapshot)        {}
func (p *Proxy) release(*zap.Logger)            { p.tokens.Stop() }
