//go:build unix

package process

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/program"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

const (
	reminders = "priority/reminders"
	// clockSlack allows for the steps by which a partition's date follows the hosts' clocks.
	clockSlack = 50 * time.Millisecond
)

// timetable has, for the body of each scheduled message, the time before which it must not come.
type timetable map[string]time.Time

// schedule puts messages that are due at even steps from now on, some by their time and some by a delay, and one for next week.
func (c *cluster) schedule(server *launch.Process, count int, step time.Duration) timetable {
	c.t.Helper()
	c.put(server, []string{"next week"}, reminders, "--delay", "7d")
	due := timetable{}
	var lines []string
	// The last to be due are stored first.
	for n := count; n > 0; n-- {
		body := fmt.Sprint("at ", n)
		due[body] = time.Now().Add(time.Duration(n) * step)
		lines = append(lines, fmt.Sprintf(`{"body":%q,"not_before":%q}`, body, due[body].Format(time.RFC3339Nano)))
	}
	c.put(server, lines, reminders, "--json")
	delay := time.Duration(count) * step
	due["after a delay"] = time.Now().Add(delay)
	c.put(server, []string{"after a delay"}, reminders, "--delay", delay.String())
	return due
}

// wantOnTime takes the messages of a timetable through a server. Each must come once, at its first attempt, and not early.
// meanwhile runs when the first has come.
func (c *cluster) wantOnTime(server *launch.Process, due timetable, meanwhile func()) {
	c.t.Helper()
	get := c.get(server, reminders, "--json", "--ack-on-write")
	// A goroutine of its own notes the times, so that the faults do not make an early message look late.
	arrivals := make(chan time.Time, len(due))
	go func() {
		for seen := 0; seen < cap(arrivals) && get.running(); time.Sleep(time.Millisecond) {
			for count := min(len(get.stdout.lines()), cap(arrivals)); seen < count; seen++ {
				arrivals <- time.Now()
			}
		}
	}()
	get.awaitLines(1)
	meanwhile()
	taken := len(due)
	for _, line := range get.awaitLines(taken)[:taken] {
		var m struct {
			Body    string
			Attempt int
		}
		c.must(json.Unmarshal([]byte(line), &m))
		at, expected := due[m.Body]
		if early := at.Sub(<-arrivals); !expected || m.Attempt != 1 || early > clockSlack {
			c.t.Errorf("%s came %v early, or was not expected", line, early)
		}
		delete(due, m.Body)
	}
	c.wantOnlyNextWeekLeft(server, get, taken)
}

func (c *cluster) wantOnlyNextWeekLeft(server *launch.Process, get *command, taken int) {
	c.t.Helper()
	c.put(server, []string{"the end"}, reminders)
	get.awaitLines(taken + 1)
	if lines := get.stop(); len(lines) != taken+1 || !strings.Contains(lines[taken], "the end") {
		c.t.Errorf("after the timetable came %q", lines[taken:])
	}
	wantLines(c.t, "the schedule", c.start(server, nil, "peek", reminders, "--scheduled").finish(), []string{"next week"})
}

func TestScheduledMessagesComeOnceAndNeverEarlyWhenThePrimaryIsKilled(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	proxy := c.addProxy()
	c.wantOnTime(proxy, c.schedule(proxy, 40, 100*time.Millisecond), func() { c.killPrimary(reminders) })
}

func TestSlowlyScheduledMessagesComeOnceAndNeverEarlyWhenEveryNodeIsKilled(t *testing.T) {
	testcluster.OnlyIfSlow(t)
	t.Parallel()
	c := startCluster(t)
	proxy := c.addProxy()
	due := c.schedule(proxy, 100, 150*time.Millisecond)
	for _, node := range c.Nodes {
		c.must(node.Signal(os.Kill))
	}
	// Some come due while no node is up.
	time.Sleep(time.Second)
	for _, node := range c.Nodes {
		c.must(node.Restart(c.ctx))
	}
	c.must(c.WaitHealthy(c.ctx))
	c.wantOnTime(proxy, due, func() {})
}

func TestSlowlyScheduledMessagesComeOnceAndNeverEarlyFromABackup(t *testing.T) {
	testcluster.OnlyIfSlow(t)
	t.Parallel()
	c, dir := startCluster(t), t.TempDir()
	proxy := c.addProxy()
	due := c.schedule(proxy, 100, 150*time.Millisecond)
	backup, data := filepath.Join(dir, "backup"), filepath.Join(dir, "data")
	c.start(anyNode, nil, "backup", backup).finish()
	for _, p := range c.Processes() {
		p.Kill()
	}
	c.start(anyNode, nil, "restore", backup, "--data", data).finish()
	restored, err := launch.StartProgram("restored", dir, nil, program.Path, "serve", "--data", data, "--listen", c.Nodes[0].Addr, "--http", "off")
	c.must(err)
	t.Cleanup(restored.Kill)
	c.start(c.Nodes[0], nil, "status", "--wait", "1m").finish()
	c.must(proxy.Restart(c.ctx))
	c.wantOnTime(proxy, due, func() {})
}
