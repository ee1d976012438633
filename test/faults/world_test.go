// Package faults puts whole clusters, with the real server and the real client, through the ways in which brokers
// fail their users. Most run in a synctest bubble, on a network and disks in memory, where a timeout costs no real time.
//
// The flag -long runs the tests of large numbers at their full size.
package faults

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"runtime/debug"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/memfs"
	"github.com/ramify-mq/ramify/test/support/memnet"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

var long = flag.Bool("long", false, "run the tests of large numbers at their full size")

func TestMain(m *testing.M) {
	// These tests keep little and throw much away, so the collector would take a sixth of their time.
	flag.Parse()
	if !*long {
		debug.SetGCPercent(400)
	}
	program.InProcess(m)
}

// sized picks a number for a plain run, or for -long.
func sized(plain, full int) int {
	if *long {
		return full
	}
	return plain
}

// slow keeps a test out of a plain run. It runs the same code as others do, only for longer.
func slow(t *testing.T) {
	t.Helper()
	if !*Slow && !*long {
		t.Skip("needs -slow or -long")
	}
}

const (
	queue     = "priority/work"
	broadcast = "broadcast/news"
	anyNode   = "node-*"
	dataDir   = "/data"
	// segmentBytes is small, so that little traffic causes checkpoints and compaction.
	segmentBytes = 64 << 10
	// everyTimeout outlasts all that a link, an election, a grace or an idle checkpoint waits for.
	everyTimeout = 15 * time.Second
)

// world is a cluster whose network and disks are in memory.
type world struct {
	*Cluster
	net   *memnet.Network
	disks map[string]*memfs.FS
}

type tuning = func(*server.NodeConfig)

// simulate runs a test on a healthy cluster, in a bubble whose clock moves only when all in it are waiting.
func simulate(t *testing.T, nodes int, test func(*testing.T, *world), tune ...tuning) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t, nodes, tune...)) })
}

func newWorld(t *testing.T, nodes int, tune ...tuning) *world {
	t.Helper()
	w := &world{net: memnet.New(), disks: map[string]*memfs.FS{}}
	inMemory := func(config *server.NodeConfig) {
		disk := memfs.New()
		w.disks[hostOf(config.Listen)] = disk
		config.Data, config.FS, config.SegmentBytes = dataDir, disk.Process(), segmentBytes
	}
	site := Site{Network: func(host string) server.Network { return w.net.Host(host) }}
	w.Cluster = site.Start(t, nodes, append([]tuning{inMemory}, tune...)...)
	return w
}

func hostOf(addr string) string {
	host, _, _ := net.SplitHostPort(addr)
	return host
}

func host(n *Node) string { return hostOf(n.Addr()) }

func (w *world) disk(n *Node) *memfs.FS { return w.disks[host(n)] }

// behind dials from the named host to a proxy.
func (w *world) behind(proxy *Proxy, name string) *client.Client {
	w.T.Helper()
	return w.DialWith(client.Config{Token: w.Token, Addrs: []string{proxy.Addr()}, Name: name})
}

// kill is kill -9: the nodes' peers are told by their kernels, and what was written stays.
func (w *world) kill(nodes ...*Node) {
	for _, n := range nodes {
		defer w.net.Cut(host(n), memnet.Anyone)()
		w.disk(n).Kill()
	}
	for _, n := range nodes {
		n.Close()
	}
}

// cutPower tells nobody, and loses all that was not synced or, given luck, any part of it.
func (w *world) cutPower(luck *rand.Rand, nodes ...*Node) {
	for _, n := range nodes {
		defer w.net.Freeze(host(n))()
		w.net.Sever(host(n), memnet.Anyone)
		w.disk(n).Crash(luck)
	}
	for _, n := range nodes {
		n.Close()
	}
}

func (w *world) start(nodes ...*Node) {
	w.T.Helper()
	for _, n := range nodes {
		n.Config.FS = w.disk(n).Process()
		n.Start()
	}
}

// wipe kills a node, and joins it again with an empty disk.
func (w *world) wipe(n *Node) {
	w.T.Helper()
	n.Config.Join = w.Invite("node")
	w.kill(n)
	w.disks[host(n)] = memfs.New()
	w.start(n)
}

// pass lets time go by, to show that something holds beyond the timers that could undo it.
func (w *world) pass(d time.Duration) {
	time.Sleep(d)
	w.RenewPatience()
}

// app is the state of a priority queue's one app.
func (w *world) app(queue string) client.AppInfo {
	w.T.Helper()
	return w.Info(queue).Apps[0]
}

// neighbourOf makes a queue in the same partition as another.
func (w *world) neighbourOf(queue string) string {
	w.T.Helper()
	at := w.Dial()
	for i := 0; ; i++ {
		name := fmt.Sprint("priority/neighbour-", i)
		w.Check(w.Producer(at, name).Close())
		if w.Info(name).Partition == w.Info(queue).Partition {
			return name
		}
	}
}

// ranked lists a queue's primary, and then the other nodes.
func (w *world) ranked(queue string) []*Node {
	w.T.Helper()
	primary, others := w.Primary(queue)
	return append([]*Node{primary}, others...)
}

func (w *world) nodesBut(n *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(w.Nodes), func(other *Node) bool { return other == n })
}

// failure is the reason for which a node has given up, or nil.
func failure(n *Node) error {
	select {
	case err := <-n.Failed():
		return err
	default:
		return nil
	}
}

// liveHeap is that of the whole process, so a test that asks is not parallel.
func liveHeap() int64 {
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
