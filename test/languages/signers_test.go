package languages

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"flag"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

var runSigners = flag.Bool("signers", false, "sign tokens with PyJWT, which python3 must have with cryptography, and with the jose of signers/package.json")

// order is a token for a signer to make, and a part of the answer that a put with it must get.
type order struct {
	Key       string         `json:"key"`
	Algorithm string         `json:"algorithm"`
	Claims    map[string]any `json:"claims"`
	answer    string
}

func pemPair(t *testing.T, key crypto.Signer) (public, private string) {
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	return encode("PUBLIC KEY", Must(x509.MarshalPKIXPublicKey(key.Public()))(t)), encode("PRIVATE KEY", Must(x509.MarshalPKCS8PrivateKey(key))(t))
}

func TestTokensOfPyJWTAndJoseGetWhatTheyShould(t *testing.T) {
	if !*runSigners {
		t.Skip("needs the flag -signers")
	}
	t.Parallel()
	s := startSite(t, 1)
	edPublic, edKey, err := auth.NewIssuerKeys()
	s.Check(err)
	_, strangersKey, err := auth.NewIssuerKeys()
	s.Check(err)
	p256Public, p256Key := pemPair(t, Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t))
	rsaPublic, rsaKey := pemPair(t, Must(rsa.GenerateKey(rand.Reader, 2048))(t))
	for _, issuer := range []client.IssuerSettings{
		{Name: "shop", Keys: []string{edPublic, p256Public}, Put: []string{"stream"}},
		{Name: "bank", Keys: []string{rsaPublic}, Put: []string{"stream"}},
		{Name: "kiosk", Keys: []string{edPublic}, Put: []string{"stream/other"}},
	} {
		Must(s.Admin.AddIssuer(s.Ctx, issuer))(t)
	}

	type claims = map[string]any
	now := float64(time.Now().UnixMilli()) / 1000
	with := func(changes claims) claims {
		all := claims{"iss": "shop", "sub": "zoë", "exp": now + 600, "iat": now, "nbf": now, "ramify": claims{"put": []string{"stream/chat?topic=user.7.#"}}}
		maps.Copy(all, changes)
		return all
	}
	const stored = `"receipts":[{"offset"`
	orders := []order{
		{edKey, "EdDSA", with(nil), stored},
		{p256Key, "ES256", with(nil), stored},
		{rsaKey, "RS256", with(claims{"iss": "bank"}), stored},
		{rsaKey, "PS512", with(claims{"iss": "bank"}), stored},
		{edKey, "EdDSA", with(claims{"exp": now - 1}), "expired"},
		{edKey, "EdDSA", with(claims{"exp": now + 25*3600}), "more than 24h"},
		{"", "none", with(nil), "not signed"},
		{strangersKey, "EdDSA", with(nil), "bad signature"},
		{rsaKey, "RS256", with(nil), "algorithm is"},
		{strings.Repeat("secret", 8), "HS256", with(nil), "algorithm is"},
		{edKey, "EdDSA", with(claims{"iss": "kiosk"}), "its issuer may not grant"},
		{edKey, "EdDSA", with(claims{"ramify": claims{}}), "has no grant"},
	}
	s.tryOrders(orders, "python3", "signers/sign.py")
	s.tryOrders(append(orders, order{edKey, "Ed25519", with(nil), stored}), "node", "signers/sign.mjs")
}

func (s site) tryOrders(orders []order, interpreter, script string) {
	signer := exec.CommandContext(s.Ctx, interpreter, script)
	signer.Stdin = bytes.NewReader(Must(json.Marshal(orders))(s.T))
	signer.Stderr = s.T.Output()
	tokens := strings.Fields(string(Must(signer.Output())(s.T)))
	if len(tokens) != len(orders) {
		s.T.Fatalf("%s made %d tokens of %d", script, len(tokens), len(orders))
	}
	for i, token := range tokens {
		body := strings.NewReader(`{"messages":[{"topic":"user.7.said","body":"hello"}]}`)
		request := Must(http.NewRequestWithContext(s.Ctx, http.MethodPost, s.url+"/v1/queues/stream/chat/put", body))(s.T)
		request.Header.Set("Authorization", "Bearer "+token)
		request.Close = true
		response := Must(http.DefaultClient.Do(request))(s.T)
		answer := string(Must(io.ReadAll(response.Body))(s.T))
		response.Body.Close()
		if o := orders[i]; !strings.Contains(answer, o.answer) {
			s.T.Errorf("%s with %s and %v got %s, want %q", script, o.Algorithm, o.Claims, answer, o.answer)
		}
	}
}
