//go:build unix

package upgrade

import (
	"context"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/program"
)

func TestAClientOfAnOlderProxyDialsAgainWithItsNewToken(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	// The proxy passes the client's calls up to nodes that know them.
	for _, node := range c.Nodes {
		c.restartAs(node, program.Path)
	}
	first := strings.TrimSpace(c.run(program.Path, "invite", "client", "--expires", "4s"))
	second := strings.TrimSpace(c.run(program.Path, "invite", "client"))
	dial := func(source func(context.Context) (string, error)) *client.Client {
		dialled, err := client.Dial(c.ctx, client.Config{Token: first, TokenSource: source, Addrs: []string{c.proxy.Addr}})
		c.must(err)
		t.Cleanup(func() { dialled.Close() })
		return dialled
	}
	renewing, unrenewed := dial(func(context.Context) (string, error) { return second, nil }), dial(nil)
	producer, err := renewing.Producer(c.ctx, "jobs", client.ProducerOptions{})
	c.must(err)
	select {
	case <-unrenewed.Done():
	case <-c.ctx.Done():
		t.Fatal("the first token did not expire")
	}
	_, err = producer.Put(c.ctx, client.Message{Body: []byte("later")})
	c.must(err)
}
