package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const (
	defaultDuration = 5 * time.Second
	defaultQueues   = 10_000
	// defaultWindowBytes shrinks a workload's window when its bodies are large.
	defaultWindowBytes = 8 << 20

	maxDuration    = time.Hour
	maxRate        = 100_000_000
	maxSize        = 16 << 20
	maxConsumers   = 1_000_000
	maxConnections = 20_000
	maxProxies     = 16
	maxQueues      = 1_000_000
	maxWindow      = 1 << 20
	maxAway        = 10 * time.Minute
	maxEntries     = 1_000_000
	maxReaders     = 100_000
	// maxBacklog leaves room below the 1 GiB that a stream keeps. minMemory is the least that a server takes.
	maxBacklog           = 768 << 20
	minMemory, maxMemory = 64 << 20, 1 << 40
)

// Options says what to run. Where a number is 0, the workload's own applies.
type Options struct {
	// Workload is the name of one of Workloads; the default is the first.
	Workload string
	Duration time.Duration
	// Rate is in messages a second.
	Rate int
	// Size is in bytes, and Window in messages.
	Size, Window int
	// Bodies is the path of a file whose lines fill the bodies, in place of random bytes.
	Bodies string
	// Subscribers also counts the workers of a priority queue. Apps is for a fan-out queue, and Queues for "queues".
	Subscribers, Apps, Queues int
	Connections               int
	// Graceful has "failover" end the primary with SIGTERM, in place of kill -9.
	Graceful bool
	// Mode "stream" gives a stream the load of a broadcast.
	Mode client.Mode
	// Away is how long the subscribers of "resume" are gone. It adds to Duration.
	Away time.Duration
	// Entries is for "snapshot".
	Entries int
	// These are for "replay": the number of old readers, the bytes that they are scattered over, and the proxy's --memory.
	Readers         int
	Backlog, Memory int64

	// Binary is the ramify program from which a cluster is started, with so many Proxies and with that Transport:
	// "quic" or "tls" for every link, or "unix" for the hop from proxy to consumer.
	Binary    string
	Proxies   int
	Transport string
	// Flags and Place are those of launch.Config, for that cluster.
	Flags []string
	Place func(name string) launch.Place
	// Around, if not nil, wraps the timed part of a workload with one queue, once its consumers are attached. It must call timed once.
	Around func(cluster *launch.Cluster, primary *launch.Process, timed func() error) error
	// Token, if given, is that of a running cluster, which is used in place of a new one. Servers are its addresses,
	// over which the connections are spread.
	Token   string
	Servers []string
	// TokenSource, if not nil, renews Token.
	TokenSource func(context.Context) (string, error)

	// Progress, if not nil, is told how much of each stage is done, from 0 to 1, by one goroutine at a time.
	Progress func(stage string, done float64)
}

// job is options that have been checked and completed.
type job struct {
	Options
	workload Workload
	// consumers counts subscribers, workers or apps.
	consumers int
	// text is what Bodies has.
	text []byte
}

// OptionsError is the failure of a run whose options are wrong. Nothing has been started.
type OptionsError struct{ error }

// Check returns what is wrong with the options, before anything is started.
func (o Options) Check() error {
	_, err := newJob(o)
	return err
}

// Shape is the part of a run that does not depend on the broker.
type Shape struct {
	load.Plan
	Consumers, Connections int
	// Entries is 0 unless the consumers take a snapshot of so many, in place of following a producer.
	Entries int
}

// Shape completes the options with the workload's own, so that another broker can be given the same load.
func (o Options) Shape() (Shape, error) {
	j, err := newJob(o)
	return j.shape(), err
}

func (j job) shape() Shape {
	return Shape{load.Plan{Sharing: j.workload.sharing, Duration: j.Duration, Size: j.Size, Text: j.text, Rate: j.Rate, Window: j.Window}, j.consumers, j.Connections, j.Entries}
}

func newJob(o Options) (job, error) {
	o.Workload = cmp.Or(o.Workload, Workloads[0].Name)
	i := slices.IndexFunc(Workloads, func(w Workload) bool { return w.Name == o.Workload })
	if i < 0 {
		return job{}, fmt.Errorf("there is no workload %.40q: choose from %s", o.Workload, strings.Join(Names(), ", "))
	}
	w := Workloads[i]
	if err := cmp.Or(o.checkRanges(), o.checkFit(w), o.checkCluster(w)); err != nil {
		return job{}, err
	}

	text, err := readBodies(o.Bodies)
	if err != nil {
		return job{}, err
	}

	j := job{Options: o, workload: w, text: text, consumers: cmp.Or(o.Subscribers, o.Apps, w.consumers)}
	j.Duration = cmp.Or(o.Duration, defaultDuration)
	j.Rate = cmp.Or(o.Rate, w.rate)
	j.Size = cmp.Or(o.Size, w.size)
	j.Window = cmp.Or(o.Window, min(w.window, max(defaultWindowBytes/max(j.Size, 1), 2)))
	j.workload.mode = cmp.Or(o.Mode, w.mode)
	j.Away, j.Entries, j.Readers = cmp.Or(o.Away, w.away), cmp.Or(o.Entries, w.entries), cmp.Or(o.Readers, w.readers)
	j.Backlog, j.Memory = cmp.Or(o.Backlog, w.backlog), cmp.Or(o.Memory, w.memory)
	if w.manyQueues {
		j.Queues = cmp.Or(o.Queues, defaultQueues)
		j.consumers = j.Queues
	}
	j.Connections = min(cmp.Or(o.Connections, w.connections, j.consumers), j.consumers)
	if j.Connections > maxConnections {
		return job{}, fmt.Errorf("%d consumers cannot have a connection each: give --connections, up to %d", j.consumers, maxConnections)
	}
	if o.Token == "" {
		j.Transport, j.Proxies = cmp.Or(o.Transport, "quic"), cmp.Or(o.Proxies, w.proxies)
	}
	if j.Transport == "unix" {
		j.Proxies = max(j.Proxies, 1)
	}
	if j.Progress == nil {
		j.Progress = showNothing
	}
	if j.Around == nil {
		j.Around = func(_ *launch.Cluster, _ *launch.Process, timed func() error) error { return timed() }
	}
	return j, nil
}

func (o Options) checkRanges() error {
	if o.Duration < 0 || o.Duration > maxDuration {
		return fmt.Errorf("--duration %v is out of range: choose up to %v", o.Duration, maxDuration)
	}
	if o.Away < 0 || o.Away > maxAway {
		return fmt.Errorf("--away %v is out of range: choose up to %v", o.Away, maxAway)
	}
	if o.Mode != "" && o.Mode != client.Broadcast && o.Mode != client.Stream {
		return fmt.Errorf("--mode %.40q cannot be measured: choose broadcast or stream", o.Mode)
	}
	return cmp.Or(
		within("rate", o.Rate, 1, maxRate),
		within("size", o.Size, load.MinSize, maxSize),
		within("window", o.Window, 1, maxWindow),
		within("subscribers", o.Subscribers, 1, maxConsumers),
		within("apps", o.Apps, 1, maxConsumers),
		within("queues", o.Queues, 1, maxQueues),
		within("connections", o.Connections, 1, maxConnections),
		within("proxies", o.Proxies, 1, maxProxies),
		within("entries", o.Entries, 1, maxEntries),
		within("readers", o.Readers, 1, maxReaders),
		within("backlog", o.Backlog, 1, maxBacklog),
		within("memory", o.Memory, minMemory, maxMemory))
}

func within[T int | int64](flag string, value, least, most T) error {
	if value != 0 && (value < least || value > most) {
		return fmt.Errorf("--%s %d is out of range: choose from %d to %d", flag, value, least, most)
	}
	return nil
}

// checkFit refuses a flag that the workload would ignore.
func (o Options) checkFit(w Workload) error {
	var flag string
	switch {
	case o.Apps != 0 && w.mode != client.Fanout:
		flag = "apps"
	case o.Subscribers != 0 && (w.mode == client.Fanout || w.manyQueues):
		flag = "subscribers"
	case o.Queues != 0 && !w.manyQueues:
		flag = "queues"
	case o.Rate != 0 && (w.manyQueues || w.unpaced):
		flag = "rate"
	case o.Size != 0 && w.size == 0:
		flag = "size"
	case o.Bodies != "" && w.measure != nil:
		flag = "bodies"
	case o.Window != 0 && w.unpaced:
		flag = "window"
	case o.Duration != 0 && w.entries != 0:
		flag = "duration"
	case o.Proxies != 0 && w.ownCluster:
		flag = "proxies"
	case o.Mode != "" && w.mode != client.Broadcast:
		flag = "mode"
	case o.Away != 0 && w.away == 0:
		flag = "away"
	case o.Entries != 0 && w.entries == 0:
		flag = "entries"
	case o.Readers != 0 && w.readers == 0:
		flag = "readers"
	case o.Backlog != 0 && w.backlog == 0:
		flag = "backlog"
	case o.Memory != 0 && w.memory == 0:
		flag = "memory"
	case o.Graceful && !w.endsPrimary:
		flag = "graceful"
	case o.Window != 0 && cmp.Or(o.Rate, w.rate) != 0:
		return errors.New("--window is for a saturating run: a run at a fixed rate holds nothing back")
	default:
		return nil
	}
	return fmt.Errorf("--%s does not apply to the workload %s", flag, w.Name)
}

func (o Options) checkCluster(w Workload) error {
	switch running := o.Token != ""; {
	case !slices.Contains([]string{"", "quic", "tls", "unix"}, o.Transport):
		return fmt.Errorf("there is no transport %.40q: choose quic, tls or unix", o.Transport)
	case !running && len(o.Servers) > 0:
		return errors.New("--server names a running cluster: give its --token too")
	case running && w.endsPrimary:
		return fmt.Errorf("%s kills a node, so it runs only on a cluster of its own: leave out --token", w.Name)
	case running && w.ownCluster:
		return fmt.Errorf("%s measures the servers' processes, so it runs only on a cluster of its own: leave out --token", w.Name)
	case running && o.Transport != "":
		return errors.New("--transport is for a cluster that bench starts: with --token, begin each --server with quic://, tls:// or unix://")
	case running && o.Proxies != 0:
		return errors.New("--proxies is for a cluster that bench starts: with --token, name the proxies in --server")
	}
	return nil
}
