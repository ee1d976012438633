//go:build unix

package upgrade

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
)

const (
	// patience bounds the whole test. Only one that is failing gets near it.
	patience     = 4 * time.Minute
	pollInterval = 20 * time.Millisecond
)

// cluster starts as three nodes and a proxy of the first release.
type cluster struct {
	*launch.Cluster
	t   *testing.T
	ctx context.Context
	// old is the path of the first release's program, and dir takes all files.
	old, dir string
	proxy    *launch.Process
	// clientToken was made by the first release. Every put and get uses it.
	clientToken string
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{t: t, old: buildFirstRelease(t), dir: t.TempDir()}
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	launched, err := launch.Start(ctx, launch.Config{Binary: c.old, Dir: c.dir, Nodes: 3})
	c.must(err)
	c.Cluster, c.ctx = launched, ctx
	t.Cleanup(func() {
		c.Close()
		if t.Failed() {
			for _, p := range c.Processes() {
				t.Logf("the log of %s ends:\n%s", p.Name, p.LogTail())
			}
		}
	})
	c.proxy, err = c.AddProxy(ctx, launch.ProxyConfig{})
	c.must(err)
	c.clientToken, err = c.Admin().Invite(ctx, client.Invitation{Role: "client", Note: tokenNote})
	c.must(err)
	return c
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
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

// restartAs stops a node with SIGTERM, starts it as a program, and waits until the cluster is healthy.
func (c *cluster) restartAs(node *launch.Process, binary string) {
	c.t.Helper()
	c.must(node.Terminate())
	node.Replace(binary)
	c.must(node.Restart(c.ctx))
	c.must(c.WaitHealthy(c.ctx))
}

func (c *cluster) command(binary, token string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(c.ctx, binary, args...)
	cmd.Dir, cmd.Env = c.dir, []string{"RAMIFY_TOKEN=" + token}
	return cmd
}

// output runs a command that must succeed.
func (c *cluster) output(cmd *exec.Cmd) string {
	c.t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		c.t.Fatalf("%s: %v\n%s", cmd, err, &stderr)
	}
	return string(stdout)
}

// run is output for an administrator's command.
func (c *cluster) run(binary string, args ...string) string {
	c.t.Helper()
	return c.output(c.command(binary, c.AdminToken, args...))
}

// oldClient is a put or a get of the first release, which connects only to the given servers.
func (c *cluster) oldClient(servers []*launch.Process, args ...string) *exec.Cmd {
	return c.command(c.old, c.clientToken, append(args, "--server", strings.Join(launch.Addrs(servers), ","))...)
}

// wantRefusal runs a command of the first release, which must fail and say these things.
func (c *cluster) wantRefusal(args []string, says ...string) {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.ctx, 20*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.old, args...)
	cmd.Dir, cmd.Env = c.dir, []string{}
	output, err := cmd.CombinedOutput()
	if err == nil || slices.ContainsFunc(says, func(text string) bool { return !bytes.Contains(output, []byte(text)) }) {
		c.t.Errorf("the first release's %q ended with %v, and should have said %q:\n%s", args, err, says, output)
	}
}

// wantFirstLine is for FORMAT, and for a backup.
func (c *cluster) wantFirstLine(path, want string) {
	c.t.Helper()
	if got := c.firstLine(path); got != want {
		c.t.Errorf("%s begins with %q, want %q", path, got, want)
	}
}

func (c *cluster) firstLine(path string) string {
	c.t.Helper()
	content, err := os.ReadFile(path)
	c.must(err)
	line, _, _ := bytes.Cut(content, []byte("\n"))
	return string(line)
}

// fingerprints has the time of change of everything in a directory, and the contents of each file.
func (c *cluster) fingerprints(dir string) map[string]string {
	c.t.Helper()
	found := map[string]string{}
	c.must(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		var content []byte
		if err == nil && !info.IsDir() {
			content, err = os.ReadFile(path)
		}
		if err == nil {
			found[path] = fmt.Sprintf("%v %x", info.ModTime(), sha256.Sum256(content))
		}
		return err
	}))
	return found
}

// serveBackup restores a backup with this version, and starts that node where the cluster's first was, which must have stopped.
func (c *cluster) serveBackup(backup, wantFormat string) *launch.Process {
	c.t.Helper()
	data := backup + ".restored"
	c.run(program.Path, "restore", backup, "--data", data)
	c.wantFirstLine(filepath.Join(data, "FORMAT"), wantFormat)
	node, err := launch.StartProgram(filepath.Base(data), c.dir, nil, program.Path, "serve", "--data", data, "--listen", c.Nodes[0].Addr, "--http", "off")
	c.must(err)
	c.t.Cleanup(node.Kill)
	node.Addr = c.Nodes[0].Addr
	c.run(program.Path, "status", "--wait", "30s", "--server", node.Addr)
	return node
}
