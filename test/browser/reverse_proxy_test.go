package browser

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/testcluster"
)

// reverseProxy adds no X-Forwarded headers. It sends the server's own Host, unless it is to keep the browser's.
func reverseProxy(t *testing.T, server string, keepHost bool) http.Handler {
	target := testcluster.Must(url.Parse(server))(t)
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(target)
			if keepHost {
				r.Out.Host = r.In.Host
			}
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	}
}

// serve returns an origin under publicHost.
func serve(t *testing.T, secure bool, handler http.Handler) (origin string) {
	front := httptest.NewUnstartedServer(handler)
	if secure {
		front.StartTLS()
	} else {
		front.Start()
	}
	t.Cleanup(front.Close)
	return strings.Replace(front.URL, "127.0.0.1", publicHost, 1)
}

// signInThrough opens a ticket's address with another start.
func (p *page) signInThrough(start, ticket string) {
	p.T.Helper()
	p.open(start + ticket[strings.Index(ticket, "/console/"):])
	p.see("h1", "The cluster is")
}

// certificateFile has the certificate and the key of httptest.
func certificateFile(t *testing.T) (path string) {
	owner := httptest.NewTLSServer(nil)
	owner.Close()
	pair := owner.TLS.Certificates[0]
	key := testcluster.Must(x509.MarshalPKCS8PrivateKey(pair.PrivateKey))(t)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: pair.Certificate[0]}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	path = filepath.Join(t.TempDir(), "pair.pem")
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// proxyWithHTTP returns the URL of a proxy with those values of --http and --tls-cert, and a way to get its tickets.
func (p *page) proxyWithHTTP(name, listen, certificate string) (address string, ticket func() string) {
	proxy := p.AddProxy(name)
	proxy.Shutdown()
	proxy.Config.HTTP, proxy.Config.TLSCert, proxy.Config.TLSKey = listen, certificate, certificate
	proxy.Start()
	p.T.Cleanup(proxy.Shutdown)
	admin := p.Dial(proxy.Addr()).Admin()
	return proxy.HTTP(), func() string { return testcluster.Must(admin.ConsoleTicket(p.Ctx))(p.T).URL }
}

func worksBehindProxies(t *testing.T, p *page) {
	const queue = "proxied"
	readAndChange := func(where string) {
		t.Helper()
		p.put(queue, client.Message{Body: []byte(where)})
		p.visitQueue(queue, "messages")
		p.see(".message", where)
		p.click("#purge")
		p.click("dialog .danger")
		p.see("#notice", "were purged")
	}
	node := p.Nodes[0].HTTP()

	secure, secureTicket := p.proxyWithHTTP("secure", "127.0.0.1:0", certificateFile(t))
	if !strings.HasPrefix(secure, "https://") {
		t.Fatalf("with a certificate the console is at %s", secure)
	}
	p.signInThrough(strings.Replace(secure, "127.0.0.1", publicHost, 1), secureTicket())
	readAndChange("under --tls-cert")

	p.signInThrough(serve(t, false, reverseProxy(t, node, false)), p.ticket())
	readAndChange("without TLS, and with another Host")

	p.open(serve(t, true, reverseProxy(t, node, true)) + "/console/")
	p.see("body", "--http http://HOST:PORT")

	// One origin that ends TLS has two servers under prefixes, and each has its own session.
	plain, plainTicket := p.proxyWithHTTP("plain", "http://127.0.0.1:0", "")
	mux := http.NewServeMux()
	mux.Handle("/mq/one/", http.StripPrefix("/mq/one", reverseProxy(t, node, false)))
	mux.Handle("/mq/two/", http.StripPrefix("/mq/two", reverseProxy(t, plain, true)))
	front := serve(t, true, mux)
	p.signInThrough(front+"/mq/one", p.ticket())
	readAndChange("under a prefix")
	p.signInThrough(front+"/mq/two", plainTicket())
	readAndChange("with the browser's Host")
	for _, path := range []string{"/mq/one/", "/mq/one/console", "/mq/two/console/index.html"} {
		p.open(front + path)
		p.see("h1", "The cluster is")
	}
}
