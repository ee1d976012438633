package auth

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// MaxTokenBytes bounds a token's text, with any white space around it.
const MaxTokenBytes = 8 << 10

// Why a token is refused. Test with errors.Is.
var (
	errTokenMissing   = errors.New("no token was given: make one with `ramify invite`")
	ErrTokenMalformed = errors.New("the token is malformed: copy the whole line that `ramify invite` printed")
	errTokenTooLong   = fmt.Errorf("%w; no token is longer than %d KiB", ErrTokenMalformed, MaxTokenBytes>>10)
	errTokenForeign   = errors.New("the token is of another cluster: make one for this cluster with `ramify invite`")
	errTokenSignature = errors.New("the token has a bad signature: it was changed, or not copied whole")
	ErrTokenExpired   = errors.New("the token expired")
	ErrTokenOfUser    = errors.New("the token is an end user's, which works only at the HTTP, WebSocket and Redis doors: here, use one from `ramify invite`")
)

// Token is what a token's text says. Its times are whole seconds, in UTC.
type Token struct {
	ID          string
	Role        Role
	Addrs       []string
	Fingerprint string // of the cluster that signed it
	Issued      time.Time
	Expires     time.Time // zero for never
	// Put and Get are the grants that a client is confined to, if either has any.
	Put, Get []string
}

// claims is the payload of a token, which is a JWT. Its names are short because people paste tokens.
type claims struct {
	jwt.RegisteredClaims
	Role        Role     `json:"r"`
	Addrs       []string `json:"a,omitempty"`
	Fingerprint string   `json:"f"`
	Put         []string `json:"p,omitempty"`
	Get         []string `json:"g,omitempty"`
}

func (c *claims) token() Token {
	t := Token{ID: c.ID, Role: c.Role, Addrs: c.Addrs, Fingerprint: c.Fingerprint, Issued: c.IssuedAt.UTC(), Put: c.Put, Get: c.Get}
	if c.ExpiresAt != nil {
		t.Expires = c.ExpiresAt.UTC()
	}
	return t
}

// AuthorityMark separates a founder's token from the cluster's CA and key, which follow it. Only the token is ever sent.
const AuthorityMark = "~"

// WithoutAuthority returns the part of a token's text that may be sent.
func WithoutAuthority(text string) string {
	token, _, _ := strings.Cut(strings.TrimSpace(text), AuthorityMark)
	return token
}

const tokenIDBytes = 8

// IsTokenID reports whether text has the form of a token's ID.
func IsTokenID(text string) bool {
	return len(text) == 2*tokenIDBytes && strings.Trim(text, "0123456789abcdef") == ""
}

// TokenID derives a token's ID from the cluster and a purpose, so that a node can name a token that it has never seen.
func (t *Trust) TokenID(purpose string) string {
	sum := sha256.Sum256([]byte(t.fingerprint + purpose))
	return hex.EncodeToString(sum[:tokenIDBytes])
}

// Sign returns a token's text, and the token as it was signed: with the cluster's fingerprint,
// a random ID unless it had one, and its expiry rounded up to a second.
func (a *Authority) Sign(t Token) (string, Token, error) {
	if _, err := ParseRole(string(t.Role)); err != nil {
		return "", Token{}, err
	}
	if t.Role != RoleClient && len(t.Put)+len(t.Get) > 0 {
		return "", Token{}, fmt.Errorf("--put and --get are for the role client: the role %s cannot be confined to domains", t.Role)
	}
	if t.ID == "" {
		var id [tokenIDBytes]byte
		rand.Read(id[:])
		t.ID = hex.EncodeToString(id[:])
	}
	c := &claims{Role: t.Role, Fingerprint: a.trust.fingerprint, Addrs: cloneOrNil(t.Addrs), Put: cloneOrNil(t.Put), Get: cloneOrNil(t.Get)}
	c.ID, c.IssuedAt = t.ID, jwt.NewNumericDate(t.Issued)
	if !t.Expires.IsZero() {
		c.ExpiresAt = jwt.NewNumericDate(t.Expires.Add(time.Second - 1))
	}
	unsigned := jwt.NewWithClaims(jwt.SigningMethodEdDSA, c)
	delete(unsigned.Header, "typ")
	text, err := unsigned.SignedString(a.key)
	if err != nil {
		return "", Token{}, fmt.Errorf("sign a token: %w", err)
	}
	// Half the limit leaves room for whatever white space a file or a terminal adds.
	if len(text) > MaxTokenBytes/2 {
		return "", Token{}, fmt.Errorf("%d addresses and %d grants make the token longer than %d bytes: give fewer",
			len(t.Addrs), len(t.Put)+len(t.Get), MaxTokenBytes/2)
	}
	return text, c.token(), nil
}

func cloneOrNil(list []string) []string { return append([]string(nil), list...) }

// ParseToken reads a token for its holder, who has nothing to check the signature with. It proves nothing.
func ParseToken(text string) (Token, error) {
	if len(text) > MaxTokenBytes {
		return Token{}, errTokenTooLong
	}
	text = strings.TrimSpace(text)
	if text == "" {
		return Token{}, errTokenMissing
	}
	var c claims
	_, _, unreadable := tokenParser.ParseUnverified(text, &c)
	_, badRole := ParseRole(string(c.Role))
	if unreadable == nil && badRole == nil && c.ID != "" && c.Fingerprint != "" && c.IssuedAt != nil {
		return c.token(), nil
	}
	if _, ofUser := parseUserToken(text); ofUser {
		return Token{}, ErrTokenOfUser
	}
	return Token{}, ErrTokenMalformed
}

// tokenParser leaves times to Verify, which is given the clock.
var tokenParser = jwt.NewParser(
	jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}),
	jwt.WithStrictDecoding(),
	jwt.WithoutClaimsValidation(),
)

// Verify returns the token if this cluster signed it and it has not expired. Errors never repeat the text.
func (t *Trust) Verify(text string, now time.Time) (Token, error) {
	token, err := ParseToken(text)
	if err != nil {
		return Token{}, err
	}
	if token.Fingerprint != t.fingerprint {
		return Token{}, errTokenForeign
	}
	clusterKey := func(*jwt.Token) (any, error) { return t.key, nil }
	if _, err := tokenParser.ParseWithClaims(strings.TrimSpace(text), &claims{}, clusterKey); err != nil {
		return Token{}, errTokenSignature
	}
	if !token.Expires.IsZero() && !now.Before(token.Expires) {
		return Token{}, fmt.Errorf("%w at %s: make another with `ramify invite`", ErrTokenExpired, token.Expires.Format(time.RFC3339))
	}
	return token, nil
}
