//go:build unix

package upgrade

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/program"
)

const board, scores = "priority/board", "broadcast/scores"

func TestTheFirstReleaseNeverWidensAGrantOfAQueueOrATopic(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	c.run(c.old, "put", board, "another's", "--topic", "user.8")
	c.run(c.old, "put", board, "own", "--topic", "user.7")
	upgraded := c.Nodes[0]
	c.restartAs(upgraded, program.Path)
	invite := func(grants ...string) string {
		list := strings.Join(grants, ",")
		return strings.TrimSpace(c.run(program.Path, "invite", "client", "--put", list, "--get", list, "--server", upgraded.Addr))
	}
	ofQueues := invite(board, scores)
	ofTopics := invite(board+"?topic=user.7", board+"?topic=public", scores+"?topic=user.7", scores+"?topic=public")

	for _, token := range []string{ofQueues, ofTopics} {
		for _, args := range [][]string{{"get", board}, {"get", scores}, {"put", board, "body", "--topic", "user.8"}} {
			c.wantRefusal(append(args, "--token", token, "--server", upgraded.Addr), "the token may not")
		}
		c.wantRefusal([]string{"peek", board, "--token", token, "--server", c.Nodes[1].Addr}, "the token may not")
		c.wantNothingGranted(token, c.Nodes[1])
		c.wantNothingGranted(token, c.proxy)
	}
	// The primaries and the proxy's parent may be of either release.
	c.wantOnlyOwnTopics(ofTopics, upgraded, true)

	c.restartAs(c.Nodes[1], program.Path)
	c.restartAs(c.Nodes[2], program.Path)
	c.wantNothingGranted(ofTopics, c.proxy)
	c.wantOnlyOwnTopics(ofTopics, upgraded, false)
}

// wantNothingGranted asks an old server through a client that is not told its own grants.
func (c *cluster) wantNothingGranted(token string, at *launch.Process) {
	parsed, err := auth.ParseToken(token)
	c.must(err)
	dialer := link.Dialer{TLS: auth.ClientTLS(parsed.Fingerprint, nil), Hello: wire.Hello{Token: token, Timeout: link.MaxTimeout}}
	conn, err := driver.Dial(c.ctx, driver.Config{Dialer: dialer, Addrs: []string{at.Addr}})
	c.must(err)
	defer conn.Close()
	// This comes before the request, which gives the connection a reply queue of its own.
	c.wantNoReplyQueueRead(conn, at)
	_, subscribing := conn.Listen(c.ctx, scores, driver.ListenOptions{})
	_, consuming := conn.Poller(c.ctx, board, leaf.ConsumerOptions{}, time.Time{})
	_, putting := conn.Producer(c.ctx, board, driver.ProducerOptions{})
	requesting := conn.Replies(c.ctx, board, driver.Message{Topic: "user.8"}, func(driver.Message) bool { return false })
	for what, err := range map[string]error{"subscribing": subscribing, "consuming": consuming, "putting": putting, "requesting": requesting} {
		if !errors.Is(err, client.ErrForbidden) {
			c.t.Errorf("%s at %s gave %v", what, at.Name, err)
		}
	}
}

// wantNoReplyQueueRead has another client make a request, and tries to consume from each reply queue that there is.
func (c *cluster) wantNoReplyQueueRead(conn *driver.Conn, at *launch.Process) {
	owner, err := c.Dial(c.ctx, at.Addr)
	c.must(err)
	defer owner.Close()
	listener, err := owner.Listen(c.ctx, scores, client.ListenOptions{})
	c.must(err)
	go func() { _, _ = owner.Request(c.ctx, scores, client.Message{}) }()
	for range listener.Messages(c.ctx) {
		break
	}
	queues, err := owner.Admin().Queues(c.ctx)
	c.must(err)
	tried := false
	for _, queue := range queues {
		if !model.IsReplyQueue(queue.Name) {
			continue
		}
		_, err := conn.Poller(c.ctx, queue.Name, leaf.ConsumerOptions{}, time.Time{})
		tried = tried || errors.Is(err, client.ErrForbidden)
		if err == nil {
			c.t.Errorf("%s let the token read %s", at.Name, queue.Name)
		}
	}
	if !tried {
		c.t.Errorf("no reply queue among %d queues was refused at %s", len(queues), at.Name)
	}
}

// wantOnlyOwnTopics peeks through the old proxy and at an upgraded node, and subscribes at that node.
func (c *cluster) wantOnlyOwnTopics(token string, upgraded *launch.Process, mayRefuse bool) {
	for _, binary := range []string{c.old, program.Path} {
		for _, at := range []*launch.Process{c.proxy, upgraded} {
			output, err := c.command(binary, token, "peek", board, "--server", at.Addr).CombinedOutput()
			refused := err != nil && (strings.Contains(string(output), "the token may not") || strings.Contains(string(output), `found "matches"`))
			if string(output) != "own\n" && (!refused || !mayRefuse) {
				c.t.Errorf("a peek at %s gave %q, %v", at.Name, output, err)
			}
		}
	}
	reader, err := client.Dial(c.ctx, client.Config{Token: token, Addrs: []string{upgraded.Addr}})
	c.must(err)
	defer reader.Close()
	subscriber, err := reader.Listen(c.ctx, scores, client.ListenOptions{})
	if mayRefuse && errors.Is(err, client.ErrBadFilter) {
		return
	}
	c.must(err)
	for _, topic := range []string{"user.8", "user.7"} {
		c.run(program.Path, "put", scores, "body", "--topic", topic)
	}
	for event, err := range subscriber.Messages(c.ctx) {
		c.must(err)
		if event.Gap != nil {
			// A primary that moves back to its node loses what was on its way.
			c.run(program.Path, "put", scores, "body", "--topic", "user.7")
			continue
		}
		if event.Topic != "user.7" {
			c.t.Errorf("a subscriber got the topic %s", event.Topic)
		}
		return
	}
}
