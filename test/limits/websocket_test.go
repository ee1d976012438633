//go:build unix

package limits

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

func (s site) webSocket() *wsclient.Client {
	return wsclient.Connect(s.T, s.http, wsclient.Msgpack, s.token)
}

func (s site) listenByWebSocket(queue, topic string) *wsclient.Client {
	c := s.webSocket()
	c.Call(wsclient.Frame{"op": "listen", "id": 1, "queue": queue, "topic": topic}, "live")
	return c
}

func (s site) awaitWebSockets(most int) {
	for s.metric("ramify_websocket_connections") > float64(most) {
		s.check(s.ctx.Err())
		time.Sleep(100 * time.Millisecond)
	}
}

func TestSlowlyWebSocketsStopReading(t *testing.T) {
	onlyIfSlow(t)
	for _, queue := range []string{"broadcast/news", "stream/news"} {
		t.Run(queue, func(t *testing.T) {
			t.Parallel()
			atNodeAndProxy(t, 128, func(s site, _ *launch.Process) {
				const listeners, size = 200, 200 * kib
				for i := range listeners {
					s.listenByWebSocket(queue, fmt.Sprint("t", i))
				}
				healthy := s.listenByWebSocket(queue, "healthy")
				s.broadcastBeside(queue, listeners, 8, size, func() { healthy.Expect("messages") })
				s.awaitWebSockets(1)
				healthy.Call(wsclient.Frame{"op": "ping"}, "pong")
			})
		})
	}
}

func TestSlowlyWebSocketWorkersStopReading(t *testing.T) {
	onlyIfSlow(t)
	t.Parallel()
	atNodeAndProxy(t, 128, func(s site, _ *launch.Process) {
		const workers, messages = 60, 1200
		queue := s.newQueue(client.DomainSettings{Mode: client.Priority, MaxAttempts: new(1000), RetryDelay: new(time.Millisecond)})
		for range workers {
			s.webSocket().Call(wsclient.Frame{"op": "consume", "id": 1, "queue": queue}, "ok")
		}
		producer := Must(s.client.Producer(s.ctx, queue, client.ProducerOptions{}))(s.T)
		for range messages {
			Must(producer.PutAsync(s.ctx, withBody(250*kib)))(s.T)
		}
		s.check(producer.Flush(s.ctx))
		healthy, done := s.webSocket(), map[int64]bool{}
		healthy.Call(wsclient.Frame{"op": "consume", "id": 1, "queue": queue}, "ok")
		for len(done) < messages {
			for _, m := range healthy.Expect("deliveries").List("messages") {
				done[m.Int("offset")] = true
				healthy.Send(wsclient.Frame{"op": "settle", "consumer": 1, "ack": []int64{m.Int("tag")}})
			}
		}
	})
}

func TestSlowlyWebSocketsNeverFinishTheirFrames(t *testing.T) {
	onlyIfSlow(t)
	t.Parallel()
	atNodeAndProxy(t, 128, func(s site, _ *launch.Process) {
		const uploads = 400
		var writing sync.WaitGroup
		part := make([]byte, 2*mib)
		for range uploads {
			socket := s.webSocket().Conn
			writing.Go(func() {
				_ = ws.WriteHeader(socket, ws.Header{Fin: true, OpCode: ws.OpBinary, Length: 20 * mib, Masked: true})
				_, _ = socket.Write(part)
			})
		}
		healthy := s.webSocket()
		var longest time.Duration
		for s.metric("ramify_websocket_connections") > 1 {
			began := time.Now()
			healthy.Call(wsclient.Frame{"op": "put", "id": 1, "queue": "stream/s", "messages": []wsclient.Frame{{"body": text(100 * kib)}}}, "receipts")
			longest = max(longest, time.Since(began))
			time.Sleep(100 * time.Millisecond)
		}
		s.Logf("another client's put took %v at most", longest)
		writing.Wait()
	})
}
