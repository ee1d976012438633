//go:build unix

package limits

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// patience only bounds a failure.
const patience = 5 * time.Minute

// site is one node with both doors.
type site struct {
	*testing.T
	*launch.Cluster
	ctx         context.Context
	client      *client.Client
	http, redis string
	// token is shown at the doors.
	token string
}

// start gives the node so many MiB of --memory. The test fails if the node ever has half as much again, if it ends,
// or if it loses a message that was put at the start. The system ends a node that runs away.
func start(t *testing.T, memory int, flags ...string) site {
	s := startWrapped(t, underUlimit("-d", (4*memory+512)*kib), 1, append(flags, "--memory", strconv.Itoa(memory)+"MiB")...)
	node := s.Nodes[0]
	const witness = "priority/witness"
	s.check(s.putByGo(witness, client.Message{Body: []byte("before")}))
	t.Cleanup(func() {
		if !node.Running() {
			log := Must(os.ReadFile(node.LogFile))(t)
			t.Fatalf("the node has ended: %.2000s", log[max(0, bytes.Index(log, []byte("fatal error"))):])
		}
		s.check(s.putByGo(witness, client.Message{Body: []byte("after")}))
		if kept := s.kept(witness); len(kept) != 2 {
			t.Errorf("%d of 2 messages are kept", len(kept))
		}
		peak := int(Must(node.Usage())(t).PeakRSS / mib)
		t.Logf("the node's peak was %d MiB, with --memory %dMiB", peak, memory)
		if peak > memory*3/2 {
			t.Error("that is too much")
		}
	})
	return s
}

func underUlimit(option string, limit int) (wrapper []string) {
	return []string{"sh", "-c", fmt.Sprintf(`ulimit %s %d; exec "$@"`, option, limit), "sh"}
}

// startWrapped runs every process of the site through a command. The site has the doors of the first node.
func startWrapped(t *testing.T, wrapper []string, nodes int, flags ...string) site {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	s := site{T: t, ctx: ctx, Cluster: Must(launch.Start(ctx, launch.Config{Binary: program.Path, Dir: t.TempDir(), Nodes: nodes,
		Flags: append(flags, "--http", "127.0.0.1:0", "--redis", "127.0.0.1:0"),
		Place: func(string) launch.Place { return launch.Place{Wrapper: wrapper} }}))(t)}
	t.Cleanup(s.Close)
	s.http, s.redis = doorsOf(t, s.Nodes[0])
	s.token, s.client = s.AdminToken, s.dial()
	return s
}

func doorsOf(t testing.TB, p *launch.Process) (http, redis string) {
	for line := range bytes.Lines(Must(os.ReadFile(p.LogFile))(t)) {
		var logged struct{ Msg, HTTP, Redis string }
		if json.Unmarshal(line, &logged) == nil && logged.Msg == "serving" {
			http, redis = logged.HTTP, logged.Redis
		}
	}
	return http, redis
}

func (s site) in(t *testing.T) site {
	s.T = t
	return s
}

func (s site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatalf("%.500v", err)
	}
}

func (s site) dial(addrs ...string) *client.Client {
	c := Must(s.Dial(s.ctx, addrs...))(s.T)
	s.Cleanup(func() { c.Close() })
	return c
}

var lastName atomic.Int64

func newName() string { return fmt.Sprint("n", lastName.Add(1)) }

// newQueue names a queue in a new domain, which is a priority one unless the settings say otherwise.
func (s site) newQueue(settings client.DomainSettings) string {
	settings.Name = newName()
	if settings.Mode == "" {
		settings.Mode = client.Priority
	}
	Must(s.Admin().ApplyDomain(s.ctx, settings))(s.T)
	return settings.Name + "/q"
}

func (s site) kept(queue string) (messages []client.Message) {
	for m, err := range s.client.Peek(s.ctx, queue, client.PeekOptions{}) {
		s.check(err)
		m.Trail = ""
		messages = append(messages, m.Message)
	}
	return messages
}
