package faults

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/ingress"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// firewalled is the real network, with a firewall in front of each listener.
type firewalled struct{}

func (firewalled) Dial(ctx context.Context, addr string, conf *tls.Config) (transport.Conn, error) {
	return transport.Dial(ctx, addr, conf)
}

// firewall has the server's port. It passes TCP on to its listener, and swallows UDP without an answer.
type firewall struct {
	transport.Listener
	tcp net.Listener
	udp net.PacketConn
}

func (firewalled) Listen(hostport string, conf *tls.Config, resetKey [32]byte) (transport.Listener, error) {
	listener, err := transport.Listen("127.0.0.1:0", conf, resetKey, transport.Limits{Pending: ingress.DefaultMaxHandshakes})
	if err != nil {
		return nil, err
	}
	f := &firewall{Listener: listener}
	if f.tcp, err = net.Listen("tcp", hostport); err != nil {
		listener.Close()
		return nil, err
	}
	if f.udp, err = net.ListenPacket("udp", hostport); err != nil {
		f.tcp.Close()
		listener.Close()
		return nil, err
	}
	go f.passOn()
	return f, nil
}

func (f *firewall) Addr() string { return f.tcp.Addr().String() }

func (f *firewall) Close() error {
	f.tcp.Close()
	f.udp.Close()
	return f.Listener.Close()
}

func (f *firewall) passOn() {
	for outside, err := f.tcp.Accept(); err == nil; outside, err = f.tcp.Accept() {
		inside, err := net.Dial("tcp", f.Listener.Addr())
		if err != nil {
			outside.Close()
			continue
		}
		end := sync.OnceFunc(func() {
			inside.Close()
			outside.Close()
		})
		pipe := func(to, from net.Conn) {
			defer end()
			_, _ = io.Copy(to, from)
		}
		go pipe(inside, outside)
		go pipe(outside, inside)
	}
}

func transportsBelow(hop client.Hop) (transports []string) {
	for _, child := range hop.Children {
		transports = append(append(transports, child.Link.Transport), transportsBelow(child)...)
	}
	return transports
}

func TestAWholeClusterWorksWhereUDPIsBlocked(t *testing.T) {
	t.Parallel()
	c := Start(t, 3, func(config *server.NodeConfig) { config.Network = firewalled{} })
	proxy := Must(server.StartProxy(c.Ctx, server.ProxyConfig{
		Config: server.Config{Settings: server.Settings{Listen: ports.For(t)}, Join: c.Invite("proxy"), Network: firewalled{}}}))(t)
	t.Cleanup(proxy.Close)
	at := c.Dial(proxy.Addr())
	p, s := c.Producer(at, queue), c.Consumer(at, queue, client.ConsumerOptions{})
	c.Put(p, 0, 100)
	c.Same("the messages", c.Drain(s, 100), Numbers(0, 100))
	c.AwaitDrained(queue)
	transports := transportsBelow(Must(c.Admin.Tree(c.Ctx, queue))(t))
	if len(transports) < 2 || slices.ContainsFunc(transports, func(kind string) bool { return kind != "tls" }) {
		t.Fatalf("the tree's links are %v", transports)
	}

	primary, _ := c.Primary(queue)
	primary.Close()
	c.Put(p, 100, 200)
	c.Same("the messages after a failover", c.Drain(s, 100), Numbers(100, 200))
}
