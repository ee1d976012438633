package main

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/ports"
	"github.com/ramify-mq/ramify/server"
)

func TestServePutAndGetNeedNoFlags(t *testing.T) {
	t.Parallel()
	tcp, err := net.Listen("tcp", server.DefaultListen)
	if err != nil {
		t.Skip(err)
	}
	tcp.Close()
	udp, err := net.ListenPacket("udp", server.DefaultListen)
	if err != nil {
		t.Skip(err)
	}
	udp.Close()
	u := newUser(t)
	u.same(u.serve("serve").addr(), "127.0.0.1:7420")
	u.run("put", "jobs", "hello")
	u.same(u.run("get", "jobs", "-n", "1"), "hello\n")
}

func TestANodePrintsOneLineAndRestartsFromItsData(t *testing.T) {
	u, node := withNode(t, "--name", "north", "--memory", "256MiB", "--copies", "5")
	ready := node.stdout.String()
	if !regexp.MustCompile(`^ready node north on 127\.0\.0\.1:[1-9]\d*\n$`).MatchString(ready) {
		t.Fatalf("it printed %q", ready)
	}
	if token, err := os.Stat(u.adminTokenPath()); err != nil || token.Mode().Perm() != 0o600 {
		t.Errorf("the token's file is %v, %v", token, err)
	}
	u.run("put", "jobs", "kept")
	u.start("serve", "--listen", ports.For(t)).exits(exitRefused, "in use")

	u.same(node.signal(syscall.SIGTERM).exits(0).stdout.String(), ready)
	for line := range strings.Lines(node.stderr.String()) {
		if !json.Valid([]byte(line)) {
			t.Errorf("a line of the log is not JSON: %s", line)
		}
	}
	node = newUser(t).serve("serve", "--data", filepath.Dir(u.adminTokenPath()))
	u.same(node.stdout.String(), ready)
	u.same(u.run("get", "jobs", "-n", "1"), "kept\n")
	node.signal(syscall.SIGINT).exits(0)
}

func TestStatusWaitsForAServerThatIsYetToStart(t *testing.T) {
	t.Parallel()
	state := t.TempDir()
	u := newUser(t).with("XDG_STATE_HOME=" + state)
	u.start("status", "--wait", "50ms").exits(exitUnreachable, "no server has been started here")
	byDefault := u.start("status", "--wait", "1m")
	byFile := newUser(t).start("status", "--wait", "1m", "--token", "@"+filepath.Join(state, "ramify/admin.token"))
	u.serve("serve", "--listen", ports.For(t))
	u.contains(byDefault.exits(0).stdout.String(), "is healthy")
	byFile.exits(0)
}

func TestAProxyServesClients(t *testing.T) {
	u, node := withNode(t)
	token := u.writeFile("proxy.token", u.run("invite", "proxy"))
	// The path of a socket is short, so it is relative to the home, where every command runs.
	proxy := u.serve("proxy", "--join", "@"+token, "--listen", "127.0.0.1:0", "--name", "edge",
		"--upstream", node.addr(), "--transport", "tls", "--socket", "edge.sock")
	u.same(proxy.stdout.String(), "ready proxy edge on "+proxy.addr()+"\n")

	consumer := u.listen("jobs", "--server", "unix://edge.sock")
	u.run("put", "jobs", "hello", "--server", proxy.addr())
	consumer.awaitText(&consumer.stdout, "hello\n")
	tree := jsonOf[client.Hop](u, "tree", "jobs")
	if len(tree.Children) != 1 || tree.Children[0].Name != "edge" || tree.Children[0].Link.Transport != "tls" {
		t.Errorf("the tree is %+v", tree)
	}
	u.contains(u.run("tree", "jobs"), "└─ edge", "─ get-", "unix")
	proxy.signal(syscall.SIGTERM).exits(0)

	u.start("proxy", "--join", u.run("invite", "client"), "--listen", ports.For(t)).exits(exitRefused, "client")
}

func TestAProxyThatIsStillJoiningEndsAtASignal(t *testing.T) {
	u, _ := withNode(t)
	proxy := u.start("proxy", "--join", u.run("invite", "proxy"), "--listen", ports.For(t), "--upstream", "unix://absent.sock")
	proxy.awaitText(&proxy.stderr, "absent.sock").signal(syscall.SIGTERM).exits(0)
	u.same(proxy.stdout.String(), "")
}

func TestTheReadyLineHasTheAdvertisedAddress(t *testing.T) {
	u, node := withNode(t)
	node.signal(syscall.SIGTERM).exits(0)
	advertised := strings.Replace(node.addr(), "127.0.0.1", "localhost", 1)
	u.same(u.serve("serve", "--advertise", advertised).addr(), advertised)
}
