//go:build unix

package upgrade

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/test/support/program"
)

// clockSlack allows for the steps by which a partition's date follows the hosts' clocks.
const clockSlack = 50 * time.Millisecond

func TestSchedulesAndSingleMessagesWaitForTheLastNode(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.run(c.old, strings.Fields("domain apply work --mode priority --ttl 1h --retry-delay 1h")...)
	c.run(c.old, strings.Fields("domain apply brief --mode priority --ttl 3s")...)
	// So many queues lie in several partitions, whose primaries are of both releases.
	var queues []string
	for n := range 6 {
		queue := fmt.Sprint("work/", n)
		queues = append(queues, queue)
		for _, exit := range []string{"exit 65", "exit 65", "exit 1"} {
			c.run(c.old, "put", queue, "failed")
			c.run(c.old, "get", queue, "-n", "1", "--exec", exit)
		}
	}
	c.wantLevel5Refused(c.Nodes[0], queues[:1])
	upgraded, last := c.Nodes[0], c.Nodes[2]
	c.restartAs(upgraded, program.Path)
	c.restartAs(c.Nodes[1], program.Path)
	c.awaitOldNodes(upgraded, last.Name)

	for _, server := range []*launch.Process{upgraded, last, c.proxy} {
		c.wantLevel5Refused(server, queues)
	}
	var early []*client.Producer
	for _, queue := range queues {
		c.wantUntouched(upgraded, queue)
		early = append(early, c.producerAt(upgraded, queue))
	}

	c.restartAs(last, program.Path)
	c.awaitOldNodes(upgraded)
	for _, producer := range early {
		c.await("a producer from before the rise can schedule", func() bool {
			_, err := producer.Put(c.ctx, client.Message{Body: []byte("tomorrow"), Delay: 24 * time.Hour})
			if leaf.CodeOf(err) != model.CodeVersion {
				c.must(err)
			}
			return err == nil
		})
	}
	for _, queue := range queues {
		c.wantSchedulesRefused(c.proxy, queue)
		if got := c.run(program.Path, "peek", queue, "--from", "3"); got != "tomorrow\n" {
			t.Errorf("%s has stored %q", queue, got)
		}
	}
	c.wantAnOldConsumerServedOnTime(upgraded, queues[0])
	c.wantAnOldConsumerServedOnTime(c.proxy, queues[1])
	c.wantTheTTLForDeadLetters()
}

func (c *cluster) dialAt(server *launch.Process) *client.Client {
	at, err := c.Dial(c.ctx, server.Addr)
	c.must(err)
	c.t.Cleanup(func() { at.Close() })
	return at
}

func (c *cluster) producerAt(server *launch.Process, queue string) *client.Producer {
	producer, err := c.dialAt(server).Producer(c.ctx, queue, client.ProducerOptions{})
	c.must(err)
	return producer
}

func (c *cluster) wantSchedulesRefused(server *launch.Process, queue string) {
	c.t.Helper()
	producer := c.producerAt(server, queue)
	for _, m := range []client.Message{{Delay: time.Hour}, {NotBefore: time.Now().Add(time.Hour)}} {
		m.Body = []byte("refused")
		_, err := producer.Put(c.ctx, m)
		c.wantVersionRefusal("a scheduled put in "+queue+" at "+server.Name, err)
	}
}

// wantLevel5Refused is for a cluster that still has an old node.
func (c *cluster) wantLevel5Refused(server *launch.Process, queues []string) {
	at := c.dialAt(server)
	admin := at.Admin()
	for _, queue := range queues {
		where := " of " + queue + " at " + server.Name
		c.wantSchedulesRefused(server, queue)
		_, err := admin.PurgeSelected(c.ctx, queue, client.Selection{Offsets: []uint64{2}})
		c.wantVersionRefusal("a purge of a message"+where, err)
		_, err = admin.PurgeSelectedDead(c.ctx, queue, client.Selection{Offsets: []uint64{0}})
		c.wantVersionRefusal("a purge of a dead letter"+where, err)
		_, err = admin.RedriveSelected(c.ctx, queue, client.Selection{Filter: "!exists(n)"})
		c.wantVersionRefusal("a redrive by a filter"+where, err)
		_, err = admin.Retry(c.ctx, queue, client.Selection{All: true})
		c.wantVersionRefusal("a retry"+where, err)
		err = nil
		for _, err = range at.Peek(c.ctx, queue, client.PeekOptions{Scheduled: true}) {
			break
		}
		c.wantVersionRefusal("a peek at the schedule"+where, err)
	}
	_, err := admin.ApplyDomain(c.ctx, client.DomainSettings{Name: "work", DeadTTL: new(time.Minute)})
	c.wantVersionRefusal("a dead TTL at "+server.Name, err)
}

// wantUntouched checks that the refusals have changed nothing, and that why advises nothing that would be refused.
func (c *cluster) wantUntouched(server *launch.Process, queue string) {
	c.t.Helper()
	info, err := c.Admin().Queue(c.ctx, queue)
	c.must(err)
	if app := info.Apps[0]; info.NextOffset != 3 || app.Dead != 2 || app.Delayed != 1 {
		c.t.Errorf("after the refusals %s is %+v", queue, info)
	}
	if why := c.run(program.Path, "why", queue, "--server", server.Addr); strings.Contains(why, "--offset") || strings.Contains(why, "queue retry") {
		c.t.Errorf("beside an old node, why says:\n%s", why)
	}
}

func (c *cluster) wantAnOldConsumerServedOnTime(server *launch.Process, queue string) {
	c.t.Helper()
	const delay = 2 * time.Second
	began := time.Now()
	c.run(program.Path, "put", queue, "soon", "--delay", delay.String(), "--key", "k", "--id", "once", "-p", "n=5")
	got := c.output(c.oldClient([]*launch.Process{server}, "get", queue, "-n", "1", "--json"))
	if waited := time.Since(began); waited < delay-clockSlack {
		c.t.Errorf("at %s it came after %v", server.Name, waited)
	}
	for _, field := range []string{`"body":"soon"`, `"key":"k"`, `"id":"once"`, `"props":{"n":5}`, `"attempt":1`} {
		if !strings.Contains(got, field) {
			c.t.Errorf("at %s the old consumer got %s, without %s", server.Name, got, field)
		}
	}
	info, err := c.Admin().Queue(c.ctx, queue)
	c.must(err)
	if app := info.Apps[0]; app.Lag != app.Delayed || app.Scheduled != 1 {
		c.t.Errorf("after its ack the app is %+v", app)
	}
}

// wantTheTTLForDeadLetters looks at the domains that the first release made with a TTL.
func (c *cluster) wantTheTTLForDeadLetters() {
	c.t.Helper()
	domains, err := c.Admin().Domains(c.ctx)
	c.must(err)
	if work := domains[slices.IndexFunc(domains, func(d client.Domain) bool { return d.Name == "work" })]; work.DeadTTL != time.Hour {
		c.t.Errorf("the domain is %+v, and should have its TTL as its dead TTL", work)
	}
	c.await("a message dies before it expires", func() bool {
		c.run(program.Path, "put", "brief/q", "poison")
		return c.run(program.Path, "get", "brief/q", "-n", "1", "--idle", "5s", "--exec", "cat; exit 65") == "poison"
	})
	c.await("the dead letter expires", func() bool {
		info, err := c.Admin().Queue(c.ctx, "brief/q")
		return err == nil && info.Apps[0].Dead == 0 && info.Apps[0].Expired == info.NextOffset
	})
}
