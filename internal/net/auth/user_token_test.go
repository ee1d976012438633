package auth_test

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

// sure is for calls that cannot fail.
func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	signedAt = time.Unix(1_800_000_000, 0)
	edKey    = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	p256Key  = sure(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	rsaKey   = sync.OnceValue(func() *rsa.PrivateKey { return sure(rsa.GenerateKey(rand.Reader, 2048)) })
)

func publicDER(key crypto.Signer) []byte { return sure(x509.MarshalPKIXPublicKey(key.Public())) }

func shopWith(keys ...crypto.Signer) *model.View {
	shop := model.Issuer{Name: "shop", Get: []string{"state"}}
	for _, key := range keys {
		shop.Keys = append(shop.Keys, publicDER(key))
	}
	return &model.View{Version: 1, Issuers: []model.Issuer{shop}}
}

type fields = map[string]any

// signUser signs a good token with some changes. A claim that is nil is left out.
func signUser(method jwt.SigningMethod, key any, header, changes fields) string {
	claims := jwt.MapClaims{"iss": "shop", "sub": "ann", "exp": signedAt.Unix() + 60, "ramify": fields{"get": []string{"state/board"}}}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	token := jwt.NewWithClaims(method, claims)
	maps.Copy(token.Header, header)
	return sure(token.SignedString(key))
}

func withClaims(changes fields) string { return signUser(jwt.SigningMethodEdDSA, edKey, nil, changes) }

func TestAnEndUsersTokenHasAnAlgorithmOfItsKey(t *testing.T) {
	keys := map[string]crypto.Signer{"EdDSA": edKey, "Ed25519": edKey, "ES256": p256Key,
		"RS256": rsaKey(), "RS384": rsaKey(), "RS512": rsaKey(), "PS256": rsaKey(), "PS384": rsaKey(), "PS512": rsaKey()}
	for algorithm, key := range keys {
		text := signUser(jwt.GetSigningMethod(strings.Replace(algorithm, "Ed25519", "EdDSA", 1)), key, fields{"alg": algorithm}, nil)
		for _, held := range []crypto.Signer{edKey, p256Key, rsaKey()} {
			_, err := auth.VerifyUser(shopWith(held), text, signedAt)
			if own := string(publicDER(held)) == string(publicDER(key)); own != (err == nil) {
				t.Errorf("%s with a %T gave %v", algorithm, held, err)
			}
		}
		if _, err := auth.ParseToken(text); !errors.Is(err, auth.ErrTokenOfUser) {
			t.Errorf("as a token of the cluster, %s gave %v", algorithm, err)
		}
	}
}

func TestEachRefusalOfAnEndUsersTokenHasItsReason(t *testing.T) {
	now, day := signedAt.Unix(), int64(24*3600)
	good, other := strings.Split(withClaims(nil), "."), strings.Split(withClaims(fields{"sub": "bob"}), ".")
	_, otherKey, _ := ed25519.GenerateKey(rand.Reader)
	for text, reason := range map[string]string{
		withClaims(fields{"exp": now + day + 20, "nbf": now + 20, "iat": now + day, "aud": "any"}): "",
		withClaims(fields{"exp": float64(now) + 0.5, "nbf": float64(now) - 0.5}):                   "",
		withClaims(fields{"ramify": nil}):                                                          "",
		withClaims(fields{"ramify": fields{"get": nil, "put": []string{}}}):                        "",

		withClaims(fields{"exp": now}):                                      "expired at 2027-01-15T08:00:00Z",
		withClaims(fields{"exp": -1e300}):                                   "expired",
		withClaims(fields{"exp": nil}):                                      `needs "exp"`,
		withClaims(fields{"exp": "1800000060"}):                             `needs "exp"`,
		withClaims(fields{"exp": now + day + 60}):                           "more than 24h ahead",
		withClaims(fields{"exp": now * 1000}):                               "not milliseconds",
		withClaims(fields{"exp": 1e300}):                                    "more than 24h ahead",
		withClaims(fields{"nbf": now + 45}):                                 "not valid before",
		withClaims(fields{"nbf": "now"}):                                    `"nbf" must be a number`,
		withClaims(fields{"iss": nil}):                                      `no "iss"`,
		withClaims(fields{"iss": "bank"}):                                   `issuer "bank" is not known`,
		withClaims(fields{"sub": nil}):                                      `no "sub"`,
		withClaims(fields{"sub": ""}):                                       `no "sub"`,
		withClaims(fields{"sub": 7}):                                        `"7", not 7`,
		withClaims(fields{"sub": strings.Repeat("x", 257)}):                 "longer than 256 bytes",
		withClaims(fields{"note": strings.Repeat("x", auth.MaxTokenBytes)}): "at most 8 KiB",

		withClaims(fields{"ramify": "state"}):                        "must have the form",
		withClaims(fields{"ramify": fields{"get": "state"}}):         "must have the form",
		withClaims(fields{"ramify": fields{"get": []any{1}}}):        "must have the form",
		withClaims(fields{"ramify": fields{"read": []string{}}}):     `the field "read"`,
		withClaims(fields{"ramify": fields{"get": []string{"a b"}}}): "bad grant",

		signUser(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, nil, nil):          "not signed",
		signUser(jwt.SigningMethodEdDSA, edKey, fields{"alg": "nOnE"}, nil):                  "not signed",
		good[0] + "." + good[1] + ".":                                                        "not signed",
		signUser(jwt.SigningMethodHS256, publicDER(edKey), nil, nil):                         `algorithm is "HS256", and the keys of issuer shop allow only ES256, Ed25519, EdDSA`,
		signUser(jwt.SigningMethodEdDSA, otherKey, nil, nil):                                 "bad signature",
		signUser(jwt.SigningMethodEdDSA, edKey, fields{"alg": "ES256"}, nil):                 "bad signature",
		good[0] + "." + other[1] + "." + good[2]:                                             "bad signature",
		signUser(jwt.SigningMethodEdDSA, edKey, fields{"crit": []string{"b64"}}, nil):        `"crit"`,
		base64.RawURLEncoding.EncodeToString([]byte("null")) + "." + good[1] + "." + good[2]: "not signed",
	} {
		_, err := auth.VerifyUser(shopWith(p256Key, edKey), text, signedAt)
		if reason == "" && err == nil {
			continue
		}
		if err == nil || reason == "" || model.AsError(err).Code != model.CodeUnauthorized || !strings.Contains(err.Error(), reason) {
			t.Errorf("%.300s gave %v, want %q", text, err, reason)
		}
	}
}

func TestAnEndUserCannotClaimARoleOrMoreThanItsIssuerHas(t *testing.T) {
	text := withClaims(fields{"r": "admin", "g": []string{"stream"}, "ramify": fields{"get": []string{"state/board", "stream"}, "put": []string{"state"}}})
	caller := sure(auth.VerifyUser(shopWith(edKey), text, signedAt))
	_, granted := caller.GetTopics("state/board", "")
	_, beyondToken := caller.GetTopics("state/other", "")
	_, beyondIssuer := caller.GetTopics("stream/news", "")
	_, putting := caller.Grants.PutTopics("state/board")
	if caller.Role != auth.RoleClient || granted != nil || beyondToken == nil || beyondIssuer == nil || putting == nil {
		t.Errorf("the role is %s, and the refusals are: %v; %v; %v; %v", caller.Role, granted, beyondToken, beyondIssuer, putting)
	}
}

func FuzzUserToken(f *testing.F) {
	f.Add(`{"alg":"EdDSA"}`, `{"iss":"shop","sub":"ann","exp":1800000060.5,"nbf":1,"ramify":{"get":["state/a?topic=b.#"],"put":[]}}`)
	view := shopWith(edKey)
	f.Fuzz(func(t *testing.T, header, claims string) {
		encode := base64.RawURLEncoding.EncodeToString
		signed := encode([]byte(header)) + "." + encode([]byte(claims))
		caller, err := auth.VerifyUser(view, signed+"."+encode(ed25519.Sign(edKey, []byte(signed))), signedAt)
		if err == nil && (caller.Grants.Everywhere() || !caller.Expires.After(signedAt) || caller.Expires.Sub(signedAt) > 25*time.Hour) {
			t.Errorf("the caller is %+v", caller)
		}
		if _, err := auth.VerifyUser(view, signed+"."+encode(make([]byte, ed25519.SignatureSize)), signedAt); err == nil {
			t.Error("a token without a signature was accepted")
		}
	})
}
