//go:build unix

package process

import (
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func TestKillingEveryNodeKeepsExactlyWhatWasNotAcked(t *testing.T) {
	t.Parallel()
	const jobs, flightsQueue = "priority/jobs", "fanout/flights"
	c := startCluster(t)

	// The acks in jobs are a prefix, and some of the rest is held when the nodes die.
	c.put(anyNode, numbered(0, 5000), jobs)
	wantLines(t, "the first consumer", c.get(anyNode, jobs, "-n", "2000").finish(), numbered(0, 2000))
	holding := c.get(anyNode, jobs, "--no-ack", "--window", "100")
	holding.awaitLines(100)

	// The acks of one app are scattered, and another app has acked everything.
	flights := generateFlights()
	late := selection{matches: func(f flight) bool { return f.laterThan(0) }}.lines(flights)
	rest := selection{matches: func(f flight) bool { return !f.laterThan(0) }}.lines(flights)
	scattered := c.get(anyNode, flightsQueue, "--app", "scattered", "--filter", "delay > 0", "--ack-on-write", "-n", strconv.Itoa(len(late)))
	done := c.get(anyNode, flightsQueue, "--app", "done", "--ack-on-write", "-n", strconv.Itoa(len(flights)))
	c.put(anyNode, everything.lines(flights), append([]string{flightsQueue}, putFlightFlags...)...)
	scattered.finish()
	done.finish()
	c.put(anyNode, numbered(5000, 5010), jobs)

	for _, node := range c.Nodes {
		c.must(node.Signal(os.Kill))
	}
	holding.kill()
	for _, node := range c.Nodes {
		c.must(node.Restart(c.ctx))
	}
	c.must(c.WaitHealthy(c.ctx))

	wantLines(t, jobs, c.drain(jobs), numbered(2000, 5010))
	wantLines(t, "app scattered", c.drain(flightsQueue, "--app", "scattered"), rest)
	wantLines(t, "app done", c.drain(flightsQueue, "--app", "done"), nil)
}

func TestAPutThroughAProxyOutlivesThePrimary(t *testing.T) {
	t.Parallel()
	const queue, count = "priority/lines", 200_000
	c, lines := startCluster(t), numbered(0, count)
	proxy := c.addProxy()

	stdin, feed, err := os.Pipe()
	c.must(err)
	defer feed.Close()
	put := c.start(proxy, stdin, "put", queue)
	stdin.Close()
	write := func(lines []string) {
		t.Helper()
		if _, err := io.Copy(feed, input(lines)); err != nil {
			put.finish()
			t.Fatal(err)
		}
	}

	write(lines[:1000])
	put.await("has stored something", func() bool {
		info, err := c.Admin().Queue(c.ctx, queue)
		return err == nil && info.NextOffset > 0
	})
	primary := c.Node(c.info(queue).Primary)
	// A write returns when put has read nearly all of it, so the kill finds batches on their way.
	write(lines[1000 : count/2])
	primary.Kill()
	write(lines[count/2:])
	feed.Close()
	put.finish()

	if info := c.info(queue); info.NextOffset != count || info.Primary == primary.Name {
		t.Errorf("%s has stored %d messages, want %d, and a primary other than %s", info.Primary, info.NextOffset, count, primary.Name)
	}
	wantLines(t, queue, c.drain(queue), lines)
}

// drain takes all that a queue has for one app. It knows the end by a mark that it puts there.
func (c *cluster) drain(queue string, flags ...string) []string {
	c.t.Helper()
	get := c.get(anyNode, append([]string{queue, "--ack-on-write"}, flags...)...)
	mark := "end " + strconv.Itoa(get.process.Pid)
	c.put(anyNode, []string{mark}, queue)
	get.await("has reached the end", func() bool { return strings.Contains(get.stdout.String(), mark+"\n") })
	return slices.DeleteFunc(get.stop(), func(line string) bool { return strings.HasPrefix(line, "end ") })
}
