// Package peer starts other brokers on loopback, and gives them the loads of ramify bench through their official clients.
package peer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/bench"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const (
	// prefetch is the default window of a Ramify consumer.
	prefetch    = 1000
	clusterSize = 3
	// patience is long because a load hears of progress only at each eighth of its window.
	patience = time.Minute
)

// Peer is a broker in one configuration.
type Peer struct {
	Name string
	// SlowToStart asks that the servers be kept from one run to the next.
	SlowToStart bool

	// find returns the path of the server program, or a MissingError.
	find  func(context.Context) (string, error)
	start func(ctx context.Context, program string, s *servers) (broker, error)
}

// MissingError says that a peer is not installed.
type MissingError struct{ Program, Advice string }

func (e *MissingError) Error() string { return e.Program + " is missing: " + e.Advice }

// Load is what a peer is to carry.
type Load struct {
	bench.Shape
	// Signal, if not nil, goes to the queue's leader a fifth of the way through a paced run. Only JetStream takes one.
	Signal os.Signal
}

// broker is the client's side of some running servers.
type broker interface {
	version() string
	// attach makes a new queue. Even if it fails, what it has opened is in the session.
	attach(ctx context.Context, l Load, s *session) error
}

// session is the clients of one run.
type session struct {
	producer  load.Producer
	consumers []load.Consumer
	// pause is nil unless the producer times its receipts.
	pause *load.Pause
	// cleanUps run last first.
	cleanUps []func()
}

func (s *session) onClose(cleanUp func()) { s.cleanUps = append(s.cleanUps, cleanUp) }

func (s *session) close() {
	for i := len(s.cleanUps) - 1; i >= 0; i-- {
		s.cleanUps[i]()
	}
}

// Running is a peer whose servers are up.
type Running struct {
	Peer    *Peer
	servers *servers
	broker  broker
}

// Check returns a MissingError unless the peer can be started. It installs nats-server if need be.
func (p *Peer) Check(ctx context.Context) error {
	_, err := p.find(ctx)
	return err
}

// Start runs the servers in a temporary directory, and waits until they serve. After a failure nothing is left.
func (p *Peer) Start(ctx context.Context) (*Running, error) {
	program, err := p.find(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "ramify-peer-")
	if err != nil {
		return nil, err
	}
	r := &Running{Peer: p, servers: &servers{dir: dir}}
	if r.broker, err = p.start(ctx, program, r.servers); err != nil {
		r.Stop()
		return nil, fmt.Errorf("starting %s: %w", p.Name, err)
	}
	return r, nil
}

// Version is the servers' name and version, as they gave it.
func (r *Running) Version() string { return r.broker.version() }

// Stop kills the servers and removes their files.
func (r *Running) Stop() { r.servers.stop() }

// Measure runs a load on a new queue. Faulty deliveries are no error: they are in the report.
func (r *Running) Measure(ctx context.Context, l Load) (bench.Report, error) {
	report := bench.Report{Size: l.Size, Rate: l.Rate, Consumers: l.Consumers, Connections: l.Connections}
	if l.Rate == 0 {
		report.Window = l.Window
	}
	s := &session{consumers: make([]load.Consumer, l.Consumers)}
	defer s.close()
	if err := r.broker.attach(ctx, l, s); err != nil {
		return report, err
	}
	serversBefore, loadBefore := r.cpu()
	l.Patience = patience
	result, err := load.Run(ctx, l.Plan, s.producer, s.consumers)
	if err != nil {
		return report, err
	}
	serversAfter, loadAfter := r.cpu()
	report.SetResult(result)
	report.CPUSeconds, report.LoadCPUSeconds = new(seconds(serversAfter-serversBefore)), seconds(loadAfter-loadBefore)
	if l.Signal != nil {
		if s.pause == nil {
			return report, errors.New(r.Peer.Name + " has no test of failover")
		}
		report.Signal, report.LongestPauseMillis = l.Signal.String(), float64(s.pause.Longest.Microseconds())/1000
	}
	return report, nil
}

// AwaitRest waits, for half a minute at most, until the servers have finished the work that a run left them.
func (r *Running) AwaitRest(ctx context.Context) {
	const interval, restingShare = 250 * time.Millisecond, 20
	for deadline := time.Now().Add(30 * time.Second); ctx.Err() == nil && time.Now().Before(deadline); {
		before, _ := r.cpu()
		time.Sleep(interval)
		if after, _ := r.cpu(); after-before < interval/restingShare {
			return
		}
	}
}

// cpu gives 0 where the system does not tell.
func (r *Running) cpu() (servers, load time.Duration) {
	for _, p := range r.servers.processes {
		usage, _ := p.Usage()
		servers += usage.CPU
	}
	usage, _ := launch.UsageOf(os.Getpid())
	return servers, usage.CPU
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }
