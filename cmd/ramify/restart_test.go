package main

import (
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/ports"
)

// doors is the addresses of what a node can open beside its own port.
type doors struct{ redis, http, socket string }

// open lists what answers, as "redis http origins socket".
func (d doors) open(u *user) string {
	var found []string
	for _, door := range [][3]string{{"redis", "tcp", d.redis}, {"http", "tcp", d.http}, {"socket", "unix", d.socket}} {
		if conn, err := net.Dial(door[1], door[2]); err == nil {
			conn.Close()
			found = append(found, door[0])
		}
	}
	request, err := http.NewRequest(http.MethodOptions, jsonOf[client.Status](u, "status").Nodes[0].HTTP+"/v1/queues/priority/jobs/messages", nil)
	u.check(err)
	request.Close, request.Header = true, http.Header{"Origin": {"https://shop.example"}, "Access-Control-Request-Method": {"POST"}}
	response, err := http.DefaultClient.Do(request)
	u.check(err)
	defer response.Body.Close()
	if response.Header.Get("Access-Control-Allow-Origin") != "" {
		found = append(found, "origins")
	}
	return strings.Join(found, " ")
}

func TestOnlyAStartWithNothingButItsDataRepeatsTheLast(t *testing.T) {
	t.Parallel()
	// The path of a socket must be short, and that of t.TempDir is not.
	u := newUser(t)
	short, err := os.MkdirTemp("", "doors")
	u.check(err)
	defer os.RemoveAll(short)
	d, listen := doors{ports.For(t), ports.For(t), filepath.Join(short, "s")}, ports.For(t)
	flags := []string{"--redis", d.redis, "--http", d.http, "--socket", d.socket, "--http-origins", "*", "--redis-queue", "stream/redis"}
	variables := []string{"RAMIFY_REDIS=" + d.redis, "RAMIFY_HTTP=" + d.http, "RAMIFY_SOCKET=" + d.socket, "RAMIFY_HTTP_ORIGINS=*"}
	const all = "redis http socket origins"
	data := filepath.Dir(u.adminTokenPath())
	for i, start := range []struct {
		flags, variables []string
		open, logs       string
	}{
		{flags: append([]string{"--listen", listen, "--name", "north"}, flags...), open: all},
		{flags: []string{"--data", data}, open: all, logs: "repeating the settings"},
		{variables: []string{"RAMIFY_DATA=" + data}, open: all},
		{flags: []string{"--log-level", "warn"}, logs: `["--socket","--http","--http-origins","--redis","--redis-queue"]`},
		{},
		{variables: variables, open: all},
		{variables: variables[1:3], open: "http socket"},
		// The last variables are taken out of a unit.
		{flags: []string{"--data", data}},
		{flags: flags[:2], variables: variables[1:], open: all},
		{open: all},
	} {
		node := u.with(start.variables...).serve(append([]string{"serve"}, start.flags...)...)
		u.same(node.stdout.String(), "ready node north on "+listen+"\n")
		if got := d.open(u); got != start.open {
			t.Errorf("start %d opened %q, want %q", i, got, start.open)
		}
		node.signal(syscall.SIGTERM).exits(0, start.logs)
	}
}

func TestANodeOnAHostWithANewNameKeepsItsOwn(t *testing.T) {
	u, node := withNode(t, "--name", "old-host")
	node.signal(syscall.SIGTERM).exits(0)
	u.start("serve", "--name", "another").exits(exitRefused, "keeps its name")
	renamed := u.with("RAMIFY_NAME=new-host").serve("serve")
	u.same(renamed.stdout.String(), node.stdout.String())
	renamed.signal(syscall.SIGTERM).exits(0, "RAMIFY_NAME is ignored")
}

func TestARestoredNodeTakesTheNameOfItsFirstStart(t *testing.T) {
	u, old := withNode(t, "--name", "old-host")
	u.run("put", "jobs", "kept")
	u.run("backup", "all.backup")
	old.kill()
	u.run("restore", "all.backup", "--data", "restored")
	restored := u.serve("serve", "--data", "restored", "--name", "new-host", "--listen", old.addr())
	u.same(restored.stdout.String(), "ready node new-host on "+old.addr()+"\n")
	restored.kill()
	u.start("serve", "--data", "restored", "--name", "third-host").exits(exitRefused, "belongs to node new-host")
	u.serve("serve", "--data", "restored")

	// The old name is free, and the token of the node that was backed up lasts as long as the restored one is a member.
	u.join("old-host")
	u.contains(squeezed(u.run("node", "ls")), "new-host "+old.addr()+" up")
	u.run("node", "drain", "new-host")
	u.start("node", "rm", "new-host", "--yes").exits(exitRefused, "revoked with the node")
	other := u.with("RAMIFY_TOKEN=@old-host/admin.token")
	other.run("node", "rm", "new-host", "--yes")
	u.await("both tokens of the restored node are revoked", func() bool { return !strings.Contains(other.run("token", "ls"), "new-host") })
	u.same(other.run("get", "jobs", "-n", "1"), "kept\n")
}
