package redis_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

const chat = "stream/chat"

func startOn(c *testcluster.Cluster, queue string, upstream ...string) (*server.Proxy, error) {
	settings := server.Settings{Listen: "127.0.0.1:0", Redis: "127.0.0.1:0", RedisQueue: queue, Transport: "tls"}
	return server.StartProxy(c.Ctx, server.ProxyConfig{Upstream: upstream, Config: server.Config{Settings: settings, Join: c.Invite("proxy")}})
}

// doorOn starts a proxy with --redis-queue, and returns the address of its door.
func doorOn(c *testcluster.Cluster, queue string, upstream ...string) string {
	proxy := testcluster.Must(startOn(c, queue, upstream...))(c.T)
	c.T.Cleanup(proxy.Close)
	return proxy.Redis()
}

func tokenFor(c *testcluster.Cluster, put, get []string) string {
	return testcluster.Must(c.Admin.Invite(c.Ctx, client.Invitation{Role: "client", Put: put, Get: get}))(c.T)
}

// heardOfNews is what a subscriber of the channel news and the pattern n* gets for some of publishes.
func heardOfNews(first, end int) string {
	var text strings.Builder
	for n := first; n < end; n++ {
		text.WriteString(array("message", "news", strconv.Itoa(n)) + array("pmessage", "n*", "news", strconv.Itoa(n)))
	}
	return text.String()
}

func TestOnAStreamAFailoverClosesNoConnectionAndLosesNothing(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 3)
	near, far := doorOn(c, chat), doorOn(c, chat, c.AddProxy("inner").Addr())
	var subscribers []*peer
	for _, addr := range []string{near, far} {
		subscribers = append(subscribers, signIn(t, addr, c.Token).join("subscribe", "news", 1).join("psubscribe", "n*", 2))
	}
	publisher := signIn(t, near, c.Token).raw(publishes(0, 100)).expect(strings.Repeat(":2\r\n", 100))
	primary, _ := c.Primary(chat)
	publisher.raw(publishes(100, 1000))
	primary.Close()
	publisher.raw(publishes(1000, 2000)).expect(strings.Repeat(":2\r\n", 1900))
	publisher.send("PUBSUB", "NUMSUB", "news").expect(counts("news", 2))
	for _, s := range subscribers {
		s.expect(heardOfNews(0, 2000)).join("unsubscribe", "news", 1)
	}
	if stored := c.Info(chat).NextOffset; stored != 2000 {
		t.Errorf("%d messages are stored", stored)
	}
}

func TestOnAStreamADoorThatWasCutOffCatchesUp(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	way := layCable(t, c.Nodes[0].Addr())
	addr := doorOn(c, chat, way.Addr().String())
	early := signIn(t, addr, c.Token).join("subscribe", "news", 1).join("psubscribe", "n*", 2)
	late := signIn(t, addr, c.Token).join("subscribe", "other", 1)
	leaving := signIn(t, addr, c.Token).join("subscribe", "news", 1).join("psubscribe", "n*", 2)
	publisher := signIn(t, addr, c.Token).send("PUBLISH", "unheard", "").expect(":0\r\n")
	witness := c.Listen(c.Dial(), chat, client.ListenOptions{})

	// These are stored, but neither they nor their receipts reach the door.
	way.losesDown.Store(true)
	publisher.raw(publishes(0, 1))
	c.Same("the message", c.Hear(witness, 1), []int{0})
	elsewhere := c.Producer(c.Dial(), chat)
	testcluster.Must(elsewhere.Put(c.Ctx, client.Message{Topic: "news", Body: []byte("1")}))(t)
	// More than one window, so that the door must give credit.
	for range 24 {
		testcluster.Must(elsewhere.Put(c.Ctx, client.Message{Topic: "bulk", Body: make([]byte, 256<<10)}))(t)
	}
	testcluster.Must(elsewhere.Put(c.Ctx, client.Message{Topic: "news", Body: []byte("2")}))(t)
	late.send("SUBSCRIBE", "news")
	leaving.send("UNSUBSCRIBE", "news")
	way.cut()

	publisher.expect(":4\r\n")
	late.expect("*3\r\n" + bulks("subscribe", "news") + ":2\r\n")
	leaving.expect(heardOfNews(0, 3) + "*3\r\n" + bulks("unsubscribe", "news") + ":1\r\n")
	publisher.raw(publishes(3, 4)).expect(":4\r\n")
	early.expect(heardOfNews(0, 4))
	late.expect(array("message", "news", "3"))
}

func TestADoorOnAnotherQueue(t *testing.T) {
	t.Parallel()
	shared := testcluster.Start(t, 1)
	for name, behaviour := range map[string]func(*testing.T, *testcluster.Cluster){
		"a stream is matched as a broadcast is": aStreamIsMatchedAsABroadcastIs,
		"grants follow the queue":               grantsFollowTheQueue,
		"only PUBSUB needs the roster":          onlyPubSubNeedsTheRoster,
		"a real gap closes connections":         aRealGapClosesConnections,
		"a removal closes connections":          aRemovalClosesConnections,
		"another mode is refused":               anotherModeIsRefused,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			behaviour(t, shared.In(t))
		})
	}
}

func aStreamIsMatchedAsABroadcastIs(t *testing.T, c *testcluster.Cluster) {
	for _, queue := range []string{"broadcast/matched", "stream/matched"} {
		addr := doorOn(c, queue)
		viaGo := c.Listen(c.Dial(), queue, client.ListenOptions{Topic: "go"})
		odd := strings.Repeat("\"\\\xff*", 256)
		s := signIn(t, addr, c.Token).join("subscribe", "", 1).join("subscribe", odd, 2).join("psubscribe", "[ab]?", 3).join("ssubscribe", "ax", 1)
		p := signIn(t, addr, c.Token).send("MULTI").send("SPUBLISH", "ax", "1").send("PUBLISH", "cx", "2").send("PUBLISH", "ax", "3").send("EXEC")
		p.expect(ok + strings.Repeat("+QUEUED\r\n", 3) + "*3\r\n:1\r\n:0\r\n:1\r\n")
		p.send("PUBLISH", "", "4").send("PUBLISH", odd, "5").send("PUBLISH", "go", "6").expect(":1\r\n:1\r\n")
		s.expect(array("smessage", "ax", "1") + array("pmessage", "[ab]?", "ax", "3") + array("message", "", "4") + array("message", odd, "5"))
		c.Same("what Go hears", c.Hear(viaGo, 1), []int{6})
	}
}

func grantsFollowTheQueue(t *testing.T, c *testcluster.Cluster) {
	addr, stream, broadcast := doorOn(c, "stream/granted"), []string{"stream"}, []string{"broadcast"}
	signIn(t, addr, tokenFor(c, broadcast, broadcast)).send("PUBLISH", "a", "").refused("--put stream").send("PUBSUB", "NUMPAT").refused("--get stream").
		send("SUBSCRIBE", "a").refused("--get stream")
	narrow := tokenFor(c, stream, stream)
	signIn(t, addr, narrow).join("subscribe", "a", 1)
	signIn(t, addr, narrow).send("PUBSUB", "NUMSUB", "a").expect(counts("a", 1))
	// This door's channels are the roster's, so it would list them to a token that may not read the stream.
	onRoster := doorOn(c, model.RosterOf("stream/granted"))
	signIn(t, onRoster, tokenFor(c, broadcast, broadcast)).send("PUBSUB", "CHANNELS").refused("--get stream").send("PUBLISH", "a", "").refused("--put stream")
}

func onlyPubSubNeedsTheRoster(t *testing.T, c *testcluster.Cluster) {
	// The roster's name would be too long.
	addr := doorOn(c, "stream/"+strings.Repeat("x", 128))
	uncounted := signIn(t, addr, c.Token).join("subscribe", "a", 1)
	signIn(t, addr, c.Token).send("PUBSUB", "NUMSUB", "a").refused("are counted in").send("PUBLISH", "a", "1").expect(":1\r\n")
	uncounted.expect(array("message", "a", "1")).join("unsubscribe", "a", 0)
}

func aRealGapClosesConnections(t *testing.T, c *testcluster.Cluster) {
	const queue = "brief/gap"
	testcluster.Must(c.Admin.ApplyDomain(c.Ctx, client.DomainSettings{Name: "brief", Mode: "stream", Retain: new(time.Second)}))(t)
	way := layCable(t, c.Nodes[0].Addr())
	addr := doorOn(c, queue, way.Addr().String())
	s := signIn(t, addr, c.Token).join("subscribe", "a", 1)
	way.losesDown.Store(true)
	testcluster.Must(c.Producer(c.Dial(), queue).Put(c.Ctx, client.Message{Topic: "a"}))(t)
	c.Await("the message is discarded", func() bool { return c.Info(queue).OldestOffset == 1 })
	way.cut()
	s.closed()

	s = signIn(t, addr, c.Token).join("subscribe", "b", 1)
	signIn(t, addr, c.Token).send("PUBLISH", "b", "1").expect(":1\r\n")
	s.expect(array("message", "b", "1"))
}

func aRemovalClosesConnections(t *testing.T, c *testcluster.Cluster) {
	const queue = "stream/removed"
	addr := doorOn(c, queue)
	counted := signIn(t, addr, c.Token).join("subscribe", "a", 1)
	c.Check(c.Admin.RemoveQueue(c.Ctx, queue))
	counted.closed()

	// A subscriber that can no longer be counted must not stay either.
	counted = signIn(t, addr, c.Token).join("subscribe", "a", 1)
	c.Check(c.Admin.RemoveQueue(c.Ctx, model.RosterOf(queue)))
	counted.closed()
}

func anotherModeIsRefused(t *testing.T, c *testcluster.Cluster) {
	const reason = "neither a broadcast nor a stream"
	signIn(t, doorOn(c, "state/wrong"), c.Token).send("PUBLISH", "a", "").refused(reason).send("SUBSCRIBE", "a").refused(reason).
		send("PUBSUB", "NUMPAT").refused(reason)
	for queue, reason := range map[string]string{"chat": "priority/chat is a priority queue", "fanout/chat": "is a fanout queue", "stream/": "not a valid queue name"} {
		if _, err := startOn(c, queue); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("a start with %s gave %v", queue, err)
		}
	}
}
