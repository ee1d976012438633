package server

import (
	"crypto/tls"
	"net/http"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/net/transport"
	httpdoor "github.com/ramify-mq/ramify/server/door/http"
	"github.com/ramify-mq/ramify/server/door/ws"
	"github.com/ramify-mq/ramify/server/web"
)

// serveMainPort serves HTTP to the main port's TLS connections that are not links, so that a token's addresses are all
// that a library needs. It returns the listener to give those connections to.
func (s *Server) serveMainPort() *transport.WebListener {
	listener := transport.NewWebListener(func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		conf, err := s.awaitIdentity(hello)
		if err != nil {
			return nil, err
		}
		return conf.GetCertificate(hello)
	})
	mux := http.NewServeMux()
	s.mountOnBothPorts(mux)
	config := s.webConfig(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isOnBothPorts(r.URL.Path) {
			http.Error(w, "the main port serves only /v1/ws and /v1/ca: the other routes are at the address of --http", http.StatusNotFound)
			return
		}
		mux.ServeHTTP(w, r)
	}))
	// No connection is kept for a second request, so each is a newcomer until it ends or becomes a WebSocket.
	config.Limits.Connections = 0
	config.Exempt = func(*http.Request) bool { return true }
	s.webSockets.mainPort = web.Serve(listener, config, s.proc.Fail)
	return listener
}

// webConfig is what the main port and the HTTP listener have in common.
func (s *Server) webConfig(handler http.Handler) web.Config {
	config := web.Config{Handler: handler, Limits: web.DefaultLimits}
	config.Limits.Newcomers = s.config.OrDefaults().MaxHandshakes
	config.Log, _ = zap.NewStdLogAt(s.proc.Logger.Named("http"), zap.DebugLevel)
	return config
}

// mountOnBothPorts adds the routes that the main port and the HTTP listener both serve.
func (s *Server) mountOnBothPorts(mux *http.ServeMux) {
	mux.Handle(ws.Path, s.webSockets)
	mux.Handle(httpdoor.CAPath, httpdoor.CA(s.config.origins(), func() ([]byte, error) {
		if refusal := s.proc.Gate.Refusal(); refusal != nil {
			return nil, refusal
		}
		return s.proc.Trust().Marshal(), nil
	}))
}

func isOnBothPorts(path string) bool { return path == ws.Path || path == httpdoor.CAPath }
