package ops

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"testing"

	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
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
