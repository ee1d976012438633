//go:build linux

package limits

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// container is files that stand for a cgroup. A process sees them in a mount namespace of its own, and no real cgroup is touched.
type container struct {
	*testing.T
	dir, limitFile string
}

func newContainer(t *testing.T, membership, mountType, limitFile string) container {
	c := container{t, t.TempDir(), limitFile}
	c.write("cgroup", membership+"\n")
	c.write("mountinfo", fmt.Sprintf("40 36 0:36 / %s rw - %s\n", c.dir, mountType))
	command := append(c.wrapper(), "true")
	if output, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		t.Skipf("a mount namespace cannot be made here: %v: %s", err, output)
	}
	return c
}

func (c container) wrapper() []string {
	return []string{"unshare", "--map-root-user", "--mount", "sh", "-c",
		`mount --bind "$0/cgroup" /proc/$$/cgroup && mount --bind "$0/mountinfo" /proc/$$/mountinfo && exec "$@"`, c.dir}
}

func (c container) write(name, text string) {
	if err := os.WriteFile(filepath.Join(c.dir, name), []byte(text), 0o600); err != nil {
		c.Fatal(err)
	}
}

// expectMemory takes 0 for the default, which sets the collector no limit.
func (s site) expectMemory(p *launch.Process, mebibytes int) {
	s.Helper()
	s.http, _ = doorsOf(s.T, p)
	budget, collector := s.metric("ramify_memory_budget_bytes"), s.metric("go_gc_gomemlimit_bytes")
	switch memory := float64(mebibytes * mib); {
	case mebibytes == 0 && budget == 384*mib && collector > 1<<60:
	case budget == memory*3/8 && collector > 0.84*memory && collector <= 0.85*memory:
	default:
		s.Errorf("%s should have %d MiB, and has a budget of %.0f MiB and a collector's limit of %.0f", p.Name, mebibytes, budget/mib, collector/mib)
	}
}

func TestMemoryFollowsTheContainerAndIsNotRemembered(t *testing.T) {
	t.Setenv("GOMEMLIMIT", "")
	for name, cgroup := range map[string]struct{ membership, mountType, limitFile, unlimited string }{
		"v1": {"4:memory:/", "cgroup cgroup rw,memory", "memory.limit_in_bytes", "9223372036854771712"},
		"v2": {"0::/", "cgroup2 cgroup2 rw", "memory.max", "max"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newContainer(t, cgroup.membership, cgroup.mountType, cgroup.limitFile)
			c.write(c.limitFile, fmt.Sprintln(512*mib))
			s := startWrapped(t, c.wrapper(), 1)
			node := s.Nodes[0]
			s.expectMemory(node, 384)
			s.expectMemory(Must(s.AddProxy(s.ctx, launch.ProxyConfig{}))(t), 384)
			s.expectMemory(Must(s.AddProxy(s.ctx, launch.ProxyConfig{Flags: []string{"--memory", "128MiB"}}))(t), 128)

			c.write(c.limitFile, cgroup.unlimited+"\n")
			node.Kill()
			s.check(node.Restart(s.ctx))
			s.expectMemory(node, 0)
		})
	}
}
