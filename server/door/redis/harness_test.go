package redis_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/server/door/redis"
	"github.com/ramify-mq/ramify/test/support/program"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

// peer is a bare connection to a door.
type peer struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func TestMain(m *testing.M) { program.InProcess(m) }

// host is a node or a proxy.
type host interface {
	Doors() *door.Broker
	Budget() *budget.Budget
}

func openDoor(t *testing.T, at host, tune func(*redis.Limits)) string {
	return serve(t, at, tune).Addr()
}

func serve(t *testing.T, at host, tune func(*redis.Limits)) *redis.Door {
	return serveWithin(t, at, at.Budget(), tune)
}

func serveWithin(t *testing.T, at host, memory *budget.Budget, tune func(*redis.Limits)) *redis.Door {
	config := redis.Config{Broker: at.Doors(), Memory: memory, Logger: zap.NewNop(), Limits: redis.DefaultLimits}
	if tune != nil {
		tune(&config.Limits)
	}
	served := redis.Serve(testcluster.Must(net.Listen("tcp", "127.0.0.1:0"))(t), config)
	t.Cleanup(served.Close)
	return served
}

func over(t *testing.T, conn net.Conn) *peer {
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(testcluster.Patience))
	return &peer{conn, t, bufio.NewReader(conn)}
}

func connect(t *testing.T, addr string) *peer {
	return over(t, testcluster.Must(net.Dial("tcp", addr))(t))
}

func signIn(t *testing.T, addr, token string) *peer {
	t.Helper()
	return connect(t, addr).send("AUTH", token).expect("+OK\r\n")
}

func bulks(words ...string) (text string) {
	for _, word := range words {
		text += fmt.Sprintf("$%d\r\n%s\r\n", len(word), word)
	}
	return text
}

func array(words ...string) string { return fmt.Sprintf("*%d\r\n", len(words)) + bulks(words...) }

func (p *peer) send(words ...string) *peer { return p.raw(array(words...)) }

func (p *peer) raw(text string) *peer {
	if _, err := io.WriteString(p, text); err != nil {
		p.t.Errorf("writing: %v", err)
	}
	return p
}

func (p *peer) expect(want string) *peer {
	p.t.Helper()
	got := make([]byte, len(want))
	if n, err := io.ReadFull(p.in, got); string(got) != want {
		p.t.Fatalf("got %.300q (%v), want %.300q", got[:n], err, want)
	}
	return p
}

func (p *peer) line() string {
	p.t.Helper()
	return testcluster.Must(p.in.ReadString('\n'))(p.t)
}

func (p *peer) refused(part string) *peer {
	p.t.Helper()
	if got := p.line(); got[0] != '-' || !strings.Contains(got, part) {
		p.t.Fatalf("got %q, want an error with %q", got, part)
	}
	return p
}

func (p *peer) closed() {
	p.t.Helper()
	if rest, err := io.ReadAll(p.in); len(rest) > 0 || err != nil {
		p.t.Fatalf("got %.100q (%v), want the end", rest, err)
	}
}

func (p *peer) join(command, name string, count int) *peer {
	p.t.Helper()
	return p.send(command, name).expect(fmt.Sprintf("*3\r\n%s:%d\r\n", bulks(command, name), count))
}
