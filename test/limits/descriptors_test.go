//go:build unix

package limits

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const descriptorLimit, crowdSize = 256, 300

func (s site) connect(network, addr string) net.Conn {
	socket := Must(net.Dial(network, addr))(s.T)
	s.Cleanup(func() { socket.Close() })
	return socket
}

func (s site) joinAsClient(addr string) error {
	c, err := client.Dial(s.ctx, client.Config{Token: s.token, Addrs: []string{addr}})
	if err == nil {
		s.Cleanup(func() { c.Close() })
	} else if !errors.Is(err, client.ErrLimit) {
		s.Errorf("this is no ErrLimit: %v", err)
	}
	return err
}

func (s site) joinByHTTP() error {
	socket := s.connect("tcp", strings.TrimPrefix(s.http, "http://"))
	fmt.Fprintf(socket, "GET /v1/queues/broadcast/crowd/events HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer %s\r\n\r\n", s.token)
	response, err := http.ReadResponse(bufio.NewReader(socket), nil)
	if err != nil || response.StatusCode == http.StatusOK {
		return err
	}
	text, _ := io.ReadAll(response.Body)
	return errors.New(string(text))
}

func (s site) joinByRedis() error {
	c := s.dialRedis()
	err := c.call("AUTH", s.token)
	if err != nil {
		c.socket.Close()
	}
	return err
}

// startWithFewDescriptors has every link between its processes take one. Its doors are given a client's token.
func startWithFewDescriptors(t *testing.T, flags ...string) site {
	s := startWrapped(t, underUlimit("-n", descriptorLimit), 1, append(flags, "--transport", "tls")...)
	s.token = Must(s.Admin().Invite(s.ctx, client.Invitation{Role: "client"}))(t)
	return s
}

// crowdIn has more clients come than there are descriptors. Some must be served, and the rest be told why they are not.
func (s site) crowdIn(join func() error) {
	var served atomic.Int64
	s.check(together(8, 0, crowdSize, func(int) error {
		err := join()
		if err == nil {
			served.Add(1)
		} else if text := err.Error(); !strings.Contains(text, fmt.Sprint("the limit is ", descriptorLimit)) || !strings.Contains(text, "ulimit -n") {
			return err
		}
		return nil
	}))
	if served.Load() < 50 || served.Load() == crowdSize {
		s.Fatalf("%d clients were served", served.Load())
	}
}

// expectService has the first node fill and change segments, take a proxy's link, and answer an admin and a probe.
func (s site) expectService() {
	node := s.Nodes[0]
	for range 3 {
		s.check(s.putByGo("stored", withBody(12*mib)))
	}
	proxy := Must(s.AddProxy(s.ctx, launch.ProxyConfig{Upstreams: []string{node.Addr}, Flags: []string{"--socket="}}))(s.T)
	s.client = s.dial(proxy.Addr)
	s.check(s.putByGo("stored", withBody(1)))
	if lag := Must(s.dial("tls://"+node.Addr).Admin().Queue(s.ctx, "stored"))(s.T).Apps[0].Lag; lag != 4 {
		s.Errorf("%d of 4 messages are stored", lag)
	}
	if s.metric("ramify_ready") != 1 || bytes.Contains(Must(os.ReadFile(node.LogFile))(s.T), []byte("too many open files")) {
		s.Errorf("the node is not well: %s", node.LogTail())
	}
}

func TestClientsLeaveDescriptorsForStorageAndPeers(t *testing.T) {
	s := startWithFewDescriptors(t)
	s.crowdIn(func() error { return s.joinAsClient("tls://" + s.Nodes[0].Addr) })
	s.expectService()
}

func TestCallersWithoutATokenTakeNoClientsPlace(t *testing.T) {
	s := startWithFewDescriptors(t)
	for range 120 {
		socket := s.connect("tcp", strings.TrimPrefix(s.http, "http://"))
		fmt.Fprint(socket, "GET /v1/queues/broadcast/crowd/events HTTP/1.1\r\nHost: x\r\n\r\n")
		if line := Must(bufio.NewReader(socket).ReadString('\n'))(t); !strings.Contains(line, "401") {
			t.Fatalf("the answer is %q", line)
		}
	}
	s.check(errors.Join(s.joinAsClient("tls://"+s.Nodes[0].Addr), s.joinByRedis(), s.joinByHTTP()))
}

func TestSlowlyNoDoorTakesTheReservedDescriptors(t *testing.T) {
	onlyIfSlow(t)
	for name, join := range map[string]func(site) error{"HTTP": site.joinByHTTP, "Redis": site.joinByRedis} {
		t.Run(name, func(t *testing.T) {
			s := startWithFewDescriptors(t)
			s.crowdIn(func() error { return join(s) })
			s.expectService()
		})
	}
	t.Run("Unix", func(t *testing.T) {
		// The path of a test's own directory may be too long for a socket.
		dir := Must(os.MkdirTemp("", "s"))(t)
		t.Cleanup(func() { os.RemoveAll(dir) })
		path := filepath.Join(dir, "node")
		s := startWithFewDescriptors(t, "--socket", path)
		s.crowdIn(func() error { return s.joinAsClient("unix://" + path) })
		s.expectService()
	})
}

func TestSlowlyAClusterGrowsBesideClientsAndConnectionsThatNeverGreet(t *testing.T) {
	onlyIfSlow(t)
	s := startWithFewDescriptors(t)
	first := s.Nodes[0]
	s.crowdIn(s.joinByRedis)
	for range crowdSize / 3 {
		for _, addr := range []string{first.Addr, s.redis, strings.TrimPrefix(s.http, "http://")} {
			s.connect("tcp", addr)
		}
	}
	for range 2 {
		Must(s.AddNode(s.ctx))(t)
	}
	s.check(s.WaitHealthy(s.ctx))
	s.expectService()
}
