// Package peer starts other brokers on loopback, and gives them the loads of ramify bench through their official clients.
// Where a load is the same for Ramify and for them, Ramify is started as a peer too.
package peer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/bench"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const (
	// prefetch is the default window of a Ramify consumer.
	prefetch    = 1000
	clusterSize = 3
	// parallelDials bounds the connections that are being opened.
	parallelDials = 16
	// patience is long because a load hears of progress only at each eighth of its window.
	patience = time.Minute
	// overtime is how much longer than its load a run may take, before its servers are killed.
	overtime = 5 * patience
)

// Peer is a broker in one configuration.
type Peer struct {
	Name string
	// SlowToStart asks that the servers be kept from one run to the next.
	SlowToStart bool

	// Find returns the path of the server program, or says how to get it. It installs one that is written in Go if need be.
	Find  func(context.Context) (string, error)
	start func(ctx context.Context, program string, r *Running) (attach, error)
}

// Load is what a peer is to carry.
type Load struct {
	bench.Shape
	// Signal, if not nil, goes to the queue's leader a fifth of the way through a paced run. Only JetStream takes one.
	Signal os.Signal
}

// attach makes a new queue on some running servers. Even if it fails, what it has opened is in the session.
type attach func(ctx context.Context, l Load, s *session) error

// session is the clients of one run.
type session struct {
	producer  load.Producer
	consumers []load.Consumer
	// takers stand in for the consumers if the load has entries.
	takers []load.Taker
	// leader and pause are nil unless the load has a signal, and the producer times its receipts.
	leader *launch.Process
	pause  *load.Pause
	// cleanUps run last first.
	cleanUps []func()
	mu       sync.Mutex
}

// onClose may be called by several goroutines at once.
func (s *session) onClose(cleanUp func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanUps = append(s.cleanUps, cleanUp)
}

// connectEach gives every consumer a connection of its own. Those that open makes last until its context ends, or hangUp is called.
func (s *session) connectEach(ctx context.Context, open func(ctx context.Context, hangUp func(), i int) (load.Consumer, error)) error {
	ctx, hangUp := context.WithCancel(ctx)
	s.onClose(hangUp)
	return load.Each(ctx, len(s.consumers), parallelDials, func(_ context.Context, i int) (err error) {
		s.consumers[i], err = open(ctx, hangUp, i)
		return err
	})
}

func (s *session) close() {
	for _, cleanUp := range slices.Backward(s.cleanUps) {
		cleanUp()
	}
}

// Start runs the servers in a temporary directory, and waits until they serve. After a failure nothing is left.
func (p *Peer) Start(ctx context.Context) (*Running, error) {
	program, err := p.Find(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "ramify-peer-")
	if err != nil {
		return nil, err
	}
	r := &Running{name: p.Name, dir: dir}
	r.attach, err = p.start(ctx, program, r)
	if err := cmp.Or(r.setUpErr, err); err != nil {
		r.Stop()
		return nil, fmt.Errorf("starting %s: %w", p.Name, err)
	}
	return r, nil
}

// Measure runs a load on a new queue. Faulty deliveries are no error: they are in the report.
func (r *Running) Measure(ctx context.Context, l Load) (bench.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, l.Duration+overtime)
	defer cancel()
	// Some clients heed no context, and only the end of their servers frees them.
	defer context.AfterFunc(ctx, r.kill)()
	report := bench.NewReport(l.Shape)
	s := &session{consumers: make([]load.Consumer, l.Consumers)}
	defer s.close()
	if err := r.attach(ctx, l, s); err != nil {
		return report, err
	}
	if l.Signal != nil {
		if s.leader == nil {
			return report, errors.New(r.name + " has no test of failover")
		}
		l.Fault = func() error { return s.leader.Signal(l.Signal) }
	}
	l.Patience = patience
	run := func() (load.Result, error) { return load.Run(ctx, l.Plan, s.producer, s.consumers) }
	if l.Entries > 0 {
		if s.takers == nil {
			return report, errors.New(r.name + " has no test of snapshots")
		}
		stock := load.NewStock(l.Entries, l.Size)
		if err := stock.Put(ctx, s.producer); err != nil {
			return report, err
		}
		run = func() (load.Result, error) { return load.Snapshots(ctx, stock, s.takers) }
	}
	serversBefore, loadBefore := r.cpu()
	result, err := run()
	if err != nil {
		return report, err
	}
	serversAfter, loadAfter := r.cpu()
	report.SetResult(result)
	report.CPUSeconds, report.LoadCPUSeconds = new(seconds(serversAfter-serversBefore)), seconds(loadAfter-loadBefore)
	if l.Signal != nil {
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
	for _, p := range r.processes {
		usage, _ := p.Usage()
		servers += usage.CPU
	}
	usage, _ := launch.UsageOf(os.Getpid())
	return servers, usage.CPU
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }
