package ops

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"sync"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

// trustOf fetches the CA as a library does, and returns a configuration that has it as the only root.
func trustOf(t *testing.T, addr, token string) *tls.Config {
	t.Helper()
	_, pem := get("https://"+addr+"/v1/ca", "")
	if Must(auth.UnmarshalTrust([]byte(pem)))(t).Fingerprint() != Must(auth.ParseToken(token))(t).Fingerprint {
		t.Fatalf("%s gave another CA than the token's", addr)
	}
	conf := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: auth.MemberHost,
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return nil, errors.New("the server asked for a certificate")
		}}
	conf.RootCAs.AppendCertsFromPEM([]byte(pem))
	return conf
}

func TestTheMainPortServesTheCAWithoutAnHTTPListener(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	for _, s := range []*server.Server{c.Nodes[0].Server, c.AddProxy("edge").Server} {
		conf := trustOf(t, s.Addr(), c.Token)
		for _, conf.NextProtos = range [][]string{nil, {"http/1.1"}, {"h2", "http/1.1"}} {
			conn := Must(tls.Dial("tcp", s.Addr(), conf))(t)
			state := conn.ConnectionState()
			conn.Close()
			leaf, ca := state.VerifiedChains[0][0], state.VerifiedChains[0][1]
			// Python's strict checks need the key identifiers.
			if state.NegotiatedProtocol == "h2" || len(leaf.AuthorityKeyId) == 0 || len(ca.SubjectKeyId) == 0 {
				t.Errorf("%s chose %q, with the key identifiers %x and %x", s.Name(), state.NegotiatedProtocol, leaf.AuthorityKeyId, ca.SubjectKeyId)
			}
		}
		for _, path := range []string{"/", "/healthz", "/metrics", "/console/", "/v1/queues/stream/news/events"} {
			expect(t, "https://"+s.Addr()+path, c.Token, http.StatusNotFound, "--http")
		}
		expect(t, "http://"+s.Addr()+"/v1/ca", "", http.StatusBadRequest, "needs TLS")
	}
}

func TestOnlyPagesFromTheNamedOriginsGetTheCA(t *testing.T) {
	t.Parallel()
	const shop = "https://shop.example"
	node := Start(t, 1, withHTTP, func(config *server.NodeConfig) { config.HTTPOrigins = []string{shop} }).Nodes[0]
	for _, url := range []string{node.HTTP(), "https://" + node.Addr()} {
		for origin, want := range map[string]int{"": http.StatusOK, shop: http.StatusOK, "https://other.example": http.StatusForbidden} {
			request := Must(http.NewRequest(http.MethodGet, url+"/v1/ca", nil))(t)
			request.Header.Set("Origin", origin)
			response := Must(prober.Do(request))(t)
			response.Body.Close()
			allowed := response.Header.Get("Access-Control-Allow-Origin")
			if response.StatusCode != want || (allowed == shop) != (origin == shop) {
				t.Errorf("%s answered %d to %q, and allowed %q", url, response.StatusCode, origin, allowed)
			}
		}
	}
}

// openEvents asks for an event stream, which the test's end closes.
func openEvents(t *testing.T, url, token string) *http.Response {
	t.Helper()
	request := Must(http.NewRequest(http.MethodGet, url+"/v1/queues/state/s/events", nil))(t)
	request.Header.Set("Authorization", "Bearer "+token)
	response := Must(prober.Do(request))(t)
	t.Cleanup(func() { response.Body.Close() })
	return response
}

func TestAWebSocketOnTheMainPortIsNamedAndEndsInGoodOrder(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	for want, s := range map[string]*server.Server{"websocket": c.AddProxy("bare").Server, "http+redis+websocket": addProxy(c, "edge").Server} {
		socket := wsclient.Dial(t, "https://"+s.Addr(), wsclient.Msgpack, trustOf(t, s.Addr(), c.Token))
		socket.Call(wsclient.Frame{"op": "hello", "token": c.Token}, "welcome")
		socket.Call(wsclient.Frame{"op": "listen", "id": 1, "queue": "broadcast/redis"}, "live")
		c.Await("it is listed as "+want, func() bool {
			listed, _ := c.Admin.Consumers(c.Ctx, "broadcast/redis")
			return len(listed) == 1 && listed[0].Client == want
		})
		var stopping sync.WaitGroup
		stopping.Go(s.Shutdown)
		if code := socket.Expect("error").Text("code"); code != "unavailable" {
			t.Errorf("%s ended it with %s", s.Name(), code)
		}
		socket.Conn.Close()
		stopping.Wait()
	}
}

func TestLinksWebSocketsAndEventStreamsShareOneLimit(t *testing.T) {
	t.Parallel()
	c := Start(t, 1)
	proxy, token := addProxy(c, "edge"), c.Invite("client")
	proxy.Close()
	proxy.Config.MaxConnections = 3
	proxy.Start()
	secure := trustOf(t, proxy.Addr(), token)
	hello := func() wsclient.Frame {
		socket := wsclient.Dial(t, "https://"+proxy.Addr(), wsclient.JSON, secure)
		socket.Send(wsclient.Frame{"op": "hello", "token": token})
		return socket.Next()
	}
	config := client.Config{Token: token, Addrs: []string{proxy.Addr()}}
	defer Must(client.Dial(c.Ctx, config))(t).Close()
	stream := openEvents(t, proxy.HTTP(), token)
	if first := hello(); first.Text("op") != "welcome" || stream.StatusCode != http.StatusOK {
		t.Fatalf("within the limit a WebSocket got %v, and a stream %s", first, stream.Status)
	}

	_, err := client.Dial(c.Ctx, config)
	frame, status := hello(), openEvents(t, proxy.HTTP(), token).StatusCode
	if !errors.Is(err, client.ErrLimit) || frame.Text("code") != "limit" || status != http.StatusTooManyRequests {
		t.Errorf("past the limit a link got %v, a WebSocket %v and a stream %d", err, frame, status)
	}
	stream.Body.Close()
	c.Await("the stream's place is free", func() bool { return hello().Text("op") == "welcome" })
}
