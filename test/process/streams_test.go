//go:build unix

package process

import (
	"encoding/json"
	"flag"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

var flightsFile = flag.String("flights", "", "a `file` of flights, with origin, destination, delay and distance, for TestSlowlyAllFlights...")

// printedEvent is a line of get --json.
type printedEvent struct {
	Cursor, Body string
	Gap          json.RawMessage
}

// events fails the test at a gap.
func (c *cluster) events(lines []string) (bodies []string, cursor string) {
	c.t.Helper()
	for _, line := range lines {
		var e printedEvent
		c.must(json.Unmarshal([]byte(line), &e))
		if e.Gap != nil {
			c.t.Fatalf("after %d messages came %s", len(bodies), line)
		}
		bodies, cursor = append(bodies, e.Body), e.Cursor
	}
	return bodies, cursor
}

func (c *cluster) parseFlight(line string) flight {
	var f struct {
		Origin, Destination string
		Delay               *int
		Distance            int
	}
	c.must(json.Unmarshal([]byte(line), &f))
	parsed := flight{origin: f.Origin, destination: f.Destination, distance: f.Distance, cancelled: f.Delay == nil}
	if f.Delay != nil {
		parsed.delay = *f.Delay
	}
	return parsed
}

// lastOfEachRoute keeps the order of the lines.
func (c *cluster) lastOfEachRoute(lines []string) (last []string) {
	seen := map[[2]string]bool{}
	for _, line := range slices.Backward(lines) {
		f := c.parseFlight(line)
		if route := [2]string{f.origin, f.destination}; !seen[route] {
			seen[route] = true
			last = append(last, line)
		}
	}
	slices.Reverse(last)
	return last
}

func serversFlag(servers ...*launch.Process) string {
	return "--server=" + strings.Join(launch.Addrs(servers), ",")
}

func TestSlowlyAllFlightsReachEverySubscriberThroughKillsAndAFrozenProxy(t *testing.T) {
	testcluster.OnlyIfSlow(t)
	lines := everything.lines(generateFlights())
	if *flightsFile != "" {
		text, err := os.ReadFile(*flightsFile)
		if err != nil {
			t.Fatal(err)
		}
		lines = strings.Split(strings.TrimSpace(string(text)), "\n")
	}
	followFlights(t, lines)
}

// followFlights puts the lines in a stream, and in a state queue by route, with a fault in the middle of each share of them.
func followFlights(t *testing.T, lines []string) {
	t.Parallel()
	const stream, state, shares = "stream/flights", "state/routes", 6
	c := startCluster(t)
	inner := c.addProxy()
	first, second := c.addProxy(inner), c.addProxy()
	follow := func(flags ...string) *command {
		return c.get(anyNode, append([]string{stream, "--json", serversFlag(first, second)}, flags...)...)
	}
	var subscribers []*command
	for _, s := range selections {
		subscribers = append(subscribers, follow(s.flags...))
	}
	frozen, restarted := follow(), follow()

	var puts []*command
	var inputs []*os.File
	for _, queue := range []string{stream, state} {
		reader, writer, err := os.Pipe()
		c.must(err)
		defer writer.Close()
		puts = append(puts, c.start(anyNode, reader, append([]string{"put", queue, serversFlag(first, second)}, putFlightFlags...)...))
		reader.Close()
		inputs = append(inputs, writer)
	}
	written := 0
	during := func(fault func()) {
		share := lines[written:min(written+len(lines)/shares+1, len(lines))]
		for i, half := range [][]string{share[:len(share)/2], share[len(share)/2:]} {
			for _, to := range inputs {
				_, err := io.Copy(to, input(half))
				c.must(err)
			}
			if i == 0 {
				fault()
			}
		}
		written += len(share)
		subscribers[0].awaitLines(written)
	}

	during(func() {})
	during(func() {
		frozen.signal(syscall.SIGSTOP)
		c.must(inner.Restart(c.ctx))
	})
	during(func() {
		restarted.awaitLines(1)
		restarted.kill()
		first.Kill()
	})
	c.must(first.Restart(c.ctx))
	during(func() { c.killPrimary(stream) })
	beforeRestart, cursor := c.events(restarted.stdout.lines())
	restarted = follow("--from", cursor)
	during(func() {
		c.must(second.Signal(syscall.SIGSTOP))
	})
	frozen.signal(syscall.SIGCONT)
	during(second.Kill)
	for i, put := range puts {
		inputs[i].Close()
		put.finish()
	}

	expect := func(who string, get *command, want []string) {
		get.awaitLines(len(want))
		got, _ := c.events(get.stop())
		wantLines(t, who, got, want)
	}
	for i, s := range selections {
		expect(s.name, subscribers[i], slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !s.matches(c.parseFlight(line)) }))
	}
	expect("the one that was frozen", frozen, lines)
	wantLines(t, "the one that was killed", beforeRestart, lines[:len(beforeRestart)])
	expect("the one that was restarted", restarted, lines[len(beforeRestart):])
	for _, server := range []*launch.Process{first, anyNode} {
		routes, _ := c.events(c.start(server, nil, "get", state, "--snapshot", "--json").finish())
		wantLines(t, "a new subscriber of the routes", routes, c.lastOfEachRoute(lines))
	}
}
