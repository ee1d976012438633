package grants

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

func TestTheClientsOfAProxysDoorsLoseNothingWhenItChangesItsToken(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	tokens := vaultOf(c.Invite("proxy"))
	settings := server.Settings{Listen: "127.0.0.1:0", HTTP: "http://127.0.0.1:0", Redis: "127.0.0.1:0", RedisQueue: broadcast}
	config := server.Config{Settings: settings, Join: *tokens.token.Load()}
	proxy := Must(server.StartProxy(c.Ctx, server.ProxyConfig{Config: config, TokenSource: tokens.source}))(t)
	t.Cleanup(proxy.Close)
	s, token := site{c, proxy}, c.Invite("client")

	settles := []func(){s.holdOverHTTP(token, "priority/polled"), s.holdOverWebSocket(token, "priority/pushed")}
	checks := []func(body string){
		s.followOverHTTP(token, broadcast), s.followOverHTTP(token, stream),
		s.followOverWebSocket(token, broadcast), s.followOverWebSocket(token, stream), s.followOverRedis(token),
	}
	publisher, socket := s.dialRedis(token, proxy.Redis()), wsclient.Connect(t, proxy.HTTP(), wsclient.JSON, token)
	round := 0
	// exchange puts through each door, and has every subscriber hear that.
	exchange := func() {
		round++
		body := strconv.Itoa(round)
		Must(publisher.do("PUBLISH", "news", body))(t)
		socket.Call(wsclient.Frame{"op": "put", "id": round, "queue": stream, "messages": []wsclient.Frame{{"body": body}}}, "receipts")
		// A new queue needs a call to the node, and a new channel.
		c.Check(s.overHTTP(token).put("priority/new-"+body, "", body))
		for _, check := range checks {
			check(body)
		}
	}
	exchange()
	tokens.rotate(c, c.Invite("proxy"))
	exchange()

	// This time the new token comes late, so the doors are used while the proxy has only a revoked one.
	late := c.Invite("proxy")
	c.Check(c.Admin.RevokeToken(c.Ctx, *tokens.token.Load()))
	time.AfterFunc(200*time.Millisecond, func() { tokens.token.Store(&late) })
	exchange()

	// Nothing shows that a link has outlasted its old token, but that the time has passed.
	time.Sleep(wire.RenewalGrace + 300*time.Millisecond)
	exchange()
	for _, settle := range settles {
		settle()
	}
}

// putWithRival stores a message for take, and then starts a consumer that would get it if its holder lost it.
func (s site) putWithRival(queue string, take func()) (checkRival func()) {
	s.Put(s.Producer(s.Dial(), queue), 0, 1)
	take()
	rival := s.Consumer(s.Dial(), queue, client.ConsumerOptions{})
	return func() {
		if rival.Prefetched() != 0 {
			s.T.Errorf("the held message of %s went to another consumer", queue)
		}
	}
}

func (s site) holdOverHTTP(token, queue string) (settle func()) {
	var got struct{ Messages []struct{ Lease string } }
	checkRival := s.putWithRival(queue, func() {
		answer := Must(s.call(token, http.MethodPost, queue+"/get", `{"lease":"5m"}`))(s.T)
		s.Check(json.NewDecoder(answer).Decode(&got))
	})
	return func() {
		// A lease that is no longer held gives 409.
		Must(s.call(token, http.MethodPost, queue+"/settle", fmt.Sprintf(`{"ack":[%q]}`, got.Messages[0].Lease)))(s.T)
		checkRival()
	}
}

func (s site) holdOverWebSocket(token, queue string) (settle func()) {
	socket := wsclient.Connect(s.T, s.proxy.HTTP(), wsclient.JSON, token)
	var tag int64
	checkRival := s.putWithRival(queue, func() {
		socket.Call(wsclient.Frame{"op": "consume", "id": 1, "queue": queue}, "ok")
		tag = socket.Expect("deliveries").List("messages")[0].Int("tag")
	})
	return func() {
		// After a lost link, "live" or "lost" would come before the answer.
		answer := socket.Call(wsclient.Frame{"op": "settle", "id": 2, "consumer": 1, "ack": []int64{tag}}, "ok")
		if len(answer.List("not_held")) > 0 {
			s.T.Errorf("the WebSocket's ack gave %v", answer)
		}
		checkRival()
	}
}

// followOverHTTP returns a check that the next event is a message with some body. So do the two that follow.
func (s site) followOverHTTP(token, queue string) func(body string) {
	events := Must(s.call(token, http.MethodGet, queue+"/events", ""))(s.T)
	s.nextEvent(events)
	return func(body string) {
		e := s.nextEvent(events)
		for e.Live != nil && *e.Live {
			e = s.nextEvent(events)
		}
		if e.Body != body {
			s.T.Fatalf("the events of %s have %+v in the place of message %s", queue, e, body)
		}
	}
}

func (s site) followOverWebSocket(token, queue string) func(body string) {
	socket := wsclient.Connect(s.T, s.proxy.HTTP(), wsclient.JSON, token)
	socket.Call(wsclient.Frame{"op": "listen", "id": 1, "queue": queue}, "live")
	return func(body string) {
		frame := socket.Next()
		for frame.Text("op") == "pong" || frame.Text("op") == "live" && frame["live"] == true {
			frame = socket.Next()
		}
		if messages := frame.List("messages"); len(messages) != 1 || messages[0].Text("body") != body {
			s.T.Fatalf("the WebSocket on %s has %v in the place of message %s", queue, frame, body)
		}
	}
}

func (s site) followOverRedis(token string) func(body string) {
	conn := s.dialRedis(token, s.proxy.Redis())
	Must(conn.do("SUBSCRIBE", "news"))(s.T)
	return func(body string) {
		if push := Must(conn.reply())(s.T); !slices.Equal(push, []string{"message", "news", body}) {
			s.T.Fatalf("the Redis subscriber has %q in the place of message %s", push, body)
		}
	}
}
