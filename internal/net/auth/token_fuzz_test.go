package auth

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/test/support/fuzzing"
)

// FuzzTokenClaims does the encoding and the signing itself, so that the fuzzer works on what is behind them.
func FuzzTokenClaims(f *testing.F) {
	a, encode := must(NewAuthority(noon)), base64.RawURLEncoding.EncodeToString
	f.Add(`{"alg":"EdDSA"}`, `{"jti":"00","iat":1,"exp":4e9,"r":"client","a":["h:1"],"f":"$","p":["a"],"g":["b"]}`)
	f.Add(`{"alg":"none","crit":["x"]}`, `{"jti":"00","iat":1.5,"exp":1,"aud":["x"],"r":"admin","f":"$"}`)
	f.Fuzz(func(t *testing.T, header, claims string) {
		signed := encode([]byte(header)) + "." + encode([]byte(strings.Replace(claims, "$", a.Trust().Fingerprint(), 1)))
		signature := ed25519.Sign(a.key, []byte(signed))
		fuzzing.WithinMemory(t, len(signed), func() {
			token, err := a.Trust().Verify(signed+"."+encode(signature), noon)
			_, badRole := ParseRole(string(token.Role))
			if err == nil && (badRole != nil || token.ID == "" || !token.Expires.IsZero() && !token.Expires.After(noon)) {
				t.Fatalf("accepted %+v", token)
			}
			signature[0] ^= 1
			if _, err := a.Trust().Verify(signed+"."+encode(signature), noon); err == nil || errors.Is(err, ErrTokenExpired) {
				t.Fatalf("a wrong signature gave %v", err)
			}
		})
	})
}
