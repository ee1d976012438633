package launch

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/program"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFailureToStartQuotesTheEndOfTheLog(t *testing.T) {
	dir := t.TempDir()
	binary := filepath.Join(dir, "broken")
	script := "#!/bin/sh\necho first words " + strings.Repeat("-", logTailBytes) + " last words >&2\nexit 1\n"
	must(t, os.WriteFile(binary, []byte(script), 0o700))
	_, err := Start(t.Context(), Config{Binary: binary, Dir: dir})
	if err == nil || !strings.Contains(err.Error(), "node-1 did not start") ||
		!strings.HasSuffix(err.Error(), "last words") || strings.Contains(err.Error(), "first words") {
		t.Errorf("got %v", err)
	}
}

func TestProcessesComeBackWhereTheyWereAndEndAtClose(t *testing.T) {
	if testing.Short() {
		t.Skip("starts real processes")
	}
	ctx, dir := t.Context(), t.TempDir()
	binary, err := program.Build(dir)
	must(t, err)
	cluster, err := Start(ctx, Config{Binary: binary, Dir: dir})
	must(t, err)
	defer cluster.Close()
	node := cluster.Nodes[0]
	proxy, err := cluster.AddProxy(ctx, ProxyConfig{Upstreams: []string{node.Addr}})
	must(t, err)

	must(t, proxy.Terminate())
	for _, p := range cluster.Processes() {
		pid := p.Pid()
		must(t, p.Restart(ctx))
		if usage, err := p.Usage(); err != nil || usage.PeakRSS == 0 || p.Pid() == pid {
			t.Errorf("%s went from process %d to %d, with %+v and %v", p.Name, pid, p.Pid(), usage, err)
		}
	}
	c, err := cluster.Dial(ctx, proxy.Addr)
	must(t, err)
	_, err = c.Producer(ctx, "jobs", client.ProducerOptions{})
	must(t, err)
	must(t, c.Close())
	if primary, err := cluster.Primary(ctx, "jobs"); primary != node {
		t.Errorf("the primary is %v: %v", primary, err)
	}

	cluster.Close()
	if node.Running() || proxy.Running() {
		t.Error("a process outlived Close")
	}
}
