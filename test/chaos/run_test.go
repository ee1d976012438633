//go:build unix

package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/history"
	"github.com/ramify-mq/ramify/test/support/program"
)

const (
	// patience is how long a healed cluster may take over something before it counts as stuck.
	patience     = time.Minute
	pollInterval = 50 * time.Millisecond
)

// run is one cluster, its load and its history.
type run struct {
	t    *testing.T
	seed uint64
	// ctx ends at the first failure, which is its cause.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// background is the goroutines that end with ctx.
	background sync.WaitGroup

	cluster *launch.Cluster
	servers map[string]*server
	history history.History
	load    load

	mu        sync.Mutex
	inflicted map[faultKind]int
}

// startRun starts three nodes, proxy-1 with proxy-2 under it, and proxy-3. A run that fails leaves its directory.
func startRun(t *testing.T, duration time.Duration, serverFlags ...string) *run {
	if deadline, ok := t.Deadline(); ok && time.Until(deadline) < duration {
		t.Fatalf("go test would stop this run before its end: add -timeout %v", duration+5*time.Minute)
	}
	seed := cmp.Or(*seedFlag, 1+rand.Uint64N(1e9))
	t.Logf("-chaos.seed %d, for %v; faults of the network: %v", seed, duration, testNetwork != nil)

	r := &run{t: t, seed: seed, servers: map[string]*server{}, inflicted: map[faultKind]int{}}
	r.ctx, r.cancel = context.WithCancelCause(t.Context())
	dir, err := os.MkdirTemp("", "ramify-chaos-")
	r.must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the logs and the data are kept in %s", dir)
		} else {
			os.RemoveAll(dir)
		}
	})
	config := launch.Config{Binary: program.Path, Dir: dir, Nodes: len(nodeNames), Flags: serverFlags}
	if testNetwork != nil {
		config.Place = testNetwork.place
	}
	r.cluster, err = launch.Start(r.ctx, config)
	r.must(err)
	t.Cleanup(func() {
		r.background.Wait()
		r.load.closeClients()
		r.cluster.Close()
	})

	first, err := r.cluster.AddProxy(r.ctx, launch.ProxyConfig{})
	r.must(err)
	for _, upstreams := range [][]string{{first.Addr}, nil} {
		_, err = r.cluster.AddProxy(r.ctx, launch.ProxyConfig{Upstreams: upstreams})
		r.must(err)
	}
	for _, p := range r.cluster.Processes() {
		r.servers[p.Name] = &server{Process: p}
	}
	r.background.Go(r.watch)
	return r
}

// watch stops the run near the cause of a failure.
func (r *run) watch() {
	for r.pause(pollInterval) {
		r.failOn(r.checkServers())
		if r.history.Broken() {
			r.failOn(errBrokenPromise)
		}
	}
}

func (r *run) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// failOn may be called from any goroutine. It keeps the first error only, since the rest follow from stopping.
func (r *run) failOn(err error) {
	if err != nil {
		r.cancel(err)
	}
}

// pause paces load and faults, and reports whether the run goes on.
func (r *run) pause(d time.Duration) bool {
	select {
	case <-r.ctx.Done():
	case <-time.After(d):
	}
	return r.ctx.Err() == nil
}

// await polls until check has no complaint, and fails the run with one that outlasts its patience.
func (r *run) await(check func(context.Context) error) {
	ctx, cancel := context.WithTimeout(r.ctx, patience)
	defer cancel()
	complaint := check(ctx)
	for complaint != nil && r.pause(pollInterval) {
		err := check(ctx)
		if err != nil && ctx.Err() != nil {
			r.failOn(fmt.Errorf("stuck for %v with every fault healed: %w", patience, complaint))
		}
		complaint = err
	}
}

// logf gives the time as the servers' logs do.
func (r *run) logf(format string, args ...any) {
	r.t.Helper()
	r.t.Logf("%s %s", time.Now().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (r *run) announce(f fault) {
	r.logf("%v", f)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.inflicted[f.kind]++
}

// describeCluster is for a run that has failed.
func (r *run) describeCluster() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	show := func(view any, err error) {
		text, _ := json.Marshal(view)
		r.t.Logf("%s (error: %v)", text, err)
	}
	admin := r.cluster.Admin()
	show(admin.Status(ctx))
	queues, err := admin.Queues(ctx)
	show(queues, err)
	for _, queue := range queues {
		if queue.Mode == client.Broadcast || backlogOf(queue) != nil {
			show(admin.Tree(ctx, queue.Name))
		}
	}
}
