package peer

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/ramify-mq/ramify/bench/edge"
	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

// Entrance is a way to subscribe at a Ramify proxy.
type Entrance string

// The Go client comes by TLS or QUIC. By WebSocket and for events, each subscriber is an end user with a token of its own.
const (
	WebSocket    Entrance = "ws"
	WebSocketTLS Entrance = "wss"
	TLS          Entrance = "tls"
	QUIC         Entrance = "quic"
	Events       Entrance = "events"
	RedisDoor    Entrance = "redis-door"
)

const ramifyQueue = "broadcast/links"

// Ramify is three nodes, and one proxy that has a connection for every subscriber of a broadcast.
func Ramify(binary string, entrance Entrance) *Peer {
	start := func(ctx context.Context, _ string, r *Running) (attach, error) {
		return (&ramifyProxy{Running: r, entrance: entrance}).start(ctx, binary)
	}
	return &Peer{Name: "Ramify by " + string(entrance), start: start, Find: func(context.Context) (string, error) { return binary, nil }}
}

type ramifyProxy struct {
	*Running
	entrance Entrance
	// addr is the proxy's main address.
	addr     string
	issuer   edge.Issuer
	endpoint edge.Endpoint
}

func (p *ramifyProxy) start(ctx context.Context, binary string) (_ attach, err error) {
	if p.cluster, err = launch.Start(ctx, launch.Config{Binary: binary, Dir: p.dir, Nodes: clusterSize}); err != nil {
		return nil, err
	}
	p.proxyHTTP = address(p.reservePort())
	flags, attach := []string{"--http", p.proxyHTTP}, p.attach
	switch p.entrance {
	case RedisDoor:
		door := redisServer{addr: address(p.reservePort()), password: p.cluster.AdminToken}
		flags, attach = append(flags, "--redis", door.addr), door.attach
	case WebSocket, WebSocketTLS, Events:
		p.issuer = edge.NewIssuer()
		if err := p.issuer.AddTo(ctx, p.cluster, binary); err != nil {
			return nil, err
		}
	}
	proxy, err := p.cluster.AddProxy(ctx, launch.ProxyConfig{Flags: flags})
	if err != nil {
		return nil, err
	}
	p.addr, p.processes = proxy.Addr, p.cluster.Processes()
	p.endpoint = edge.Endpoint{URL: "ws://" + p.proxyHTTP + "/v1/ws"}
	if p.entrance == WebSocketTLS {
		p.endpoint = edge.Endpoint{URL: "wss://" + p.addr + "/v1/ws", TLS: &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "ramify"}}
		var authority []byte
		authority, err = os.ReadFile(filepath.Join(p.cluster.Nodes[0].DataDir, "ca.crt"))
		p.endpoint.TLS.RootCAs.AppendCertsFromPEM(authority)
	}
	return attach, err
}

func (p *ramifyProxy) attach(ctx context.Context, _ Load, s *session) error {
	c, err := p.cluster.Dial(ctx)
	if err != nil {
		return err
	}
	s.onClose(func() { c.Close() })
	if s.producer, err = bench.NewProducer(ctx, c, ramifyQueue); err != nil {
		return err
	}
	switch p.entrance {
	case TLS, QUIC:
		return s.connectEach(ctx, func(ctx context.Context, _ func(), _ int) (load.Consumer, error) { return p.openClient(ctx, s) })
	case Events:
		return s.connectEach(ctx, p.openEvents)
	}
	return s.connectEach(ctx, p.openWebSocket)
}

func (p *ramifyProxy) openClient(ctx context.Context, s *session) (load.Consumer, error) {
	c, err := p.cluster.Dial(ctx, string(p.entrance)+"://"+p.addr)
	if err != nil {
		return nil, err
	}
	s.onClose(func() { c.Close() })
	return bench.Listen(ctx, c, ramifyQueue, client.ListenOptions{})
}

func (p *ramifyProxy) openWebSocket(ctx context.Context, hangUp func(), user int) (load.Consumer, error) {
	token, err := p.issuer.Token(user, ramifyQueue)
	if err != nil {
		return nil, err
	}
	listener := &edge.Listener{Token: token, Queue: ramifyQueue}
	if err := listener.Listen(ctx, p.endpoint); err != nil {
		return nil, err
	}
	return edge.Follow(hangUp, listener.Loop), nil
}

func (p *ramifyProxy) openEvents(ctx context.Context, hangUp func(), user int) (load.Consumer, error) {
	token, err := p.issuer.Token(user, ramifyQueue)
	if err != nil {
		return nil, err
	}
	body, err := p.get(ctx, "/v1/queues/"+ramifyQueue+"/events", token)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		if lines.Text() == "event: live" {
			return edge.Follow(hangUp, func(tally func() *load.Tally) error { return readEvents(lines, tally) }), nil
		}
	}
	return nil, fmt.Errorf("a stream of events ended before it was live: %w", cmp.Or(lines.Err(), io.EOF))
}

func readEvents(lines *bufio.Scanner, tally func() *load.Tally) error {
	for lines.Scan() {
		data, found := bytes.CutPrefix(lines.Bytes(), []byte("data: "))
		if !found {
			continue
		}
		// A random body is as good as never UTF-8.
		var event struct {
			Body []byte `json:"body_base64"`
			Gap  any    `json:"gap"`
		}
		switch err := json.Unmarshal(data, &event); {
		case err != nil:
			return err
		case event.Gap != nil:
			tally().Gap()
		case event.Body != nil:
			tally().Delivered(event.Body)
		}
	}
	return lines.Err()
}

// get asks the proxy's HTTP listener. The body lasts until ctx ends.
func (r *Running) get(ctx context.Context, path, token string) (io.ReadCloser, error) {
	return call(ctx, http.MethodGet, "http://"+r.proxyHTTP+path, "Bearer "+token, nil)
}

// CPUProfileSuffix ends the name of a CPU profile's file.
const CPUProfileSuffix = ".cpu.prof"

// SaveCPUProfile profiles the Ramify server with that HTTP address, for whole seconds and at least one. The file's path begins with prefix.
func SaveCPUProfile(ctx context.Context, addr, adminToken string, duration time.Duration, prefix string) error {
	return saveProfile(ctx, addr, adminToken, fmt.Sprint("profile?seconds=", max(int(duration.Seconds()), 1)), prefix+CPUProfileSuffix)
}

// saveProfile writes a profile of the Ramify server with that HTTP address to a file. The profile is named as under /debug/pprof/.
func saveProfile(ctx context.Context, addr, adminToken, profile, path string) error {
	body, err := call(ctx, http.MethodGet, "http://"+addr+"/debug/pprof/"+profile, "Bearer "+adminToken, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	if err != nil {
		return err
	}
	return os.WriteFile(path, data, 0o644)
}
