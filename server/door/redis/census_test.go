package redis_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/door/redis"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

// counts is the reply to a NUMSUB of one name.
func counts(name string, subscribers int) string {
	return fmt.Sprintf("*2\r\n%s:%d\r\n", bulks(name), subscribers)
}

func TestPUBSUBAnswersForTheWholeTree(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	upper := c.AddProxy("upper")
	doors := []string{openDoor(t, c.Nodes[0], nil), openDoor(t, upper, nil), openDoor(t, c.AddProxy("lower", upper.Addr()), nil)}
	getter := testcluster.Must(c.Admin.Invite(c.Ctx, client.Invitation{Role: "client", Get: []string{"broadcast"}}))(t)
	c.Listen(c.Dial(), redis.Queue, client.ListenOptions{Topic: "news"})
	var askers, listeners []*peer
	for _, addr := range doors {
		askers = append(askers, signIn(t, addr, getter))
	}
	ask := func(want string, question ...string) {
		t.Helper()
		for _, asker := range askers {
			asker.send(append([]string{"PUBSUB"}, question...)...).expect(want)
		}
	}
	for i, addr := range doors {
		own := fmt.Sprint("own.", i)
		p := signIn(t, addr, c.Token).join("subscribe", "news", 1)
		ask(counts("news", i+1), "NUMSUB", "news")
		p.join("subscribe", own, 2).join("psubscribe", "n*", 3).join("psubscribe", own, 4).join("ssubscribe", "part", 1)
		ask(counts("part", i+1), "SHARDNUMSUB", "part")
		listeners = append(listeners, p)
	}
	ask(array("news", "own.0", "own.1", "own.2"), "CHANNELS")
	ask(array("own.0", "own.2"), "CHANNELS", "own.[^1]")
	ask(array("part"), "SHARDCHANNELS")
	ask(array(), "SHARDCHANNELS", "n*")
	ask(":4\r\n", "NUMPAT")
	ask(counts("part", 0), "NUMSUB", "part")

	long := strings.Repeat("n", 1000)
	many := append(slices.Repeat([]string{long}, 100), "news")
	ask("*202\r\n"+strings.Repeat(bulks(long)+":0\r\n", 100)+bulks("news")+":3\r\n", append([]string{"NUMSUB"}, many...)...)

	listeners[2].join("unsubscribe", "news", 3).join("unsubscribe", "own.2", 2).join("punsubscribe", "own.2", 1)
	ask(counts("news", 2), "NUMSUB", "news")
	ask(array("news", "own.0", "own.1"), "CHANNELS")
	ask(":3\r\n", "NUMPAT")

	// A question does not see what its own connection does later.
	askers[2].raw(strings.Repeat("PUBSUB NUMSUB late\r\n", 40) + "SUBSCRIBE late\r\n").expect(strings.Repeat(counts("late", 0), 40))
}

func TestPUBSUBWaitsForSubscribersThatAFailureHasCutOff(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]func(*testcluster.Cluster, *testcluster.Proxy){
		"the primary": func(c *testcluster.Cluster, _ *testcluster.Proxy) {
			c.Nodes[0].Close()
			c.Nodes[0].Start()
		},
		"a hop": func(_ *testcluster.Cluster, upper *testcluster.Proxy) {
			upper.Close()
			upper.Start()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := testcluster.Start(t, 1)
			upper := c.AddProxy("upper")
			addr := openDoor(t, c.AddProxy("lower", upper.Addr()), nil)
			// This keeps the queue open at its first primary, which then has no reason to wait but the loss of the hop.
			c.Listen(c.Dial(), redis.Queue, client.ListenOptions{Topic: "unused"})
			listener := signIn(t, addr, c.Token).join("subscribe", "news", 1)
			asker := signIn(t, addr, c.Token)
			restart(c, upper)
			listener.closed()
			asker.send("PUBLISH", "other", "the path is back").expect(":0\r\n")
			// The PUBLISH behind the question reaches this subscriber long after the question could have been answered.
			witness := c.Listen(c.Dial(), redis.Queue, client.ListenOptions{Topic: "asked"})
			asker.raw("PUBSUB NUMSUB news\r\nPUBLISH asked x\r\n")
			c.Next(witness)
			signIn(t, addr, c.Token).join("subscribe", "news", 1)
			asker.expect(counts("news", 1))
		})
	}
}

func shardChannels(t *testing.T, s site) {
	addr := openDoor(t, s.proxy, nil)
	p := signIn(t, addr, s.Token).join("ssubscribe", "apart", 1).join("subscribe", "apart", 1).join("psubscribe", "apar?", 2)
	viaGo := s.Listen(s.Dial(), redis.Queue, client.ListenOptions{Filter: `shard_channel == "apart"`})
	publisher := signIn(t, s.Nodes[0].Redis(), s.Token)
	publisher.raw("SPUBLISH apart 1\r\nPUBLISH apart 2\r\nSPUBLISH apart 3\r\n").expect(":2\r\n:2\r\n:2\r\n")
	p.expect(array("smessage", "apart", "1") + array("message", "apart", "2") + array("pmessage", "apar?", "apart", "2") + array("smessage", "apart", "3"))
	if body := s.Next(viaGo).Body; string(body) != "1" {
		t.Errorf("a subscriber in Go got %q", body)
	}
	p.join("unsubscribe", "apart", 1).join("punsubscribe", "apar?", 0).send("ECHO", "x").refused("only (P|S)SUBSCRIBE")
	p.join("sunsubscribe", "apart", 0).send("ECHO", "x").expect(bulks("x"))
}
