//go:build unix

package main_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/bench"
	"github.com/ramify-mq/ramify/internal/launch"
)

// builtProgram is the real program, which the demo and the benchmark start their clusters from.
type builtProgram string

func buildProgram(t *testing.T) builtProgram {
	if testing.Short() {
		t.Skip("starts real processes")
	}
	path := filepath.Join(t.TempDir(), "ramify")
	if output, err := exec.Command("go", "build", "-o", path, ".").CombinedOutput(); err != nil {
		t.Fatalf("go build: %v\n%s", err, output)
	}
	return builtProgram(path)
}

// programRun is a command with a temporary directory of its own.
type programRun struct {
	*exec.Cmd
	tempDir        string
	stdout, stderr bytes.Buffer
}

func (p builtProgram) command(t *testing.T, args string) *programRun {
	// The path of t.TempDir can be too long for a socket.
	dir, err := os.MkdirTemp("", "run")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	r := &programRun{Cmd: exec.CommandContext(t.Context(), string(p), strings.Fields(args)...), tempDir: dir}
	r.Stdout, r.Stderr, r.Env = &r.stdout, &r.stderr, append(os.Environ(), "TMPDIR="+dir, "RAMIFY_TOKEN=not-for-bench")
	return r
}

// finish waits for the command, and checks its exit code and that it left no file.
func (r *programRun) finish(t *testing.T, code int) *programRun {
	t.Helper()
	if r.Process == nil {
		if err := r.Start(); err != nil {
			t.Fatal(err)
		}
	}
	if err := r.Wait(); r.ProcessState.ExitCode() != code {
		t.Fatalf("%v: got %v, want exit code %d\n%s%s", r.Args[1:], err, code, &r.stdout, &r.stderr)
	}
	if left, _ := os.ReadDir(r.tempDir); len(left) > 0 {
		t.Errorf("it left %v behind", left)
	}
	return r
}

func (r *programRun) report(t *testing.T) (report bench.Report) {
	t.Helper()
	var fields map[string]json.RawMessage
	if json.Unmarshal(r.stdout.Bytes(), &fields) != nil || json.Unmarshal(r.stdout.Bytes(), &report) != nil {
		t.Fatalf("this is no report: %s", &r.stdout)
	}
	for _, name := range strings.Fields("workload messages_per_s deliveries_per_s p50_ms p99_ms longest_pause_ms missing duplicates gaps cpu_s peak_rss_bytes") {
		if fields[name] == nil {
			t.Errorf("the report has no %s", name)
		}
	}
	return report
}

func TestBench(t *testing.T) {
	program := buildProgram(t)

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
			run := program.command(t, "bench --json --duration 200ms "+test.args).finish(t, 0)
			r := run.report(t)
			if !strings.HasPrefix(test.args, r.Workload) || r.Messages == 0 || test.messages != 0 && r.Messages != test.messages ||
				r.Deliveries != r.Messages*test.fanOut || r.Missing != 0 || r.CPUSeconds == nil || *r.PeakRSSBytes == 0 {
				t.Errorf("got %s", &run.stdout)
			}
			if killed := r.PrimaryCPUMicrosPerMessage == nil; r.Workload != "queues" && killed != (r.Workload == "failover") {
				t.Errorf("only a failover ends the primary, and got %s", &run.stdout)
			}
		})
	}

	t.Run("refuses what it cannot do", func(t *testing.T) {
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
			if said := program.command(t, "bench "+args).finish(t, 2).stderr.String(); !strings.Contains(said, complaint) {
				t.Errorf("%s: got %q", args, said)
			}
		}
	})

	cluster, err := launch.Start(t.Context(), launch.Config{Binary: string(program), Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	tokenFile, err := cluster.TokenFile(t.Context(), "client")
	if err != nil {
		t.Fatal(err)
	}
	onCluster := "bench --token @" + tokenFile + " --server " + cluster.Nodes[0].Addr

	t.Run("fails a run in which a consumer gets what was never put", func(t *testing.T) {
		run := program.command(t, onCluster+" work --json --rate 10 --duration 2s")
		if err := run.Start(); err != nil {
			t.Fatal(err)
		}
		putInFirstQueue(t, cluster)
		if r := run.finish(t, 1).report(t); r.Strays != 1 || r.Deliveries != 20 || !strings.Contains(run.stderr.String(), "1 stray") {
			t.Errorf("got %s%s", &run.stdout, &run.stderr)
		}
	})

	t.Run("prints a table of crowd by default", func(t *testing.T) {
		table := program.command(t, onCluster+" --subscribers 7 --rate 100 --duration 100ms").finish(t, 0).stdout.String()
		for _, want := range []string{"crowd: 128 B", "(70, each checked)", "0 missing"} {
			if !strings.Contains(table, want) {
				t.Errorf("%q is not in\n%s", want, table)
			}
		}
	})
}

func putInFirstQueue(t *testing.T, cluster *launch.Cluster) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	c, err := cluster.Dial(t.Context())
	must(err)
	defer c.Close()
	var queues []client.QueueInfo
	for deadline := time.Now().Add(time.Minute); len(queues) == 0; time.Sleep(5 * time.Millisecond) {
		if queues, err = c.Admin().Queues(t.Context()); err != nil || time.Now().After(deadline) {
			t.Fatalf("no queue was made: %v", err)
		}
	}
	producer, err := c.Producer(t.Context(), queues[0].Name, client.ProducerOptions{})
	must(err)
	_, err = producer.Put(t.Context(), client.Message{Body: []byte("intruder")})
	must(err)
}
