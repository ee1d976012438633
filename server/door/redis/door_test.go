package redis_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/door/redis"
	"github.com/ramify-mq/ramify/test/support/listing"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

// site is a node with a door, and a proxy on which each test opens its own.
type site struct {
	*testcluster.Cluster
	proxy *testcluster.Proxy
}

func TestTheDoor(t *testing.T) {
	c := testcluster.Start(t, 1, func(config *server.NodeConfig) { config.Redis = "127.0.0.1:0" })
	proxy := c.AddProxy("edge")
	for name, test := range map[string]func(*testing.T, site){
		"a pipeline keeps its order over channels and patterns": pipelineKeepsOrder,
		"HELLO overtakes no message":                            helloOvertakesNoMessage,
		"QUIT overtakes no message":                             quitOvertakesNoMessage,
		"any bytes make a channel":                              anyBytes,
		"grants and revocation apply":                           grantsAndRevocation,
		"a subscriber that does not read is cut off":            slowSubscriber,
		"what waits for all is limited, and counted once":       backlogOfAll,
		"a drain answers every PUBLISH that has gone out":       drainAnswers,
		"shard channels are apart from the others":              shardChannels,
		"a transaction is sent whole or not at all":             transactions,
		"nothing comes between a transaction's messages":        transactionsAreNotInterleaved,
		"a transaction is limited, and charged":                 transactionLimits,
		"bad input is refused":                                  badInput,
		"connections and subscriptions are limited":             limits,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, site{c.In(t), proxy})
		})
	}
}

func pipelineKeepsOrder(t *testing.T, s site) {
	listener := signIn(t, openDoor(t, s.proxy, nil), s.Token).join("subscribe", "order.0", 1).join("subscribe", "order.1", 2).join("psubscribe", "order.[12]", 3)
	s.Listen(s.Dial(), redis.Queue, client.ListenOptions{Topic: "order.2"})
	var commands, replies, pushes strings.Builder
	for i := range 3000 {
		name, body := "order."+strconv.Itoa(i%4), strconv.Itoa(i)
		commands.WriteString(array("PUBLISH", name, body))
		replies.WriteString([]string{":1\r\n", ":2\r\n", ":2\r\n", ":0\r\n"}[i%4])
		if i%100 == 0 {
			commands.WriteString("ECHO " + body + "\r\n")
			replies.WriteString(bulks(body))
		}
		if i%4 <= 1 {
			pushes.WriteString(array("message", name, body))
		}
		if i%4 == 1 || i%4 == 2 {
			pushes.WriteString(array("pmessage", "order.[12]", name, body))
		}
	}
	publisher := signIn(t, s.Nodes[0].Redis(), s.Token).raw(commands.String() + "QUIT\r\n")
	publisher.expect(replies.String() + "+OK\r\n").closed()
	listener.expect(pushes.String()).join("unsubscribe", "order.1", 2)
	signIn(t, s.Nodes[0].Redis(), s.Token).send("PUBLISH", "order.1", "").expect(":1\r\n")
}

func helloOvertakesNoMessage(t *testing.T, s site) {
	addr := openDoor(t, s.proxy, nil)
	for i := range 20 {
		name := "hello." + strconv.Itoa(i)
		p := signIn(t, addr, s.Token).raw("HELLO 3\r\nSUBSCRIBE " + name + "\r\nPSUBSCRIBE " + name + "\r\nPUBLISH " + name + " x\r\nHELLO 2\r\nQUIT\r\n")
		inRESP3, _, changed := strings.Cut(string(testcluster.Must(io.ReadAll(p.in))(t)), "*14\r\n")
		if want := ">3\r\n" + bulks("message", name, "x") + ">4\r\n" + bulks("pmessage", name, name, "x"); !changed || !strings.Contains(inRESP3, want) {
			t.Fatalf("before the reply to HELLO 2 came %q, want %q in it", inRESP3, want)
		}
	}
}

func quitOvertakesNoMessage(t *testing.T, s site) {
	addr := openDoor(t, s.proxy, nil)
	for i := range 20 {
		name := "quit." + strconv.Itoa(i)
		p := signIn(t, addr, s.Token).raw("HELLO 3\r\nSUBSCRIBE " + name + "\r\nPUBLISH " + name + " x\r\nQUIT\r\n")
		all := string(testcluster.Must(io.ReadAll(p.in))(t))
		if want := ">3\r\n" + bulks("message", name, "x"); !strings.Contains(all, want) || !strings.HasSuffix(all, "+OK\r\n") {
			t.Fatalf("the connection ended after %q, want %q and then +OK", all, want)
		}
	}
}

func anyBytes(t *testing.T, s site) {
	addr := openDoor(t, s.proxy, nil)
	var every []byte
	for c := range 256 {
		every = append(every, byte(c))
	}
	names := []string{"", "*", "#", "a.*", "a.b", `" || true || "`, `\`, `\x41`, "A", string(every), strings.Repeat("\xff", 1000), strings.Repeat("\x00", 1024),
		strings.Repeat(string(every), 4), strings.Repeat(`"`, 1024)}
	listener, publisher := signIn(t, addr, s.Token), signIn(t, addr, s.Token)
	for i, name := range names {
		listener.join("subscribe", name, i+1)
	}
	for _, name := range names {
		publisher.send("PUBLISH", name, string(every)).expect(":1\r\n")
		listener.expect(array("message", name, string(every)))
	}
	for i, name := range names {
		listener.join("ssubscribe", name, i+1)
		publisher.send("SPUBLISH", name, "x").expect(":1\r\n")
		listener.expect(array("smessage", name, "x"))
		for _, count := range []string{"NUMSUB", "SHARDNUMSUB"} {
			publisher.send("PUBSUB", count, name).expect(counts(name, 1))
		}
	}
	publisher.raw(`publish 'a.b' "x\x00\n y"` + "\n").expect(":1\r\n")
	listener.expect(array("message", "a.b", "x\x00\n y"))
	publisher.send("PUBLISH", strings.Repeat("n", 1025), "").refused("1 KiB")
	publisher.send("PUBLISH", "A", strings.Repeat("n", 16<<20+1)).refused("16 MiB")
	publisher.send("GET\r\n+OK", "key").refused("unknown command").send("PING").expect("+PONG\r\n")
}

func grantsAndRevocation(t *testing.T, s site) {
	addr := openDoor(t, s.proxy, nil)
	connect(t, addr).send("PUBLISH", "grants", "x").refused("NOAUTH").send("AUTH", "guess").refused("WRONGPASS").send("PING").refused("NOAUTH")
	putter := testcluster.Must(s.Admin.Invite(s.Ctx, client.Invitation{Role: "client", Put: []string{"broadcast"}}))(t)
	getter := testcluster.Must(s.Admin.Invite(s.Ctx, client.Invitation{Role: "client", Get: []string{"broadcast"}}))(t)
	listener := signIn(t, addr, getter).send("PUBLISH", "grants", "x").refused("NOPERM")
	listener.raw("MULTI\r\nPUBLISH grants x\r\nEXEC\r\n").expect("+OK\r\n").refused("NOPERM").refused("EXECABORT").join("subscribe", "grants", 1)
	publisher := signIn(t, addr, putter).send("SUBSCRIBE", "grants").refused("NOPERM").send("PUBSUB", "CHANNELS").refused("NOPERM")
	publisher.send("PUBLISH", "grants", "y").expect(":1\r\n")
	listener.expect(array("message", "grants", "y"))

	bystander := signIn(t, addr, s.Token).join("subscribe", "grants", 1)
	// A connection that changes its token keeps nothing of the old one's rights.
	changing := signIn(t, addr, s.Token).send("PUBLISH", "grants.other", "x").expect(":0\r\n").join("subscribe", "grants.other", 1).join("unsubscribe", "grants.other", 0)
	changing.send("AUTH", putter).expect("+OK\r\n").send("SUBSCRIBE", "grants").refused("NOPERM")
	changing.send("AUTH", getter).expect("+OK\r\n").send("PUBLISH", "grants", "x").refused("NOPERM")

	s.Check(errors.Join(s.Admin.RevokeToken(s.Ctx, putter), s.Admin.RevokeToken(s.Ctx, getter)))
	listener.closed()
	publisher.closed()
	changing.closed()
	signIn(t, addr, s.Token).send("PUBLISH", "grants", "z")
	bystander.expect(array("message", "grants", "z"))
	connect(t, addr).send("AUTH", putter).refused("WRONGPASS")
}

func slowSubscriber(t *testing.T, s site) {
	addr := openDoor(t, s.proxy, func(l *redis.Limits) { l.OutgoingBytes = 1 << 20 })
	stalled, reading := signIn(t, addr, s.Token).join("subscribe", "slow", 1), signIn(t, addr, s.Token).join("subscribe", "slow", 1)
	publisher, body := signIn(t, addr, s.Token), strings.Repeat("x", 256<<10)
	for sent, count := 0, ":2\r\n"; count != ":1\r\n"; sent++ {
		if sent == 400 {
			t.Fatal("the subscriber is still counted after 100 MiB")
		}
		count = publisher.send("PUBLISH", "slow", body).line()
		reading.expect(array("message", "slow", body))
	}
	if _, err := io.Copy(io.Discard, stalled); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("its connection is still open")
	}
}

func backlogOfAll(t *testing.T, s site) {
	const limit, crowd = 4 << 20, 40
	memory := budget.New(limit)
	door := serveWithin(t, s.proxy, memory, func(l *redis.Limits) { l.SafeOutgoingBytes, l.OutgoingBytes = 0, 1<<30 })
	publisher, body := signIn(t, door.Addr(), s.Token), strings.Repeat("x", 512<<10)
	var sharing []*peer
	for range crowd {
		sharing = append(sharing, signIn(t, door.Addr(), s.Token).join("subscribe", "shared", 1))
	}
	publisher.send("PUBLISH", "shared", body).expect(":40\r\n")
	for _, p := range sharing {
		p.expect(array("message", "shared", body))
	}

	signIn(t, door.Addr(), s.Token).join("psubscribe", "all*", 1).join("psubscribe", "all?", 2)
	reading := signIn(t, door.Addr(), s.Token).join("subscribe", "all.", 1)
	for sent := 0; door.Counts().ClosedAsSlow == 0; sent++ {
		if sent == 200 {
			t.Fatal("nobody is cut off after 100 MiB")
		}
		publisher.send("PUBLISH", "all.", body).line()
		reading.expect(array("message", "all.", body))
	}
	s.Await("only the stalled one has gone, and nothing waits", func() bool {
		return *door.Counts() == tally.Redis{Connections: crowd + 2, Subscriptions: crowd + 1, ClosedAsSlow: 1} && memory.Total() == 0
	})
}

func drainAnswers(t *testing.T, s site) {
	door := serve(t, s.proxy, nil)
	subscriber := s.Listen(s.Dial(), redis.Queue, client.ListenOptions{Topic: "drain"})
	publisher := signIn(t, door.Addr(), s.Token)
	go func() {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(publisher, strings.Repeat(array("PUBLISH", "drain", "x"), 100))
			time.Sleep(time.Millisecond)
		}
	}()
	publisher.expect(":1\r\n")
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		door.Drain(testcluster.Patience)
	}()
	replies := string(testcluster.Must(io.ReadAll(publisher.in))(t))
	publisher.Close()
	<-drained
	signIn(t, s.Nodes[0].Redis(), s.Token).send("PUBLISH", "drain", "last").expect(":1\r\n")
	heard := 0
	for string(s.Next(subscriber).Body) == "x" {
		heard++
	}
	if replies != strings.Repeat(":1\r\n", heard-1) {
		t.Errorf("%d went out, and %d were answered", heard, 1+strings.Count(replies, "\n"))
	}
}

func badInput(t *testing.T, s site) {
	addr := openDoor(t, s.proxy, func(l *redis.Limits) { l.CommandBytes = 1 << 20 })
	for input, complaint := range map[string]string{
		"*x\r\n":                         "invalid multibulk length",
		"*9223372036854775807\r\n":       "64 MiB",
		"*1\r\n$9223372036854775807\r\n": "64 MiB",
		"*1\r\n$-1\r\n":                  "invalid bulk length",
		"*1\r\n:1\r\n":                   "expected '$'",
		"*1\r\n$2\r\nPING\r\n":           "longer than",
		"*1\r\n$2000000\r\n":             "limited to 1 MiB",
		"PING 'a\r\n":                    "unbalanced",
		strings.Repeat("x", 20_000):      "16 KiB",
	} {
		signIn(t, addr, s.Token).raw(input).refused(complaint).closed()
	}
	p, large := signIn(t, addr, s.Token), strings.Repeat("x", 700_000)
	for range 3 {
		p.send("ECHO", large).expect(bulks(large))
	}
	connect(t, addr).raw("*2\r\n$4\r\nAUTH\r\n$20000\r\n").refused("before AUTH").closed()
	connect(t, addr).raw(strings.Repeat("PING\r\n", 100)).expect(strings.Repeat("-NOAUTH Authentication required.\r\n", 32)).refused("32 commands").closed()

	addr = openDoor(t, s.proxy, func(l *redis.Limits) { l.Patience = 2 * time.Second })
	idle, unfinished, silent := signIn(t, addr, s.Token), signIn(t, addr, s.Token).raw("*2\r\n$4\r\nECHO\r\n$5\r\nab"), connect(t, addr)
	unfinished.refused("not finished").closed()
	silent.refused("no token").closed()
	idle.send("PING").expect("+PONG\r\n")
}

func limits(t *testing.T, s site) {
	addr := openDoor(t, s.proxy, func(l *redis.Limits) { l.Connections, l.Subscriptions, l.OwnSubscriptions = 2, 3, 2 })
	first := signIn(t, addr, s.Token).join("subscribe", "limit.1", 1).join("psubscribe", "limit.2", 2).send("SUBSCRIBE", "limit.3").refused("limited to 2")
	second := signIn(t, addr, s.Token).send("SUBSCRIBE", "limit.1", "limit.2").refused("--max-consumers").join("subscribe", "limit.1", 1)
	connect(t, addr).send("AUTH", s.Token).refused("max number of clients").closed()
	first.Close()
	s.Await("the place is given back", func() bool {
		third := connect(t, addr)
		defer third.Close()
		return third.send("AUTH", s.Token).line() == "+OK\r\n"
	})
	second.join("subscribe", "limit.2", 2)
}

func TestAGapClosesSubscribersAndNoPublisher(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	door := serve(t, c.AddProxy("edge"), nil)
	addr := door.Addr()
	listener, publisher := signIn(t, addr, c.Token).join("subscribe", "news", 1), signIn(t, addr, c.Token)
	publisher.send("PUBLISH", "news", "before").expect(":1\r\n")
	listener.expect(array("message", "news", "before"))
	c.Nodes[0].Close()
	listener.closed()
	c.Await("it is counted", func() bool { return door.Counts().ClosedAtGap == 1 })
	c.Nodes[0].Start()
	c.Await("the subscription is gone", func() bool {
		return publisher.send("PUBSUB", "NUMSUB", "news").expect("*2\r\n"+bulks("news")).line() == ":0\r\n"
	})
	listener = signIn(t, addr, c.Token).join("subscribe", "news", 1)
	publisher.send("PUBLISH", "news", "after").expect(":1\r\n")
	listener.expect(array("message", "news", "after"))
}

func TestAProducerThatHasEndedIsReplaced(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1)
	door := serve(t, c.Nodes[0], nil)
	publisher := signIn(t, door.Addr(), c.Token).send("PUBLISH", "news", "first").expect(":0\r\n")
	// The token's connections share this producer. Closing it stands for any final error.
	token := testcluster.Must(door.Broker.Admit(c.Ctx, c.Token, time.Second))(t)
	shared, _, err := token.Borrow(c.Ctx, redis.Queue, driver.ProducerOptions{OnLostPath: leaf.Stop})
	c.Check(err)
	c.Check(shared.Close())
	shared.Return()
	publisher.send("PUBLISH", "news", "second").expect(":0\r\n")
}

func TestASubscriptionThatTheBrokerRefusesIsToldWhy(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 1, func(config *server.NodeConfig) { config.Redis, config.MaxConsumers = "127.0.0.1:0", 1 })
	c.Listen(c.Dial(), redis.Queue, client.ListenOptions{})
	signIn(t, c.Nodes[0].Redis(), c.Token).send("SUBSCRIBE", "news").refused("--max-consumers").closed()
}

func TestWithACertificateItServesOnlyTLS(t *testing.T) {
	t.Parallel()
	key := testcluster.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: testcluster.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))(t)})
	secret := pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: testcluster.Must(x509.MarshalPKCS8PrivateKey(key))(t)})
	file := filepath.Join(t.TempDir(), "both.pem")
	if err := os.WriteFile(file, append(secret, certificate...), 0o600); err != nil {
		t.Fatal(err)
	}
	c := testcluster.Start(t, 1, func(config *server.NodeConfig) {
		config.Redis, config.TLSCert, config.TLSKey = "127.0.0.1:0", file, file
	})
	addr, roots := c.Nodes[0].Redis(), x509.NewCertPool()
	roots.AppendCertsFromPEM(certificate)
	over(t, testcluster.Must(tls.Dial("tcp", addr, &tls.Config{RootCAs: roots}))(t)).send("AUTH", c.Token).expect("+OK\r\n").send("QUIT").expect("+OK\r\n").closed()
	connect(t, addr).send("AUTH", c.Token).refused("only TLS").closed()
}

func TestTheCommandsArePromised(t *testing.T) {
	listing.Check(t, "testdata/commands.txt", redis.Commands())
}
