package server

import (
	"cmp"
	"crypto/ed25519"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server/console"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	"github.com/ramify-mq/ramify/server/web"
)

// The values of Config.HTTP that are not addresses.
const (
	HTTPOff = "off"
	// HTTPDefault is loopback, at the listening port plus httpPortAbove, if that can be had.
	HTTPDefault = "default"
)

// CAFile has the certificate of the cluster's authority, which is no secret.
const CAFile = "ca.crt"

const (
	httpPortAbove = 1000
	// drainPatience bounds a shutdown's wait for HTTP requests and Redis commands.
	drainPatience = time.Second
)

// httpListener is a server's HTTP listener, with the handlers that have to be closed. It is an openDoor.
// All that it serves is in routes.go.
type httpListener struct {
	server    *Server
	addr      *net.TCPAddr
	httpsOnly bool
	web       *web.Server
	console   *console.Console
	gateway   *httpdoor.Gateway
}

// HTTP is the URL of its HTTP listener, without a path, or "" if it has none.
func (s *Server) HTTP() string { return s.proc.Self.HTTP }

// listenHTTP runs before the process has joined, so that a probe can tell one that waits from one that is dead.
func (s *Server) listenHTTP() (err error) {
	wanted := cmp.Or(s.config.HTTP, s.config.HTTPUnlessSet, HTTPOff)
	if wanted == HTTPOff {
		return nil
	}
	if err := s.loadUserCertificate(); err != nil {
		return err
	}
	scheme, addr := splitHTTP(wanted)
	var listener net.Listener
	if wanted == HTTPDefault {
		if listener, err = listenAbove(s.config.Listen); err != nil {
			s.proc.Logger.Warn("going on without HTTP, so without metrics, probes and the console: choose an address with --http", zap.Error(err))
			return nil
		}
	} else {
		listener, err = net.Listen("tcp", addr)
		if err != nil {
			return fmt.Errorf("--http: %w", err)
		}
	}

	h := &httpListener{server: s, addr: listener.Addr().(*net.TCPAddr)}
	h.httpsOnly = scheme == "https" || scheme == "" && (s.userCertificate != nil || !web.OnLoopback(listener))
	config := s.webConfig(h.routes())
	config.Exempt = func(r *http.Request) bool { return isOnBothPorts(r.URL.Path) || httpdoor.IsEventsPath(r.URL.Path) }
	if h.httpsOnly {
		if config.Certificate, err = s.httpCertificate(); err != nil {
			listener.Close()
			return err
		}
	}
	h.web = web.Serve(s.descriptors.Listen(listener), config, s.proc.Fail)
	s.http = h
	s.openDoors = append(s.openDoors, h)
	return nil
}

// splitHTTP parts a value of Config.HTTP into its scheme, if it names http or https, and the rest.
func splitHTTP(value string) (scheme, addr string) {
	scheme, addr, _ = strings.Cut(value, "://")
	if scheme != "http" && scheme != "https" {
		return "", value
	}
	return scheme, strings.TrimSuffix(addr, "/")
}

func listenAbove(hostport string) (net.Listener, error) {
	_, text, _ := net.SplitHostPort(hostport)
	port, err := strconv.Atoi(text)
	if err != nil {
		return nil, err
	}
	return net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port+httpPortAbove)))
}

// url is empty for a nil listener. It needs the advertised address, whose host stands for a listener on every interface.
func (h *httpListener) url() string {
	if h == nil {
		return ""
	}
	_, given := splitHTTP(h.server.config.HTTP)
	host, _, err := net.SplitHostPort(given)
	if err != nil || h.addr.IP.IsLoopback() && !h.httpsOnly {
		host = h.addr.IP.String()
	} else if h.addr.IP.IsUnspecified() {
		host, _, _ = net.SplitHostPort(h.server.proc.Self.Addr)
	}
	address := url.URL{Scheme: "http", Host: net.JoinHostPort(host, strconv.Itoa(h.addr.Port))}
	if h.httpsOnly {
		address.Scheme = "https"
	}
	return address.String()
}

// httpCertificate prefers the user's to the cluster's. Until the process has joined it has neither, and shows one that nobody trusts.
func (s *Server) httpCertificate() (func(*tls.ClientHelloInfo) (*tls.Certificate, error), error) {
	if s.userCertificate != nil {
		return func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.userCertificate.Current(), nil }, nil
	}
	nobody, err := auth.NewAuthority(time.Now())
	if err != nil {
		return nil, err
	}
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	standIn, err := nobody.Certify(auth.Member{Role: auth.RoleProxy, Name: "starting"}, public, time.Now())
	return func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if conf := s.proc.Gate.TLS(); conf != nil {
			return conf.GetCertificate(hello)
		}
		return &tls.Certificate{Certificate: [][]byte{standIn}, PrivateKey: key}, nil
	}, err
}

// whenServing keeps requests from a handler until the process has joined its cluster.
func (h *httpListener) whenServing(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if refusal := h.server.proc.Gate.Refusal(); refusal != nil {
			w.Header().Set("Retry-After", "1")
			http.Error(w, refusal.Text, http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	})
}

const (
	// A renewal writes two files, so trouble counts only when two looks in a row have found it.
	certificateLookEvery = time.Second
	// remindEvery spaces the log's warnings of the same trouble.
	remindEvery = time.Hour
)

// loadUserCertificate reads the files of --tls-cert, once for all doors.
func (s *Server) loadUserCertificate() (err error) {
	if s.config.TLSCert == "" || s.userCertificate != nil {
		return nil
	}
	s.userCertificate, err = web.LoadCertificate(s.config.TLSCert, s.config.TLSKey)
	if err != nil {
		return invalid("--tls-cert and --tls-key: %v", err)
	}
	return nil
}

// watchUserCertificate looks at the files of --tls-cert whether or not anybody connects. The function that it returns
// gives the trouble that was last found, since a disk that hangs must not hold up an answer.
func (s *Server) watchUserCertificate() (lastTrouble func() string) {
	if s.userCertificate == nil {
		return func() string { return "" }
	}
	var confirmed atomic.Pointer[string]
	confirmed.Store(new(""))
	var previous string
	var loggedAt time.Time
	s.proc.Every(certificateLookEvery, func() {
		trouble := s.userCertificate.Trouble(s.proc.Now())
		if trouble != previous {
			previous = trouble
			return
		}
		switch logged := *confirmed.Swap(&trouble); {
		case trouble != "" && (trouble != logged || time.Since(loggedAt) > remindEvery):
			s.proc.Logger.Warn("--tls-cert needs attention", zap.String("trouble", "it "+trouble))
			loggedAt = time.Now()
		case trouble == "" && logged != "":
			s.proc.Logger.Info("--tls-cert is good again")
		}
	})
	return func() string { return *confirmed.Load() }
}
