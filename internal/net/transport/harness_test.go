package transport

import (
	"crypto/ed25519"
	"crypto/tls"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ramify-mq/ramify/internal/net/auth"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience only turns a hang into a failure.
const patience = 30 * time.Second

// roomy is a limit on pending connections that no test reaches.
var roomy = Limits{Pending: 4096}

var (
	kinds = []string{KindQUIC, KindTLS, KindUnix, KindMemory}

	node  = auth.Member{Role: auth.RoleNode, Name: "n1", Node: 1}
	proxy = auth.Member{Role: auth.RoleProxy, Name: "p1"}

	ours     = must(auth.NewAuthority(time.Now()))
	theirs   = must(auth.NewAuthority(time.Now()))
	resetKey = [32]byte{1}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func identity(a *auth.Authority, m auth.Member) *auth.Identity {
	public, key, err := ed25519.GenerateKey(nil)
	return must(auth.NewIdentity(a.Trust(), must(key, err), must(a.Certify(m, public, time.Now()))))
}

func serverTLS() *tls.Config { return auth.ServerTLS(identity(ours, node)) }

func clientTLS(id *auth.Identity) *tls.Config { return auth.ClientTLS(ours.Trust().Fingerprint(), id) }

func foreignClientTLS() *tls.Config { return auth.ClientTLS(theirs.Trust().Fingerprint(), nil) }

func listen(t testing.TB, hostport string) Listener {
	t.Helper()
	l, err := Listen(hostport, serverTLS(), resetKey, roomy)
	check(t, err)
	t.Cleanup(func() { l.Close() })
	return l
}

// socketPath avoids t.TempDir, whose names can be too long for a socket.
func socketPath(t testing.TB) string {
	dir := must(os.MkdirTemp("", "ramify"))
	t.Cleanup(func() { os.RemoveAll(dir) })
	return filepath.Join(dir, "s")
}

func connect(t testing.TB, l Listener, addr string, id *auth.Identity) (client, server Conn) {
	t.Helper()
	client, err := Dial(t.Context(), addr, clientTLS(id))
	check(t, err)
	t.Cleanup(func() { client.Close() })
	check(t, await(t, start(func() (err error) { server, err = l.Accept(); return err })))
	t.Cleanup(func() { server.Close() })
	return client, server
}

func pair(t testing.TB, kind string) (client, server Conn) {
	t.Helper()
	switch kind {
	case KindMemory:
		client, server = Pipe()
		t.Cleanup(func() { client.Close(); server.Close() })
		return client, server
	case KindUnix:
		l := must(ListenUnix(socketPath(t), roomy))
		t.Cleanup(func() { l.Close() })
		return connect(t, l, l.Addr(), nil)
	}
	l := listen(t, "127.0.0.1:0")
	return connect(t, l, kind+"://"+l.Addr(), identity(ours, proxy))
}

func overEach(t *testing.T, kinds []string, test func(t *testing.T, client, server Conn)) {
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			client, server := pair(t, kind)
			if client.Kind() != kind || server.Kind() != kind {
				t.Fatalf("connected by %s and %s", client.Kind(), server.Kind())
			}
			test(t, client, server)
		})
	}
}

func start(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- work() }()
	return done
}

func receive(c Conn, handle func(Lane, []byte) error) <-chan error {
	return start(func() error { return c.Receive(handle) })
}

func discard(Lane, []byte) error { return nil }

func await[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("waited in vain")
		panic("unreachable")
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}
