// Package web is an HTTP listener with a bound on everything that a stranger can make it hold. It knows no handlers.
package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/net/transport"
)

// Limits bounds a listener. A handler that streams or waits moves its own deadlines with an [http.ResponseController].
type Limits struct {
	// Connections is how many are served at once. A request on a further one is told that they are too many.
	Connections int
	// Newcomers is how many more may be open, most of which have yet to send a request. Further ones wait in the kernel.
	Newcomers   int
	HeaderBytes int
	// Header bounds the handshake and a request's header, Exchange its body and its answer, and Idle the wait for the next.
	Header, Exchange, Idle time.Duration
}

// DefaultLimits is those of nodes and proxies.
var DefaultLimits = Limits{Connections: 4096, Newcomers: 4096, HeaderBytes: 32 << 10, Header: 5 * time.Second, Exchange: 30 * time.Second, Idle: 2 * time.Minute}

// Config is what a listener needs.
type Config struct {
	Handler http.Handler
	// Certificate is nil for plain HTTP.
	Certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)
	Limits      Limits
	// Exempt, if set, picks the requests that are served even past Limits.Connections, as HealthPath is.
	// Their handlers must soon answer, hijack the connection or call Detach. The connection ends with the answer.
	Exempt func(*http.Request) bool
	// Log takes what net/http has to say: failed handshakes, and handlers' panics.
	Log *log.Logger
}

// Server speaks HTTP/1.1 alone, so that the limit on connections is one on requests too.
type Server struct {
	http  http.Server
	slots *slots
	stop  context.CancelFunc
	// running counts the goroutine that accepts, and the connections, which include their handlers.
	running sync.WaitGroup
}

type slotKey struct{}

// Serve takes the listener over. It calls failed if that breaks.
func Serve(listener net.Listener, config Config, failed func(error)) *Server {
	life, stop := context.WithCancel(context.Background())
	s := &Server{slots: newSlots(config.Limits), stop: stop}
	s.http = http.Server{
		Handler: s.guard(config), ErrorLog: config.Log, MaxHeaderBytes: config.Limits.HeaderBytes,
		ReadHeaderTimeout: config.Limits.Header, ReadTimeout: config.Limits.Exchange,
		WriteTimeout: config.Limits.Exchange, IdleTimeout: config.Limits.Idle,
		BaseContext: func(net.Listener) context.Context { return life },
		ConnContext: s.admit,
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				s.slots.remove(conn)
				s.running.Done()
			}
		},
	}
	if config.Certificate != nil {
		listener = tls.NewListener(divertibleListener{listener}, &tls.Config{MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, GetCertificate: config.Certificate})
	}
	s.running.Go(func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			failed(fmt.Errorf("serving HTTP: %w", err))
		}
	})
	return s
}

// divertibleListener lets the WebSocket door write to a connection with TLS without blocking.
type divertibleListener struct{ net.Listener }

func (l divertibleListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return transport.NewDivertible(socket), nil
}

// admit runs in the goroutine that accepts, and holds that up while there are too many newcomers.
func (s *Server) admit(ctx context.Context, conn net.Conn) context.Context {
	s.running.Add(1)
	return context.WithValue(ctx, slotKey{}, s.slots.add(conn))
}

func (s *Server) guard(config Config) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if !slotOf(r).serve() {
			w.Header().Set("Connection", "close")
			// A busy process is alive, and must not be restarted for failing its probe.
			if r.URL.Path != HealthPath && (config.Exempt == nil || !config.Exempt(r)) {
				http.Error(w, fmt.Sprintf("the server has %d HTTP connections, which is the limit", config.Limits.Connections), http.StatusServiceUnavailable)
				return
			}
		}
		config.Handler.ServeHTTP(w, r)
	})
}

func slotOf(r *http.Request) *slot {
	found, _ := r.Context().Value(slotKey{}).(*slot)
	return found
}

// ConnOf is the connection that a request came on, or nil if it did not come to a Server.
func ConnOf(r *http.Request) net.Conn {
	if found := slotOf(r); found != nil {
		return found.conn
	}
	return nil
}

// Detach takes a request's connection out of its Server's limits, because another limit counts it now.
// The connection ends with the answer, whose header must not have been written yet.
func Detach(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Connection", "close")
	slotOf(r).release()
}

// HealthPath is served even past the limit on connections.
const HealthPath = "/healthz"

// Connections is the number that are open, without those that were hijacked.
func (s *Server) Connections() int { return s.slots.count() }

// Drain takes no more requests, and gives those that are running some time to end.
func (s *Server) Drain(patience time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	_ = s.http.Shutdown(ctx)
}

// Close ends every request's context and every connection, and waits for the handlers.
func (s *Server) Close() {
	s.stop()
	_ = s.http.Close()
	s.running.Wait()
}

// OnLoopback reports whether only this machine can reach a listener, so that it needs no TLS.
func OnLoopback(listener net.Listener) bool {
	addr, err := netip.ParseAddrPort(listener.Addr().String())
	return err == nil && addr.Addr().IsLoopback()
}

// EventStreamType is the media type of server-sent events.
const EventStreamType = "text/event-stream"

// IsEventReader reports whether a request asks for server-sent events by name, as every EventSource does.
func IsEventReader(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), EventStreamType)
}

// Bearer returns the token in a request's Authorization header, or "".
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
