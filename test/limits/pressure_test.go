//go:build unix

package limits

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// Each of these keeps within every limit, and would need gigabytes of a server that held all that it is asked for.
// start checks the peak.

func TestACrowdOfStreamsSharesALargeMessage(t *testing.T) {
	onlyIfLarge(t)
	s := start(t, 256)
	streams := make([]io.ReadCloser, 50)
	for i := range streams {
		streams[i] = Must(s.open(http.MethodGet, "broadcast/crowd/events", nil))(t)
		defer streams[i].Close()
	}
	const size = 12 * mib
	s.check(s.putByGo("broadcast/crowd", withBody(size)))
	s.check(together(len(streams), 0, len(streams), func(i int) error {
		_, err := io.CopyN(io.Discard, streams[i], size)
		return err
	}))
}

func TestACrowdOfPollsMeetsMessagesThatExpand(t *testing.T) {
	onlyIfLarge(t)
	s := start(t, 256)
	const polls = 60
	producer := Must(s.client.Producer(s.ctx, "expanding", client.ProducerOptions{Compress: true}))(t)
	message := withBody(16 * mib)
	for range polls {
		Must(producer.PutAsync(s.ctx, message))(t)
	}
	s.check(producer.Flush(s.ctx))
	var served atomic.Int64
	s.check(together(polls, 0, polls, func(i int) error {
		answer, err := s.open(http.MethodPost, "priority/expanding/get", fmt.Appendf(nil, `{"consumer":"c%d","wait":"2s"}`, i))
		if err != nil {
			return unlessAtLimit(err)
		}
		defer answer.Close()
		size, err := io.Copy(io.Discard, answer)
		served.Add(size / (16 * mib))
		return err
	}))
	if served.Load() == 0 {
		t.Error("no poll got a message")
	}
}

func unlessAtLimit(err error) error {
	if strings.Contains(err.Error(), `"code":"limit"`) {
		return nil
	}
	return err
}

func TestACrowdPutsLargeMessages(t *testing.T) {
	onlyIfLarge(t)
	message := withBody(16 * mib)
	body := fmt.Appendf(nil, `{"messages":[%s]}`, jsonOf(message))
	for way, put := range map[string]func(site) error{
		"Go": func(s site) error {
			s.client = s.dial("tls://" + s.Nodes[0].Addr)
			return s.putByGo("large", message)
		},
		"HTTP": func(s site) error { return s.request(http.MethodPost, "priority/large/put", body) },
	} {
		t.Run(way, func(t *testing.T) {
			s := start(t, 256)
			var stored atomic.Int64
			s.check(together(32, 0, 32, func(int) error {
				if err := put(s); err != nil {
					return unlessAtLimit(err)
				}
				stored.Add(1)
				return nil
			}))
			if lag := Must(s.Admin().Queue(s.ctx, "large"))(t).Apps[0].Lag; int64(lag) != stored.Load() || lag == 0 {
				t.Errorf("%d puts succeeded, and the queue has %d messages", stored.Load(), lag)
			}
		})
	}
}

func TestACrowdOfRedisSubscribersDoesNotRead(t *testing.T) {
	onlyIfLarge(t)
	s := start(t, 256)
	for i := range 100 {
		// Each pattern has its own copy of a message.
		s.check(s.signInToRedis().call("PSUBSCRIBE", "news"+strings.Repeat("*", i+1)))
	}
	reader, publisher, body := s.signInToRedis(), s.signInToRedis(), text(256*kib)
	s.check(reader.call("SUBSCRIBE", "news"))
	for range 120 {
		s.check(publisher.call("PUBLISH", "news", body))
		skipPast(s, reader.in, body)
	}
}

func skipPast(s site, in *bufio.Reader, line string) {
	for !bytes.HasPrefix(Must(in.ReadBytes('\n'))(s.T), []byte(line)) {
	}
}
