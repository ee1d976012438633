package web

import (
	"bufio"
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// serve answers /wait and /detach only when the request's context has ended.
func serve(t *testing.T, config Config) (*Server, func() net.Conn) {
	t.Parallel()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/detach" {
			Detach(w, r)
		}
		if r.URL.Path == "/wait" || r.URL.Path == "/detach" {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	})
	config.Limits.Newcomers = cmp.Or(config.Limits.Newcomers, DefaultLimits.Newcomers)
	s := Serve(listener, config, func(err error) { t.Error(err) })
	t.Cleanup(s.Close)
	return s, func() net.Conn {
		conn := must(net.Dial("tcp", listener.Addr().String()))
		t.Cleanup(func() { conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(time.Minute))
		return conn
	}
}

// ask returns the status, or 0 if the connection ends without one.
func ask(conn net.Conn, path, header string) int {
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: x\r\n%s\r\n", path, header)
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return 0
	}
	return response.StatusCode
}

func TestConnectionsPastTheLimitAreRefusedUnlessExempt(t *testing.T) {
	s, dial := serve(t, Config{Limits: Limits{Connections: 2, Newcomers: 1}, Exempt: func(r *http.Request) bool { return r.URL.Path == "/detach" }})
	expect := func(conn net.Conn, path string, want int) {
		t.Helper()
		if got := ask(conn, path, ""); got != want {
			t.Fatalf("%s gave %d, want %d", path, got, want)
		}
	}
	settle := func(open int) {
		for s.Connections() != open {
			time.Sleep(time.Millisecond)
		}
	}
	first := dial()
	expect(first, "/", http.StatusOK)
	expect(dial(), "/wait", http.StatusOK)
	expect(dial(), "/", http.StatusServiceUnavailable)
	settle(2)
	expect(dial(), HealthPath, http.StatusOK)
	settle(2)
	for range 3 {
		expect(dial(), "/detach", http.StatusOK)
	}
	first.Close()
	settle(4)
	expect(dial(), "/detach", http.StatusOK)
	expect(dial(), "/", http.StatusOK)
}

func TestANewcomerPastTheLimitWaitsAndThenTakesASilentOnesPlace(t *testing.T) {
	_, dial := serve(t, Config{Limits: Limits{Connections: 2, Newcomers: 1}})
	silent := dial()
	if got := ask(dial(), "/", ""); got != http.StatusOK {
		t.Fatalf("the second got %d", got)
	}
	if _, err := io.ReadAll(silent); err != nil {
		t.Errorf("the silent one was not closed: %v", err)
	}
}

func TestAHeaderThatIsTooLargeOrNeverEndsIsRefused(t *testing.T) {
	_, dial := serve(t, Config{Limits: Limits{Connections: 10, HeaderBytes: 1 << 10, Header: time.Second}})
	if got := ask(dial(), "/", "X: "+strings.Repeat("x", 8<<10)+"\r\n"); got != http.StatusRequestHeaderFieldsTooLarge {
		t.Errorf("a large header gave %d", got)
	}
	conn := dial()
	fmt.Fprint(conn, "GET / HTTP/1.1\r\n")
	if _, err := io.ReadAll(conn); err != nil {
		t.Errorf("an unfinished header was not closed: %v", err)
	}
}

func writePair(certFile, keyFile, host string) {
	public, key, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{host}}
	for path, block := range map[string]*pem.Block{
		certFile: {Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, template, template, public, key))},
		keyFile:  {Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))},
	} {
		must(0, os.WriteFile(path, pem.EncodeToMemory(block), 0o600))
	}
}

func TestARenewedCertificateIsServedAndAHalfRenewedOneIsNot(t *testing.T) {
	dir := t.TempDir()
	certFile, keyFile := filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	writePair(certFile, keyFile, "old")
	files := must(LoadCertificate(certFile, keyFile))
	_, dial := serve(t, Config{Limits: DefaultLimits, Certificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return files.Current(), nil }})
	expect := func(host string) {
		t.Helper()
		files.mu.Lock()
		files.read = time.Time{}
		files.mu.Unlock()
		conn := tls.Client(dial(), &tls.Config{InsecureSkipVerify: true})
		if ask(conn, "/", "") != http.StatusOK || conn.ConnectionState().PeerCertificates[0].DNSNames[0] != host {
			t.Fatalf("it does not serve the certificate of %s", host)
		}
	}
	writePair(certFile, keyFile+".next", "new")
	expect("old")
	must(0, os.Rename(keyFile+".next", keyFile))
	expect("new")
}
