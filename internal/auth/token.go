package auth

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

// MaxTokenBytes bounds a token's text, with any white space around it.
const MaxTokenBytes = 8 << 10

// Why a token is refused. Test with errors.Is.
var (
	ErrTokenMissing   = errors.New("no token was given: make one with `ramify invite`")
	ErrTokenMalformed = errors.New("the token is malformed: copy the whole line that `ramify invite` printed")
	ErrTokenForeign   = errors.New("the token is of another cluster: make one for this cluster with `ramify invite`")
	ErrTokenSignature = errors.New("the token has a bad signature: it was changed, or not copied whole")
	ErrTokenExpired   = errors.New("the token expired")
)

// Token is what a token's text says. Its times are whole seconds, in UTC.
type Token struct {
	ID          string
	Role        Role
	Addrs       []string
	Fingerprint string // of the cluster that signed it
	Issued      time.Time
	Expires     time.Time // zero for never
}

// claims has short names because people paste tokens.
type claims struct {
	jwt.RegisteredClaims
	Role        Role     `json:"r"`
	Addrs       []string `json:"a,omitempty"`
	Fingerprint string   `json:"f"`
}

func (c *claims) token() Token {
	t := Token{ID: c.ID, Role: c.Role, Addrs: c.Addrs, Fingerprint: c.Fingerprint, Issued: c.IssuedAt.UTC()}
	if c.ExpiresAt != nil {
		t.Expires = c.ExpiresAt.UTC()
	}
	return t
}

// Invite signs a token with a new random ID. A zero expires means never; any other is rounded up to a second.
func (a *Authority) Invite(role Role, addrs []string, now, expires time.Time) (string, Token, error) {
	if _, err := ParseRole(string(role)); err != nil {
		return "", Token{}, err
	}
	var id [8]byte
	rand.Read(id[:])
	c := &claims{Role: role, Fingerprint: a.trust.fingerprint}
	c.ID, c.IssuedAt = hex.EncodeToString(id[:]), jwt.NewNumericDate(now)
	if len(addrs) > 0 {
		c.Addrs = slices.Clone(addrs)
	}
	if !expires.IsZero() {
		c.ExpiresAt = jwt.NewNumericDate(expires.Add(time.Second - 1))
	}
	unsigned := jwt.NewWithClaims(jwt.SigningMethodEdDSA, c)
	delete(unsigned.Header, "typ")
	text, err := unsigned.SignedString(a.key)
	if err != nil {
		return "", Token{}, fmt.Errorf("sign a token: %w", err)
	}
	// Half the limit leaves room for whatever white space a file or a terminal adds.
	if len(text) > MaxTokenBytes/2 {
		return "", Token{}, fmt.Errorf("%d addresses make the token longer than %d bytes: give fewer", len(addrs), MaxTokenBytes/2)
	}
	return text, c.token(), nil
}

// ParseToken reads a token for its holder, who has nothing to check the signature with. It proves nothing.
func ParseToken(text string) (Token, error) {
	if len(text) > MaxTokenBytes {
		return Token{}, ErrTokenMalformed
	}
	text = strings.TrimSpace(text)
	if text == "" {
		return Token{}, ErrTokenMissing
	}
	var c claims
	if _, _, err := tokenParser.ParseUnverified(text, &c); err != nil {
		return Token{}, ErrTokenMalformed
	}
	if _, err := ParseRole(string(c.Role)); err != nil || c.ID == "" || c.Fingerprint == "" || c.IssuedAt == nil {
		return Token{}, ErrTokenMalformed
	}
	return c.token(), nil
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
		return Token{}, ErrTokenForeign
	}
	clusterKey := func(*jwt.Token) (any, error) { return t.key, nil }
	if _, err := tokenParser.ParseWithClaims(strings.TrimSpace(text), &claims{}, clusterKey); err != nil {
		return Token{}, ErrTokenSignature
	}
	if !token.Expires.IsZero() && !now.Before(token.Expires) {
		return Token{}, fmt.Errorf("%w at %s: make another with `ramify invite`", ErrTokenExpired, token.Expires.Format(time.RFC3339))
	}
	return token, nil
}
