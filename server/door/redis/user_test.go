package redis_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server/door/redis"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAnEndUserIsHeldToItsIssuersLimits(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	addr, granted := openDoor(t, c.AddProxy("edge"), nil), []string{redis.Queue}
	shop := c.AddIssuer(client.IssuerSettings{Name: "shop", Get: granted, Put: granted, MaxSubscriptions: 2, MaxPutRate: 1, MaxMessageSize: 4})
	ann, bob := shop.Token("ann", granted, nil), shop.Token("bob", granted, granted)

	first := signIn(t, addr, ann).join("subscribe", "news", 1)
	second := signIn(t, addr, ann).send("SUBSCRIBE", "a", "b").refused("--max-subscriptions").join("subscribe", "a", 1)
	second.join("unsubscribe", "a", 0)
	first.join("subscribe", "b", 2)

	// Signing in again takes no further connection of the user's.
	publisher := signIn(t, addr, bob)
	for range 40 {
		publisher.send("AUTH", bob).expect("+OK\r\n").send("RESET").expect("+RESET\r\n").send("AUTH", bob).expect("+OK\r\n")
	}
	publisher.send("PUBSUB", "NUMSUB", "news").expect(counts("news", 1))
	publisher.send("PUBLISH", "news", "large").refused("--max-message-size")
	publisher.send("PUBLISH", "news", "hi").expect(":1\r\n")
	first.expect(array("message", "news", "hi"))
	c.Await("the rate is exceeded", func() bool {
		return strings.Contains(publisher.send("PUBLISH", "other", "hi").line(), "--max-put-rate")
	})
	publisher.raw("*3\r\n" + bulks("PUBLISH", "news") + "$300000\r\n").refused("a command of this user is limited").closed()

	c.Check(c.Admin.RemoveIssuer(c.Ctx, "shop"))
	first.closed()
	connect(t, addr).send("AUTH", ann).refused("WRONGPASS")
}

func TestAnEndUserKeepsNoPlaceBySigningOut(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	addr := openDoor(t, c.Nodes[0], func(l *redis.Limits) { l.Connections = 1 })
	shop := c.AddIssuer(client.IssuerSettings{Name: "shop"})
	signIn(t, addr, shop.Token("ann", nil, nil)).send("RESET").expect("+RESET\r\n")
	signIn(t, addr, shop.Token("bob", nil, nil))
}

func TestAStalledSubscriberEndsWithItsToken(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	addr, granted := openDoor(t, c.Nodes[0], func(l *redis.Limits) { l.Patience = time.Hour }), []string{redis.Queue}
	signIn(t, addr, c.AddIssuer(client.IssuerSettings{Name: "shop", Get: granted}).Token("ann", granted, nil)).join("subscribe", "news", 1)
	publisher := signIn(t, addr, c.Invite("client"))
	// This is more than the sockets hold, and less than may wait for a connection.
	for range 64 {
		publisher.send("PUBLISH", "news", strings.Repeat("x", 256<<10)).expect(":1\r\n")
	}
	c.Check(c.Admin.RemoveIssuer(c.Ctx, "shop"))
	c.Await("the subscriber has gone", func() bool { return publisher.send("PUBLISH", "news", "").line() == ":0\r\n" })
}
