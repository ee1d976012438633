package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func (u *user) join(name string) *process {
	return u.serve("serve", "--data", name, "--name", name, "--listen", ports.For(u.t), "--join", "@"+u.writeFile("node.token", u.run("invite", "node")))
}

func TestALoneNodeIsDrainedOntoAnotherAndRemoved(t *testing.T) {
	u, first := withNode(t)
	u.run("put", "jobs", "kept")
	u.start("node", "drain", "node-1").exits(exitRefused, "add a node first")
	u.start("node", "drain", "nobody").exits(exitRefused, "no node nobody")
	second := u.join("second")
	u.start("node", "rm", "node-1", "--yes").exits(exitRefused, "node drain node-1")
	u.start("node", "drain", "node-1").exits(0, "is drained")
	u.contains(squeezed(u.run("node", "ls")), "up, drained 0 0", "second "+second.addr()+" up 4 4")
	u.start("node", "rm", "node-1").exits(exitUsage, "--yes")
	u.start("node", "rm", "node-1", "--yes").exits(exitRefused, "revoked with the node")
	removed := u
	u = u.with("RAMIFY_TOKEN=@second/admin.token")
	u.run("node", "rm", "node-1", "--yes")
	u.await("the token is revoked", func() bool { return !strings.Contains(u.run("token", "ls"), "admin.token of node-1") })
	first.exits(exitRefused, "no longer a member")
	u.start("serve").exits(exitRefused, "no longer a member")
	removed.start("status", "--server", second.addr()).exits(exitRefused, "revoked")
	if nodes := jsonOf[[]client.NodeStatus](u, "node", "ls"); len(nodes) != 1 || nodes[0].Name != "second" {
		t.Fatalf("the nodes are %+v", nodes)
	}
	u.same(u.run("get", "jobs", "-n", "1"), "kept\n")
}

func TestSlowlyADrainThatCannotEndKeepsToItsTimeout(t *testing.T) {
	testcluster.OnlyIfSlow(t)
	u, _ := withNode(t)
	u.join("second")
	u.join("third")
	fourth := u.join("fourth")
	u.run("status", "--wait", "1m")
	// The drain is accepted in the seconds before the silence is noticed.
	fourth.freeze()
	patient := u.start("node", "drain", "third")
	u.await("the drain has begun", func() bool { return patient.hasEnded() || jsonOf[[]client.NodeStatus](u, "node", "ls")[2].Draining })
	fourth.kill()
	if patient.hasEnded() {
		patient.exits(exitRefused, "fourth cannot be reached")
		t.Skip("this machine was too slow to begin the drain in time")
	}
	patient.awaitText(&patient.stderr, "; node fourth cannot be reached")
	u.start("node", "drain", "third", "--timeout", "2s").exits(exitRefused, "not drained within --timeout", "goes on")
	patient.kill()
}

func TestRecoverNamesWhatMayBeLost(t *testing.T) {
	u, first := withNode(t)
	second, third := u.join("second"), u.join("third")
	u.run("status", "--wait", "1m")
	u.contains(squeezed(u.run("domain", "apply", "priority", "--confirm", "all")), "confirm all")
	u.run("put", "jobs", "kept")
	u.start("recover", "--data", "third", "--yes").exits(exitRefused, "in use by another process")
	for _, node := range []*process{first, second, third} {
		node.kill()
	}
	u.start("recover", "--data", "nowhere", "--yes").exits(exitRefused, "not the data directory")
	u.start("recover", "--data", "third").exits(exitUsage, "--yes")
	recovered := u.start("recover", "--data", "third", "--yes").exits(0, "revoke them again")
	u.contains(squeezed(recovered.stdout.String()), "are revoked: node-1 second", "were acked: priority/jobs")
	u.serve("serve", "--data", "third")
	u.start("status").exits(exitRefused, "revoked")
	u.same(u.run("get", "jobs", "-n", "1", "--token", "@third/admin.token"), "kept\n")
}

func TestInitWritesPrivateTokensAndReplacesNone(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.start("init", "--peers", "127.0.0.1:1,127.0.0.1:1", "--out", "tokens").exits(exitUsage, "twice")
	u.start("init", "--peers", "127.0.0.1,127.0.0.2", "--out", "tokens").exits(exitUsage, "HOST:PORT")
	u.start("init", "--peers", "127.0.0.1:1", "--out", "tokens").exits(exitUsage, "from 2")
	u.run("init", "--peers", "127.0.0.1:1,127.0.0.1:2,127.0.0.1:3", "--out", "tokens")
	for _, role := range []string{"node", "proxy", "client", "admin"} {
		if info, err := os.Stat(filepath.Join(u.home, "tokens", role+".token")); err != nil || info.Mode() != 0o600 {
			t.Errorf("the %s token: %v, %v", role, info, err)
		}
	}
	if written, _ := os.ReadDir(filepath.Join(u.home, "tokens")); len(written) != 6 {
		t.Errorf("it wrote %v", written)
	}
	u.start("init", "--peers", "127.0.0.1:1,127.0.0.1:2", "--out", "tokens").exits(exitRefused, "in the way")
}

func TestSlowlyTheFirstNodesDiskIsReplacedWithAnOldTokenAndAnothersAdminToken(t *testing.T) {
	testcluster.OnlyIfSlow(t)
	u, first := withNode(t)
	oldToken := "@" + u.writeFile("old.token", u.run("invite", "node"))
	second, third := u.join("second"), u.join("third")
	u.run("status", "--wait", "1m")
	u.run("put", "jobs", "kept")
	first.kill()
	u.check(os.RemoveAll(filepath.Dir(u.adminTokenPath())))

	u = u.with("RAMIFY_TOKEN=@second/admin.token")
	u.start("serve", "--listen", first.addr(), "--join", oldToken).exits(exitUsage, "--server")
	first = u.serve("serve", "--listen", first.addr(), "--join", oldToken, "--server", second.addr())
	u.run("status", "--wait", "1m")
	third.kill()
	u.same(u.run("get", "jobs", "-n", "1"), "kept\n")
	first.kill()
	u.await("status to say that the majority is down", func() bool { return strings.Contains(u.run("status"), "ramify recover") })
}
