//go:build unix

package process

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

// serverStalls are those in which a node, a proxy or a disk is down or busy.
var serverStalls = []stall{
	{cause: client.CauseNoMajority, name: "two of three", modes: onlyPriority, ownCluster: startCluster,
		provoke: func(s *stalled) {
			storeThree(s)
			s.must(s.WaitHealthy(s.ctx))
			s.Nodes[1].Kill()
			s.Nodes[2].Kill()
		},
		cures: cures(func(s *stalled) {
			s.followServe(s.Nodes[1])
			s.followServe(s.Nodes[2])
			s.delivers(0, 1, 2)
		}, func(s *stalled) {
			survivor := s.Nodes[0]
			s.must(survivor.Terminate())
			s.startOn(survivor, "recover --data --yes").finish()
			s.followServe(survivor)
			s.store(1, "")
			s.delivers(0, 1, 2, 3)
		})},

	{cause: client.CauseCopyDown, name: "one of three", modes: onlyPriority, settings: "--confirm all", ownCluster: startCluster,
		provoke: func(s *stalled) {
			s.store(1, "")
			s.Nodes[2].Kill()
			s.holder = s.startPut(1, "")
			s.holder.await("has its message stored", func() bool { return s.state().NextOffset == 2 })
		},
		cures: cures(func(s *stalled) {
			if !s.holder.running() {
				s.t.Fatal("the put has not waited for the copy")
			}
			s.follow("domain apply --confirm")
			s.holder.finish()
			s.awaitCauseGone()
		})},

	{cause: client.CauseFull, name: "a disk", modes: onlyPriority, ownCluster: startWithASmallDisk,
		provoke: func(s *stalled) {
			s.await("the disk is full", func() bool {
				put := s.start(anyNode, strings.NewReader(strings.Repeat("x", 4<<20)), "put", s.queue, "--file", "-")
				<-put.exited
				return put.exitErr != nil
			})
			s.says = "the disk of node node-3"
		},
		cures: cures(func(s *stalled) {
			if listed := s.follow("queue ls --sort"); !strings.Contains(strings.Join(listed, "\n"), s.queue) {
				s.t.Errorf("the largest queues are %q", listed)
			}
			s.follow("queue purge --yes")
			s.awaitCauseGone()
			s.store(1, "")
			s.delivers(0)
		})},

	{cause: client.CauseReconnecting, name: "a proxy is lost", modes: onlyPriority, ownCluster: startCluster,
		provoke: func(s *stalled) {
			s.standby = s.consume()
			// Over TLS, the nodes learn at once that it has gone.
			proxy, err := s.AddProxy(s.ctx, launch.ProxyConfig{Flags: []string{"--transport", "tls"}})
			s.must(err)
			s.again = func() {
				s.must(proxy.Restart(s.ctx))
				cutOff := s.get(proxy, s.queue, "--priority", "5", "--no-ack")
				s.store(1, "")
				cutOff.awaitLines(1)
				proxy.Kill()
				cutOff.kill()
			}
		},
		cures: cures(passesByItself)},

	{cause: client.CauseReading, name: "for a filter", modes: onlyPriority, ownCluster: startCluster,
		provoke: func(s *stalled) {
			s.store(200_000, "")
			var terms []string
			for n := range 50 {
				terms = append(terms, fmt.Sprintf("n + %d < 0", n))
			}
			s.again = func() {
				if s.holder != nil {
					s.holder.stop()
				}
				s.holder = s.consume("--filter", strings.Join(terms, " or "))
			}
		},
		cures: cures(func(s *stalled) {
			s.awaitCauseGone()
			s.standby = s.consume("--ack-on-write")
			passesByItself(s)
		})},
}

// passesByItself is the cure where the remedy has no command.
func passesByItself(s *stalled) {
	s.standby.awaitLines(s.stored)
	s.awaitSettled()
	s.awaitCauseGone()
}

// startOn starts one of the remedy's commands with a node's directory for DIR, which is the only placeholder that a remedy may have.
func (s *stalled) startOn(node *launch.Process, shape string) *command {
	s.t.Helper()
	return s.startInShell(strings.Replace(s.printed(shape), "DIR", "'"+node.DataDir+"'", 1))
}

func (s *stalled) followServe(node *launch.Process) {
	s.t.Helper()
	serve := s.startOn(node, "serve --data")
	serve.awaitLines(1)
	s.started = append(s.started, serve)
}

// startWithASmallDisk gives node-3 a file system in memory, in a mount namespace of its own. About 30 MiB fill it.
func startWithASmallDisk(t *testing.T) *cluster {
	// The arguments are the program, "serve", "--data" and the directory.
	wrapper := []string{"unshare", "--map-root-user", "--mount", "sh", "-c", `mkdir -p "$4" && mount -t tmpfs -o size=160m,mode=700 small "$4" && exec "$@"`, "sh"}
	if output, err := exec.Command(wrapper[0], append(wrapper[1:], "true", "", "", t.TempDir())...).CombinedOutput(); err != nil {
		t.Skipf("a file system cannot be mounted here: %v: %s", err, output)
	}
	return startPlaced(t, func(name string) launch.Place {
		if name != "node-3" {
			return launch.Place{}
		}
		return launch.Place{Wrapper: wrapper}
	})
}
