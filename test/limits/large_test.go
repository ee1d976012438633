//go:build unix

package limits

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// runRows runs one at a time.
func runRows(s site, rows []row) {
	for _, r := range rows {
		s.Run(r.name, func(t *testing.T) { r.run(s.in(t)) })
	}
}

func TestTheLargestMessages(t *testing.T) {
	onlyIfLarge(t)
	runRows(start(t, 256), slices.Concat(
		putRows(limit{"body", 16 * mib, 150 * mib, "MiB"}, client.DomainSettings{}, putters, withBody),
		putRows(limit{"body, compressed", 16 * mib, 150 * mib, "16 MiB"}, client.DomainSettings{}, compressors, withBody),
		[]row{{limit{"body/Redis", 16 * mib, 150 * mib, "MiB"}, func(s site, n int) error { return s.signInToRedis().call("PUBLISH", "large", text(n)) }}}))
}

func TestTheLargestMessagesThatADomainCanAllow(t *testing.T) {
	onlyIfLarge(t)
	settings := client.DomainSettings{MaxMessageSize: new(64 * mib)}
	runRows(start(t, 512), slices.Concat(
		putRows(limit{"body", 64 * mib, 150 * mib, "MiB"}, settings, putters, withBody),
		putRows(limit{"body, compressed", 64 * mib, 150 * mib, "64 MiB"}, settings, compressors, withBody)))
}

// together calls work for each number from first up to end, on so many goroutines, and returns the first error.
func together(goroutines, first, end int, work func(i int) error) error {
	var next atomic.Int64
	var working sync.WaitGroup
	errs := make([]error, goroutines)
	for g := range errs {
		working.Go(func() {
			for i := first + int(next.Add(1)) - 1; i < end; i = first + int(next.Add(1)) - 1 {
				errs[g] = cmp.Or(errs[g], work(i))
			}
		})
	}
	working.Wait()
	return cmp.Or(errs...)
}

// counted is a limit on a number of things, of which a new site has some already. add makes one more.
func counted(l limit, has int, add func(s site, i int) error) row {
	return row{l, func(s site, n int) error {
		first := has
		has = n
		return together(256, first, n, func(i int) error { return s.refusal(add(s, i)) })
	}}
}

func TestTheLargestCounts(t *testing.T) {
	onlyIfLarge(t)
	for _, r := range []row{
		counted(limit{"queues of a connection", 65_536, 66_000, "65536"}, 0, func(s site, i int) error {
			_, err := s.client.Producer(s.ctx, fmt.Sprint("q", i), client.ProducerOptions{})
			return err
		}),
		counted(limit{"consumers of a queue on a connection", 131_072, 132_000, "131072"}, 0, func(s site, i int) error {
			_, err := s.client.Listen(s.ctx, "broadcast/q", client.ListenOptions{Topic: fmt.Sprint("t", i)})
			return err
		}),
		counted(limit{"apps", 10_000, 11_000, "10000"}, 0, func(s site, i int) error {
			_, err := s.Admin().AddApp(s.ctx, "fanout/q", fmt.Sprint("a", i), client.AppOptions{})
			return err
		}),
		counted(limit{"domains", 10_000, 11_000, "10000"}, 5, func(s site, _ int) error { return s.apply(client.DomainSettings{}) }),
		counted(limit{"tokens", 10_000, 11_000, "10000"}, 1, func(s site, _ int) error { return s.invite(client.Invitation{}) }),
		{limit{"subscriptions of a Redis connection", 65_536, 500_000, "65536"}, func(s site, n int) error {
			return s.signInToRedis().call(append([]string{"SUBSCRIBE"}, names(n)...)...)
		}},
	} {
		t.Run(r.name, func(t *testing.T) {
			s := start(t, 512)
			s.client = s.dial()
			r.run(s)
		})
	}
}

func TestTheLimitsThatHaveFlags(t *testing.T) {
	onlyIfLarge(t)
	const admins = 2
	s := start(t, 128, "--max-connections", "50", "--max-consumers", "100")
	token := Must(s.Admin().Invite(s.ctx, client.Invitation{Role: "client"}))(t)
	runRows(s, []row{
		counted(limit{"--max-consumers", 100, 2000, "--max-consumers"}, 0, func(s site, _ int) error {
			_, err := s.client.Consumer(s.ctx, "q", client.ConsumerOptions{})
			return err
		}),
		counted(limit{"--max-connections", 50, 300, "--max-connections"}, admins, func(s site, _ int) error {
			c, err := client.Dial(s.ctx, client.Config{Token: token})
			if err == nil {
				s.Cleanup(func() { c.Close() })
			}
			return err
		}),
	})
}

func TestTheListenerTakesSoManyConnections(t *testing.T) {
	onlyIfLarge(t)
	s := start(t, 256)
	// Each keeps its connection, as it waits for the next request.
	open := 0
	row{limit{"HTTP connections", 4096, 4200, "4096"}, func(s site, n int) (err error) {
		for ; open < n; open++ {
			socket := Must(net.Dial("tcp", strings.TrimPrefix(s.http, "http://")))(t)
			t.Cleanup(func() { socket.Close() })
			Must(io.WriteString(socket, "GET /readyz HTTP/1.1\r\nHost: test\r\n\r\n"))(t)
			answer := Must(http.ReadResponse(bufio.NewReader(socket), nil))(t)
			if text := Must(io.ReadAll(answer.Body))(t); answer.StatusCode != http.StatusOK {
				err = errors.New(string(text))
			}
		}
		return err
	}}.run(s)
}

func TestTheLongestChain(t *testing.T) {
	onlyIfLarge(t)
	row{limit{"hops", 8, 10, "8"}, func(s site, n int) error {
		for len(s.Proxies) < n {
			last := s.Processes()[len(s.Proxies)]
			if _, err := s.AddProxy(s.ctx, launch.ProxyConfig{Upstreams: []string{last.Addr}}); err != nil {
				return err
			}
		}
		s.client = s.dial(s.Proxies[n-1].Addr)
		return s.putByGo("far", withBody(1))
	}}.run(start(t, 128))
}
