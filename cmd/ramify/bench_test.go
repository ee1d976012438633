package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

// launchingUser runs commands that start clusters of their own.
func launchingUser(t *testing.T) *user {
	if testing.Short() {
		t.Skip("starts whole clusters")
	}
	return newUser(t).with("RAMIFY_TOKEN=not-for-bench")
}

func benchReportOf(p *process) (report bench.Report) {
	p.t.Helper()
	p.check(json.Unmarshal([]byte(p.stdout.String()), &report))
	p.printsItsView("bench", p.stdout.String())
	return report
}

func TestSlowlyBenchRunsEveryWorkloadOnAClusterOfItsOwn(t *testing.T) {
	testcluster.OnlyIfSlow(t)
	for _, test := range []struct {
		args string
		// messages is 0 where the machine decides it.
		fanOut, messages uint64
	}{
		{args: "crowd --subscribers 30 --connections 4", fanOut: 30},
		{args: "crowd --mode stream --subscribers 30 --connections 4 --rate 100", fanOut: 30, messages: 20},
		{args: "wide --subscribers 5 --transport unix", fanOut: 5},
		{args: "work --size 128 --transport tls", fanOut: 1},
		{args: "apps --apps 3", fanOut: 3},
		{args: "latency", fanOut: 1, messages: 100},
		{args: "failover", fanOut: 1, messages: 40},
		{args: "failover --graceful", fanOut: 1, messages: 40},
		{args: "filters --subscribers 21", fanOut: 1},
		{args: "queues --queues 20", fanOut: 1, messages: 20},
	} {
		t.Run(test.args, func(t *testing.T) {
			if test.messages != 0 {
				// These mostly wait, and run together once those that saturate the machine are done.
				t.Parallel()
			}
			p := launchingUser(t).start(strings.Fields("bench --json --duration 200ms " + test.args)...).exits(0)
			r := benchReportOf(p)
			if !strings.HasPrefix(test.args, r.Workload) || r.Messages == 0 || test.messages != 0 && r.Messages != test.messages ||
				r.Deliveries != r.Messages*test.fanOut || r.Missing != 0 || r.CPUSeconds == nil || *r.PeakRSSBytes == 0 {
				t.Errorf("got %s", &p.stdout)
			}
			if killed := r.PrimaryCPUMicrosPerMessage == nil; r.Workload != "queues" && killed != (r.Workload == "failover") {
				t.Errorf("only a failover ends the primary, and got %s", &p.stdout)
			}
		})
	}
}

func TestBenchMeasuresStreamsAndState(t *testing.T) {
	t.Parallel()
	for args, test := range map[string]struct {
		isRight func(r bench.Report) bool
		shows   string
	}{
		"resume --subscribers 20 --connections 3 --rate 200 --duration 200ms --away 200ms": {func(r bench.Report) bool {
			return r.Deliveries == 80 && r.Resume.CatchUpSeconds > 0 && r.Resume.PrimaryCPURatio > 0
		}, "of connecting, after 0.2 s away"},
		"snapshot --subscribers 6 --connections 4 --entries 50": {func(r bench.Report) bool {
			return r.Deliveries == 300 && len(r.Snapshot.Links) >= 2 && r.Snapshot.MostCopies >= 1
		}, "copies of an entry from node-"},
		"coherent --subscribers 6 --connections 4 --duration 50ms": {func(r bench.Report) bool {
			return r.Messages > 0 && r.Deliveries == 6*r.Messages && r.P50Millis > 0
		}, "0 stale"},
		"replay --subscribers 2 --readers 1 --backlog 20KiB --rate 100 --duration 100ms": {func(r bench.Report) bool {
			f := r.Replay
			return r.Deliveries == 20 && f.ProxyPeakRSSBytes > 0 && f.Without.NeighbourP50Millis > 0 && f.With.NeighbourP50Millis > 0
		}, "with --memory 64 MiB"},
	} {
		t.Run(strings.Fields(args)[0], func(t *testing.T) {
			t.Parallel()
			p := launchingUser(t).start(strings.Fields("bench --json " + args)...).exits(0)
			r := benchReportOf(p)
			if table := drawBenchReport(r); !test.isRight(r) || !strings.Contains(table, test.shows) {
				t.Errorf("got %s, drawn as\n%s", &p.stdout, table)
			}
		})
	}
}

func TestBenchRefusesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for args, complaint := range map[string]string{
		"stampede":                 "choose from crowd, wide",
		"--size 8":                 "--size 8 is out of range",
		"--rate -1":                "--rate -1 is out of range",
		"--transport udp":          "choose quic, tls or unix",
		"work --apps 2":            "--apps does not apply",
		"work --mode stream":       "--mode does not apply",
		"--mode state":             "choose broadcast or stream",
		"snapshot --duration 1s":   "--duration does not apply",
		"replay --backlog 2GiB":    "is out of range",
		"resume --token unused":    "only on a cluster of its own",
		"latency --window 9":       "--window is for a saturating run",
		"failover --token unused":  "only on a cluster of its own",
		"--server unix://not-used": "give its --token too",
	} {
		u.start(strings.Fields("bench "+args)...).exits(exitUsage, complaint)
	}
}

func TestBenchPrintsATableOfCrowdWithAClientsToken(t *testing.T) {
	u, node := withNode(t)
	token := "@" + u.writeFile("client.token", u.run("invite", "client"))
	table := u.run("bench", "--token", token, "--server", node.addr(), "--subscribers", "7", "--rate", "100", "--duration", "100ms")
	u.contains(table, "crowd: 128 B", "(70, each checked)", "0 missing")
}

func TestBenchTakesItsBodiesFromAPipe(t *testing.T) {
	u, _ := withNode(t)
	p := u.feed("a line\n", "bench", "work", "--token", "@"+u.adminTokenPath(), "--json", "--rate", "100", "--duration", "100ms", "--bodies", "/dev/stdin")
	if r := benchReportOf(p.exits(0)); !r.BodiesFromFile || r.Deliveries != 10 {
		t.Errorf("got %s", &p.stdout)
	}
}

func TestBenchFailsWhenAConsumerGetsWhatWasNeverPut(t *testing.T) {
	u, _ := withNode(t)
	p := u.start("bench", "work", "--token", "@"+u.adminTokenPath(), "--json", "--rate", "10", "--duration", "5s")
	var queues []client.QueueInfo
	u.await("the queue", func() bool {
		queues = jsonOf[[]client.QueueInfo](u, "queue", "ls")
		return len(queues) > 0
	})
	u.run("put", queues[0].Name, "intruder")
	if r := benchReportOf(p.exits(exitRefused, "1 stray")); r.Strays != 1 || r.Deliveries != 50 {
		t.Errorf("got %s", &p.stdout)
	}
}
