package peer

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

const (
	natsVersion = "v2.15.3"
	natsPackage = "github.com/nats-io/nats-server/v2@" + natsVersion
	// natsLimits keeps a server from dropping a client that is a whole window behind.
	natsLimits = "max_pending: 1GB\nwrite_deadline: \"60s\"\n"
)

// NATS is core NATS on one server, which spares it the hops that a Ramify broadcast makes.
var NATS = &Peer{Name: "NATS", Find: installNATS, start: func(ctx context.Context, program string, r *Running) (attach, error) {
	n, err := startNATS(ctx, program, r, "")
	return n.attachCore, err
}}

var installNATS = goInstall("nats-server", "nats-"+natsVersion, natsPackage)

// natsServers has the addresses in the order of the processes.
type natsServers struct {
	*Running
	addrs []string
}

// startNATS runs one server with each of the settings, and waits until all listen.
func startNATS(ctx context.Context, program string, r *Running, settings ...string) (*natsServers, error) {
	n := &natsServers{Running: r}
	for i, own := range settings {
		name, addr := fmt.Sprintf("nats-%d", i+1), address(r.reservePort())
		config := r.writeFile(name+".conf", fmt.Sprintf("server_name: %s\nlisten: %q\n%s%s", name, addr, natsLimits, own))
		r.run(name, nil, program, "--config", config)
		n.addrs = append(n.addrs, addr)
	}
	return n, r.await(ctx, func(context.Context) error {
		for _, addr := range n.addrs {
			conn, err := nats.Connect(addr)
			if err != nil {
				return err
			}
			r.Version = "NATS " + conn.ConnectedServerVersion()
			conn.Close()
		}
		return nil
	})
}

// dial prefers the server of that index, and turns to the others at once if it goes.
func (n *natsServers) dial(s *session, first int) (*nats.Conn, error) {
	addrs := append([]string{n.addrs[first]}, n.addrs...)
	conn, err := nats.Connect(strings.Join(addrs, ","), nats.DontRandomize(), nats.ReconnectWait(retryInterval), nats.ReconnectJitter(0, 0),
		// The client would print each write to a killed server. What is lost shows in the load's checks.
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	if err == nil {
		s.onClose(conn.Close)
	}
	return conn, err
}

func (n *natsServers) attachCore(ctx context.Context, l Load, s *session) error {
	subject := newName()
	err := load.Each(ctx, l.Connections, parallelDials, func(_ context.Context, c int) error {
		conn, err := n.dial(s, 0)
		if err != nil {
			return err
		}
		plain := func(handler nats.MsgHandler) (*nats.Subscription, error) { return conn.Subscribe(subject, handler) }
		for i := c; i < l.Consumers; i += l.Connections {
			if s.consumers[i], err = subscribe(conn, s, plain); err != nil {
				return err
			}
		}
		return conn.Flush()
	})
	if err != nil {
		return err
	}
	conn, err := n.dial(s, 0)
	s.producer = natsProducer{conn, subject}
	return err
}

// subscribe uses a callback, for which the client runs a goroutine: that is the subscriber's loop.
func subscribe(conn *nats.Conn, s *session, open func(nats.MsgHandler) (*nats.Subscription, error)) (load.Consumer, error) {
	given, ended := make(chan *load.Tally, 1), make(chan struct{})
	s.onClose(func() { close(given) })
	var tally *load.Tally
	subscription, err := open(func(m *nats.Msg) {
		if tally == nil {
			if tally = <-given; tally == nil {
				return
			}
		}
		tally.Delivered(m.Data)
	})
	if err != nil {
		return nil, err
	}
	subscription.SetClosedHandler(func(string) { close(ended) })
	return func(ctx context.Context, tally *load.Tally) error {
		given <- tally
		<-ctx.Done()
		conn.Close()
		<-ended
		return nil
	}, subscription.SetPendingLimits(-1, -1)
}

type natsProducer struct {
	conn    *nats.Conn
	subject string
}

func (p natsProducer) Put(_ context.Context, _ uint64, body []byte) error {
	return p.conn.Publish(p.subject, body)
}

// Flush may wait while the server delivers a whole window.
func (p natsProducer) Flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	return p.conn.FlushWithContext(ctx)
}
