//go:build unix

package upgrade

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/primary"
)

const (
	jobs    = "mail/jobs"
	orders  = "fanout/orders"
	singles = "priority/singles"

	// ownStream is in a priority domain that happens to be named like a later mode.
	ownStream = "stream/jobs"

	tokenNote = "made by the first release"
)

// singlePuts is enough batches for a queue to be packed.
var singlePuts = primary.DefaultSizes.PackFrom + 200

func numbers(first, end int) (lines []string) {
	for n := first; n < end; n++ {
		lines = append(lines, strconv.Itoa(n))
	}
	return lines
}

// fill stores what wantContents expects. Each message has its offset as its body.
func (c *cluster) fill() {
	proxy := []*launch.Process{c.proxy}
	put := func(queue string, count int) {
		cmd := c.oldClient(proxy, "put", queue)
		cmd.Stdin = strings.NewReader(strings.Join(numbers(0, count), "\n") + "\n")
		c.output(cmd)
	}
	c.run(c.old, "domain", "apply", "mail", "--mode", "priority", "--max-attempts", "3", "--ttl", "100h", "--max-messages", "5000")
	put(jobs, 100)
	c.output(c.oldClient(proxy, "get", jobs, "-n", "3", "--exec", "exit 65"))
	c.output(c.oldClient(proxy, "get", jobs, "-n", "7"))

	c.run(c.old, "app", "add", orders, "audit")
	c.run(c.old, "app", "add", orders, "billing")
	put(orders, 500)
	c.output(c.oldClient(proxy, "get", orders, "--app", "billing", "-n", "200"))
	c.putSingles()

	c.run(c.old, "domain", "apply", "stream", "--mode", "priority")
	put(ownStream, 10)
}

// putSingles makes a batch of each message, by waiting for its receipt.
func (c *cluster) putSingles() {
	at, err := c.Dial(c.ctx)
	c.must(err)
	defer at.Close()
	producer, err := at.Producer(c.ctx, singles, client.ProducerOptions{})
	c.must(err)
	for _, body := range numbers(0, singlePuts) {
		_, err := producer.Put(c.ctx, client.Message{Body: []byte(body)})
		c.must(err)
	}
}

// wantContents checks, and does not change, what fill has stored.
func (c *cluster) wantContents(when string, server *launch.Process) {
	c.t.Helper()
	at, err := c.Dial(c.ctx, server.Addr)
	c.must(err)
	defer at.Close()
	c.wantKept(when, at, jobs, client.PeekOptions{Dead: true}, 0, 3)
	c.wantKept(when, at, jobs, client.PeekOptions{App: "default"}, 10, 100)
	c.wantKept(when, at, orders, client.PeekOptions{App: "audit"}, 0, 500)
	c.wantKept(when, at, orders, client.PeekOptions{App: "billing"}, 200, 500)
	c.wantKept(when, at, singles, client.PeekOptions{}, 0, singlePuts)
	c.wantKept(when, at, ownStream, client.PeekOptions{App: "default"}, 0, 10)

	domains, err := at.Admin().Domains(c.ctx)
	c.must(err)
	if !slices.ContainsFunc(domains, func(d client.Domain) bool {
		return d.Name == "mail" && d.MaxAttempts == 3 && d.TTL == 100*time.Hour && d.MaxMessages == 5000
	}) {
		c.t.Errorf("%s, the domains are %+v", when, domains)
	}
	tokens, err := at.Admin().Tokens(c.ctx)
	c.must(err)
	if !slices.ContainsFunc(tokens, func(token client.TokenInfo) bool { return token.Note == tokenNote }) {
		c.t.Errorf("%s, the tokens are %+v", when, tokens)
	}
}

// wantKept expects just the messages from first up to end, each with its offset as its body.
func (c *cluster) wantKept(when string, at *client.Client, queue string, options client.PeekOptions, first, end int) {
	c.t.Helper()
	next := first
	for m, err := range at.Peek(c.ctx, queue, options) {
		c.must(err)
		if m.Offset != uint64(next) || string(m.Body) != strconv.Itoa(next) {
			c.t.Fatalf("%s, %s %+v has %q at offset %d, in the place of message %d", when, queue, options, m.Body, m.Offset, next)
		}
		next++
	}
	if next != end {
		c.t.Fatalf("%s, %s %+v ends at %d, want %d", when, queue, options, next, end)
	}
}

// wantSinglesDelivered has a get of the first release take them all.
func (c *cluster) wantSinglesDelivered(server *launch.Process) {
	c.t.Helper()
	printed := c.output(c.oldClient([]*launch.Process{server}, "get", singles, "-n", strconv.Itoa(singlePuts)))
	if got := strings.Fields(printed); !slices.Equal(got, numbers(0, singlePuts)) {
		c.t.Errorf("through %s, the first release got %d messages of %s, which are not the %d that were put", server.Name, len(got), singles, singlePuts)
	}
}
