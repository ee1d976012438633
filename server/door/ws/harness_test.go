package ws_test

import (
	"fmt"
	"net"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/door/ws"
	"github.com/ramify-mq/ramify/test/support/program"
	"github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

type frame = wsclient.Frame

func TestMain(m *testing.M) {
	testcluster.WaitTogether()
	program.InProcess(m)
}

// site is a node of its own, with a door whose limits a test may change.
type site struct {
	*testcluster.Cluster
	door *ws.Door
	url  string
}

func newSite(t *testing.T, tune ...func(*ws.Config)) *site {
	t.Parallel()
	c := testcluster.Start(t, 1)
	s := &site{Cluster: c}
	s.door, s.url = openDoor(t, c.Nodes[0].Server, tune...)
	return s
}

func openDoor(t *testing.T, at *server.Server, tune ...func(*ws.Config)) (*ws.Door, string) {
	config := ws.Config{Broker: at.Doors(), Memory: at.Budget(), Limits: ws.DefaultLimits, Ready: func() bool { return true },
		Servers: func() []string { return []string{at.Addr()} }, Admit: func(net.Conn) (func(), error) { return func() {}, nil }}
	for _, change := range tune {
		change(&config)
	}
	door := ws.New(config)
	listener := httptest.NewServer(door)
	t.Cleanup(listener.Close)
	t.Cleanup(door.Close)
	return door, listener.URL
}

func (s *site) in(t *testing.T) *site { return &site{s.In(t), s.door, s.url} }

func (s *site) connect() *wsclient.Client { return s.connectAs(s.Token) }

func (s *site) connectAs(token string) *wsclient.Client {
	s.T.Helper()
	return wsclient.Connect(s.T, s.url, wsclient.Msgpack, token)
}

func (s *site) domain(settings client.DomainSettings) {
	s.T.Helper()
	testcluster.Must(s.Admin.ApplyDomain(s.Ctx, settings))(s.T)
}

func (s *site) put(queue string, messages ...client.Message) {
	s.T.Helper()
	p := s.Producer(s.Dial(), queue)
	for _, m := range messages {
		testcluster.Must(p.PutAsync(s.Ctx, m))(s.T)
	}
	s.Check(p.Flush(s.Ctx))
}

// stored lists the bodies in a stream.
func (s *site) stored(queue string) (bodies []string) {
	s.T.Helper()
	for event, err := range s.Listen(s.Dial(), queue, client.ListenOptions{Snapshot: true}).Messages(s.Ctx) {
		s.Check(err)
		bodies = append(bodies, string(event.Body))
	}
	return bodies
}

func bodies(texts ...string) (messages []frame) {
	for _, text := range texts {
		messages = append(messages, frame{"body": text})
	}
	return messages
}

// collect reads frames of one op until they have brought so many messages.
func collect(c *wsclient.Client, op string, count int) (messages []frame) {
	for len(messages) < count {
		messages = append(messages, c.Expect(op).List("messages")...)
	}
	return messages
}

func texts(messages []frame, name string) (all []string) {
	for _, m := range messages {
		all = append(all, m.Text(name))
	}
	return all
}

func same(t testing.TB, what string, got, want any) {
	t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Fatalf("%s: got %.500s, want %.500s", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}

// refused checks an error frame.
func refused(t testing.TB, got frame, code, words string) {
	t.Helper()
	if got.Text("op") != "error" || got.Text("code") != code || !strings.Contains(got.Text("message"), words) {
		t.Fatalf("got %v, want the error %s with %q", got, code, words)
	}
}

// closedWith checks that the connection ends, after an error that has no id.
func closedWith(t testing.TB, c *wsclient.Client, code, words string) {
	t.Helper()
	last := c.Next()
	for last.Text("op") != "error" || last.Int("id") != 0 {
		last = c.Next()
	}
	refused(t, last, code, words)
	if more, err := c.Read(); err == nil {
		t.Fatalf("got %v after the last error", more)
	}
}

// quiet checks that the door has nothing more to say about all that it has been sent.
func quiet(c *wsclient.Client) { c.Call(frame{"op": "ping"}, "pong") }
