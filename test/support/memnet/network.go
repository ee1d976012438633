// Package memnet is a network in memory whose links a test can cut, block, slow down and tamper with.
// It waits only on channels, conditions and timers, so it runs inside testing/synctest.
package memnet

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
)

// port is every listener's: a host runs one process.
const port = "7420"

var errRefused = errors.New("connection refused")

// Network joins hosts, which exist as soon as they are named.
type Network struct {
	// mu guards the network and all its connections.
	mu        sync.Mutex
	listeners map[string]*listener
	conns     map[*conn]struct{}
	faults    []*fault
	// healed is closed, and replaced, when a fault is taken away.
	healed chan struct{}
}

// New returns a network without faults.
func New() *Network {
	return &Network{listeners: map[string]*listener{}, conns: map[*conn]struct{}{}, healed: make(chan struct{})}
}

// Host is the network as one host sees it.
type Host struct {
	network *Network
	name    string
}

// Host returns the view of the named host.
func (n *Network) Host(name string) Host { return Host{n, name} }

// Listen takes the host's one port.
func (h Host) Listen(_ string, conf *tls.Config, _ [32]byte) (transport.Listener, error) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[h.name] != nil {
		return nil, fmt.Errorf("%s is already listening", h.name)
	}
	l := &listener{host: h, conf: conf, accepted: make(chan *conn), closed: make(chan struct{})}
	n.listeners[h.name] = l
	return l, nil
}

// Dial takes a round trip, and waits for as long as either direction is blocked.
func (h Host) Dial(ctx context.Context, addr string, conf *tls.Config) (transport.Conn, error) {
	to, _, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	time.Sleep(2 * latency)
	l, err := h.reach(ctx, to)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", addr, err)
	}
	ofServer, ofClient, err := handshake(conf, l.conf)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to %s: %w", addr, err)
	}
	near, far := h.network.connect(h.name, to)
	near.certificates, far.certificates = ofServer, ofClient
	select {
	case l.accepted <- far:
		return near, nil
	case <-l.closed:
		near.Close()
		far.Close()
		return nil, errRefused
	}
}

func (h Host) reach(ctx context.Context, to string) (*listener, error) {
	n := h.network
	for {
		n.mu.Lock()
		there, back, l, healed := n.route(h.name, to), n.route(to, h.name), n.listeners[to], n.healed
		n.mu.Unlock()
		switch {
		case there.blocked || back.blocked:
		case l == nil || there.cut:
			return nil, errRefused
		default:
			return l, nil
		}
		select {
		case <-healed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

type listener struct {
	host     Host
	conf     *tls.Config
	accepted chan *conn
	closed   chan struct{}
}

func (l *listener) Addr() string { return net.JoinHostPort(l.host.name, port) }

func (l *listener) Accept() (transport.Conn, error) {
	select {
	case c := <-l.accepted:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	n := l.host.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.listeners[l.host.name] == l {
		delete(n.listeners, l.host.name)
		close(l.closed)
	}
	return nil
}

// handshake shows each end the other's certificates, and lets its configuration judge them as TLS would.
// It leaves out the key exchange, which is most of the cost and can tell a test nothing.
func handshake(client, server *tls.Config) (ofServer, ofClient tls.ConnectionState, err error) {
	if server, err = server.GetConfigForClient(&tls.ClientHelloInfo{}); err != nil {
		return ofServer, ofClient, err
	}
	if ofServer, err = shown(server.GetCertificate(&tls.ClientHelloInfo{})); err != nil {
		return ofServer, ofClient, err
	}
	if err = client.VerifyConnection(ofServer); err != nil {
		return ofServer, ofClient, err
	}
	if ofClient, err = shown(client.GetClientCertificate(&tls.CertificateRequestInfo{})); err != nil {
		return ofServer, ofClient, err
	}
	if chain := ofClient.PeerCertificates; len(chain) > 0 {
		options := x509.VerifyOptions{Roots: server.ClientCAs, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}, CurrentTime: server.Time()}
		if _, err = chain[0].Verify(options); err != nil {
			return ofServer, ofClient, err
		}
	}
	return ofServer, ofClient, server.VerifyConnection(ofClient)
}

func shown(chain *tls.Certificate, err error) (tls.ConnectionState, error) {
	state := tls.ConnectionState{HandshakeComplete: true}
	if err != nil {
		return state, err
	}
	for _, der := range chain.Certificate {
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			return state, err
		}
		state.PeerCertificates = append(state.PeerCertificates, certificate)
	}
	return state, nil
}
