package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/bench"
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

func TestBenchRunsEveryWorkloadOnAClusterOfItsOwn(t *testing.T) {
	for _, test := range []struct {
		args string
		// messages is 0 where the machine decides it.
		fanOut, messages uint64
	}{
		{args: "crowd --subscribers 30 --connections 4", fanOut: 30},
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

func TestBenchRefusesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for args, complaint := range map[string]string{
		"stampede":                 "choose from crowd, wide",
		"--size 8":                 "--size 8 is out of range",
		"--rate -1":                "--rate -1 is out of range",
		"--transport udp":          "choose quic, tls or unix",
		"work --apps 2":            "--apps does not apply",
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
