package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/ramify-mq/ramify/internal/net/auth"
)

// WebListener is the share of a main port that goes to HTTP: the TLS connections that do not ask for Ramify's own protocol.
// Until they are accepted, they are under the same limits as the port's other connections. Give it to Listen, in Limits.Web.
type WebListener struct {
	conf      *tls.Config
	ready     chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

// NewWebListener makes a listener whose handshakes show a certificate, and ask for none.
func NewWebListener(certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error)) *WebListener {
	conf := &tls.Config{MinVersion: tls.VersionTLS13, NextProtos: []string{"http/1.1"}, GetCertificate: certificate,
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true}
	return &WebListener{conf: conf, ready: make(chan net.Conn), closed: make(chan struct{})}
}

// Accept returns a *tls.Conn whose handshake is done.
func (w *WebListener) Accept() (net.Conn, error) {
	select {
	case conn := <-w.ready:
		return conn, nil
	case <-w.closed:
		return nil, net.ErrClosed
	}
}

// Close has all later connections closed after their handshakes. The port stays open for links.
func (w *WebListener) Close() error {
	w.closeOnce.Do(func() { close(w.closed) })
	return nil
}

// Addr is empty, since the socket is another listener's.
func (*WebListener) Addr() net.Addr { return &net.TCPAddr{} }

// beside returns a configuration that is forLinks for a client that asks for Ramify's protocol, and w's for any other.
func (w *WebListener) beside(forLinks *tls.Config) *tls.Config {
	if w == nil {
		return forLinks
	}
	conf := forLinks.Clone()
	conf.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		switch {
		case !slices.Contains(hello.SupportedProtos, auth.ALPN):
			return w.conf, nil
		case forLinks.GetConfigForClient == nil:
			return forLinks, nil
		}
		return forLinks.GetConfigForClient(hello)
	}
	return conf
}

// offer gives a connection to Accept, or closes it if ctx ends or the listener closes first.
func (w *WebListener) offer(ctx context.Context, stream *tlsStream) {
	select {
	case w.ready <- stream.secured:
	case <-ctx.Done():
		stream.Close()
	case <-w.closed:
		stream.Close()
	}
}

const plainHTTPAnswer = "HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain; charset=utf-8\r\n\r\n" +
	"This is Ramify's main port, which needs TLS: use wss:// for /v1/ws, and https:// for /v1/ca.\n" +
	"The console, the metrics and the other HTTP routes are at the address of --http, which \"ramify status\" shows.\n"

// answerPlainHTTP tells a client what to do, if its handshake failed because it sent a request without TLS.
func answerPlainHTTP(failure error) {
	record, ok := errors.AsType[tls.RecordHeaderError](failure)
	if !ok || record.Conn == nil {
		return
	}
	method, _, _ := strings.Cut(string(record.RecordHeader[:]), " ")
	if slices.Contains([]string{"GET", "HEAD", "POST", "PUT", "OPTIO"}, method) {
		_, _ = io.WriteString(record.Conn, plainHTTPAnswer)
	}
}
