package redis_test

import (
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/door/redis"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

// cable forwards TCP connections, and can lose what they carry.
type cable struct {
	net.Listener
	// While one of these is set, what goes that way is dropped.
	losesUp, losesDown atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
}

func layCable(t *testing.T, to string) *cable {
	c := &cable{Listener: testcluster.Must(net.Listen("tcp", "127.0.0.1:0"))(t)}
	t.Cleanup(func() {
		c.Close()
		c.cut()
	})
	go func() {
		for near, err := c.Accept(); err == nil; near, err = c.Accept() {
			far, err := net.Dial("tcp", to)
			if err != nil {
				near.Close()
				continue
			}
			c.mu.Lock()
			c.conns = append(c.conns, near, far)
			c.mu.Unlock()
			go forward(far, near, &c.losesUp)
			go forward(near, far, &c.losesDown)
		}
	}()
	return c
}

func forward(to, from net.Conn, loses *atomic.Bool) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if !loses.Load() {
			_, _ = to.Write(buffer[:n])
		}
	}
}

// cut ends the present connections. Later ones lose nothing.
func (c *cable) cut() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
	c.conns = nil
	c.losesUp.Store(false)
	c.losesDown.Store(false)
}

// behindCable is a door whose way to the primary can fail, and a subscriber whose way does not.
func behindCable(t *testing.T) (*testcluster.Cluster, *cable, *redis.Door, *client.Subscriber) {
	c := testcluster.Start(t, 1)
	way := layCable(t, c.Nodes[0].Addr())
	proxy := testcluster.Must(server.StartProxy(c.Ctx, server.ProxyConfig{Upstream: []string{way.Addr().String()},
		Config: server.Config{Settings: server.Settings{Name: "edge", Listen: "127.0.0.1:0", Transport: "tls"}, Join: c.Invite("proxy"), Logger: c.Nodes[0].Config.Logger}}))(t)
	t.Cleanup(proxy.Close)
	return c, way, serve(t, proxy, nil), c.Listen(c.Dial(), redis.Queue, client.ListenOptions{Topic: "news"})
}

// awaitCommands waits until the door owes so many replies.
func awaitCommands(c *testcluster.Cluster, door *redis.Door, replies int) {
	c.Await("the commands have run", func() bool { return door.Counts().UnsentBytes >= int64(replies*redis.PieceCost) })
}

func publishes(first, end int) string {
	var text strings.Builder
	for n := first; n < end; n++ {
		text.WriteString(array("PUBLISH", "news", strconv.Itoa(n)))
	}
	return text.String()
}

func TestAPublishWhoseOutcomeIsUnknownClosesItsConnection(t *testing.T) {
	t.Parallel()
	c, way, door, heard := behindCable(t)
	idle := signIn(t, door.Addr(), c.Token)
	p := signIn(t, door.Addr(), c.Token).raw(publishes(0, 1)).expect(":1\r\n")
	way.losesUp.Store(true)
	p.raw(publishes(1, 50))
	awaitCommands(c, door, 49)
	way.cut()
	p.closed()

	// The client sends its unanswered commands again. The door must not have kept any of them for the new path.
	signIn(t, door.Addr(), c.Token).raw(publishes(1, 50)).expect(strings.Repeat(":1\r\n", 49))
	idle.raw(publishes(50, 51)).expect(":1\r\n")
	c.Same("the messages", c.Hear(heard, 51), testcluster.Numbers(0, 51))
}

func TestTheDoorRepeatsSuchAPublishForNodeRedis(t *testing.T) {
	t.Parallel()
	c, way, door, heard := behindCable(t)
	p := signIn(t, door.Addr(), c.Token).send("CLIENT", "SETINFO", "LIB-NAME", "node-redis").expect(ok).raw(publishes(0, 1)).expect(":1\r\n")
	way.losesUp.Store(true)
	p.raw(publishes(1, 50))
	awaitCommands(c, door, 49)
	way.cut()
	p.expect(strings.Repeat(":1\r\n", 49))
	c.Same("the messages", c.Hear(heard, 50), testcluster.Numbers(0, 50))

	// This one goes out, and only its receipt is lost.
	way.losesDown.Store(true)
	p.raw(publishes(50, 51))
	c.Same("the message", c.Hear(heard, 1), []int{50})
	way.cut()
	p.raw(publishes(51, 52)).expect(":0\r\n:1\r\n")
	c.Same("the next", c.Hear(heard, 1), []int{51})
}

func TestAGapLeavesNoSubscribeUnanswered(t *testing.T) {
	t.Parallel()
	c, way, door, _ := behindCable(t)
	p := signIn(t, door.Addr(), c.Token).join("subscribe", "a", 1)
	way.losesUp.Store(true)
	p.raw("SSUBSCRIBE b\r\nSUNSUBSCRIBE b\r\nSUBSCRIBE c\r\n")
	awaitCommands(c, door, 1)
	way.cut()
	want := "*3\r\n" + bulks("ssubscribe", "b") + ":1\r\n*3\r\n" + bulks("sunsubscribe", "b") + ":0\r\n*3\r\n" + bulks("subscribe", "c") + ":2\r\n"
	if got := string(testcluster.Must(io.ReadAll(p.in))(t)); got != want {
		t.Errorf("before the end came %q, want %q", got, want)
	}
	p.Close()
	c.Await("its subscriptions are gone", func() bool { return door.Counts().Subscriptions == 0 })
}

func TestASignInThatTheServerCannotCheckClosesTheConnection(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	proxy := c.AddProxy("edge")
	addr := openDoor(t, proxy, nil)
	proxy.Close()
	connect(t, addr).send("AUTH", c.Token).closed()
}
