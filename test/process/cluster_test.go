//go:build unix

package process

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
)

const (
	// patience bounds a whole test. Only one that is failing gets near it.
	patience     = 2 * time.Minute
	pollInterval = 10 * time.Millisecond
)

// anyNode leaves a command to find the cluster from its token.
var anyNode *launch.Process

// cluster is three nodes that belong to one test, and whose failures fail it.
type cluster struct {
	*launch.Cluster
	t   *testing.T
	ctx context.Context
}

func startCluster(t *testing.T) *cluster {
	t.Helper()
	return startPlaced(t, nil)
}

// startPlaced is startCluster with a launch.Config's Place.
func startPlaced(t *testing.T, place func(name string) launch.Place) *cluster {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	launched, err := launch.Start(ctx, launch.Config{Binary: program.Path, Dir: t.TempDir(), Nodes: 3, Place: place})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		launched.Close()
		if t.Failed() {
			for _, p := range launched.Processes() {
				t.Logf("the log of %s ends:\n%s", p.Name, p.LogTail())
			}
		}
	})
	return &cluster{launched, t, ctx}
}

// lendTo returns the same cluster for a subtest, which must start and stop none of its servers.
func (c *cluster) lendTo(t *testing.T) *cluster {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return &cluster{c.Cluster, t, ctx}
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

// addProxy starts a proxy under the given parents, or else under the nodes.
func (c *cluster) addProxy(parents ...*launch.Process) *launch.Process {
	c.t.Helper()
	proxy, err := c.AddProxy(c.ctx, launch.ProxyConfig{Upstreams: launch.Addrs(parents)})
	c.must(err)
	return proxy
}

func (c *cluster) await(what string, done func() bool) {
	c.t.Helper()
	for !done() {
		select {
		case <-c.ctx.Done():
			c.t.Fatalf("gave up waiting until %s", what)
		case <-time.After(pollInterval):
		}
	}
}

// info is what "ramify queue info --json" says.
func (c *cluster) info(queue string) (info client.QueueInfo) {
	c.t.Helper()
	printed := c.start(anyNode, nil, "queue", "info", queue, "--json").finish()
	c.must(json.Unmarshal([]byte(strings.Join(printed, "\n")), &info))
	return info
}

// awaitBacklog waits until the one app of a priority queue has so many messages unsettled, and so many of those held.
func (c *cluster) awaitBacklog(queue string, lag, held int) {
	c.t.Helper()
	c.await(fmt.Sprintf("%s has a lag of %d with %d held", queue, lag, held), func() bool {
		info, err := c.Admin().Queue(c.ctx, queue)
		return err == nil && len(info.Apps) == 1 && info.Apps[0].Lag == lag && info.Apps[0].Held == held
	})
}

// numbered is the lines from first up to, and without, end. They sort by their numbers.
func numbered(first, end int) (lines []string) {
	for n := first; n < end; n++ {
		lines = append(lines, fmt.Sprintf("line %07d", n))
	}
	return lines
}

func wantLines(t *testing.T, who string, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s has %q as line %d of %d, want %q of %d", who, got[i], i+1, len(got), want[i], len(want))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s has %d lines, want %d", who, len(got), len(want))
	}
}

func sorted(lines []string) []string { return slices.Sorted(slices.Values(lines)) }
