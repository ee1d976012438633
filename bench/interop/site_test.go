// Package interop holds the Redis door against real clients and a real Redis. A test whose program is missing
// is skipped, unless -all is given.
package interop

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/ports"
)

const patience = time.Minute

var (
	all     = flag.Bool("all", false, "fail where a program is missing")
	program = flag.String("program", "", "the ramify to test, instead of one that is built from this tree")
)

// site is some nodes and three proxies. One has both doors. Another is two hops from the nodes, and has the far Redis door.
type site struct {
	*launch.Cluster
	redis, farRedis, http, token string
}

func startSite(t *testing.T, nodes int) site {
	dir, binary := t.TempDir(), *program
	if binary == "" {
		binary = filepath.Join(dir, "ramify")
		if output, err := exec.Command("go", "-C", "../..", "build", "-o", binary, "./cmd/ramify").CombinedOutput(); err != nil {
			t.Fatalf("building ramify: %v\n%s", err, output)
		}
	}
	s := site{Cluster: must(launch.Start(t.Context(), launch.Config{Binary: binary, Dir: dir, Nodes: nodes}))(t)}
	t.Cleanup(s.Close)
	s.redis, s.farRedis, s.http = ports.For(t), ports.For(t), ports.For(t)
	must(s.AddProxy(t.Context(), launch.ProxyConfig{Flags: []string{"--redis", s.redis, "--http", s.http}}))(t)
	between := must(s.AddProxy(t.Context(), launch.ProxyConfig{}))(t)
	must(s.AddProxy(t.Context(), launch.ProxyConfig{Upstreams: []string{between.Addr}, Flags: []string{"--redis", s.farRedis}}))(t)
	s.token = strings.TrimSpace(string(must(os.ReadFile(must(s.TokenFile(t.Context(), "client"))(t)))(t)))
	return s
}

func TestTheRedisDoor(t *testing.T) {
	s := startSite(t, 1)
	// This is first, since it counts every subscription in the tree.
	t.Run("answers as Redis does", s.answersAsRedis)
	t.Run("redis-cli", s.redisCLI)
	t.Run("redis-py", s.redisPy)
	t.Run("Django Channels and python-socketio", s.pythonFrameworks)
	t.Run("node-redis and ioredis", s.node)
	t.Run("go-redis", s.goRedis)
	t.Run("the same bytes through every door", s.sameBytes)
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func missing(t *testing.T, advice string) {
	t.Helper()
	if *all {
		t.Fatal(advice)
	}
	t.Skip(advice)
}

func need(t *testing.T, program string) {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		missing(t, "install "+program+", and put it on PATH")
	}
}

func needNodeModules(t *testing.T) {
	t.Helper()
	need(t, "node")
	if _, err := os.Stat("clients/node_modules/socket.io"); err != nil {
		missing(t, "run npm install in bench/interop/clients")
	}
}
