package auth

import (
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

var noon = time.Date(2030, time.March, 1, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func invite(t testing.TB, a *Authority, role Role, expires time.Time) (string, Token) {
	t.Helper()
	text, token, err := a.Sign(Token{Role: role, Addrs: []string{"127.0.0.1:7420"}, Issued: noon, Expires: expires})
	if err != nil {
		t.Fatal(err)
	}
	return text, token
}

func TestHolderAndClusterReadWhatWasInvited(t *testing.T) {
	a := must(NewAuthority(noon))
	ids := map[string]bool{}
	for _, role := range []Role{RoleNode, RoleProxy, RoleClient, RoleAdmin} {
		text, invited := invite(t, a, role, noon.Add(time.Hour-time.Millisecond))
		want := Token{invited.ID, role, []string{"127.0.0.1:7420"}, a.Trust().Fingerprint(), noon, noon.Add(time.Hour), nil, nil}
		pasted := " " + text + "\r\n"
		for _, got := range []Token{invited, must(ParseToken(pasted)), must(a.Trust().Verify(pasted, noon))} {
			if !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
		if len(text) > 320 || ids[invited.ID] {
			t.Errorf("token %s is long (%d bytes) or repeats an ID", invited.ID, len(text))
		}
		ids[invited.ID] = true
	}
}

func TestTokenWithoutExpiryLasts(t *testing.T) {
	a := must(NewAuthority(noon))
	text, _ := invite(t, a, RoleClient, time.Time{})
	if token, err := a.Trust().Verify(text, noon.AddDate(100, 0, 0)); err != nil || !token.Expires.IsZero() {
		t.Fatalf("got %+v, %v", token, err)
	}
}

func TestVerifySaysWhatIsWrong(t *testing.T) {
	a := must(NewAuthority(noon))
	client, _ := invite(t, a, RoleClient, time.Time{})
	admin, _ := invite(t, a, RoleAdmin, time.Time{})
	expired, _ := invite(t, a, RoleClient, noon)
	foreign, _ := invite(t, must(NewAuthority(noon)), RoleClient, time.Time{})
	withRole := func(role Role) *claims {
		c := &claims{Role: role, Fingerprint: a.Trust().Fingerprint()}
		c.ID, c.IssuedAt = "1", jwt.NewNumericDate(noon)
		return c
	}
	cases := map[string]struct {
		text string
		want error
	}{
		"empty":          {" \n", errTokenMissing},
		"a word":         {"admin.token", ErrTokenMalformed},
		"cut short":      {client[:len(client)/2], ErrTokenMalformed},
		"too long":       {client + strings.Repeat(" ", MaxTokenBytes), ErrTokenMalformed},
		"unknown role":   {must(jwt.NewWithClaims(jwt.SigningMethodEdDSA, withRole("root")).SignedString(a.key)), ErrTokenMalformed},
		"foreign":        {foreign, errTokenForeign},
		"changed claims": {admin[:strings.LastIndex(admin, ".")] + client[strings.LastIndex(client, "."):], errTokenSignature},
		"unsigned":       {must(jwt.NewWithClaims(jwt.SigningMethodNone, withRole(RoleAdmin)).SignedString(jwt.UnsafeAllowNoneSignatureType)), errTokenSignature},
		"not Ed25519":    {must(jwt.NewWithClaims(jwt.SigningMethodHS256, withRole(RoleAdmin)).SignedString([]byte(a.trust.key))), errTokenSignature},
		"expired":        {expired, ErrTokenExpired},
	}
	for name, c := range cases {
		if _, err := a.Trust().Verify(c.text, noon); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestInviteRefusesWhatCouldNotBeRead(t *testing.T) {
	a := must(NewAuthority(noon))
	if _, _, err := a.Sign(Token{Role: "root", Issued: noon}); err == nil {
		t.Error("invited an unknown role")
	}
	if _, _, err := a.Sign(Token{Role: RoleNode, Addrs: slices.Repeat([]string{"localhost:7420"}, 1000), Issued: noon}); err == nil {
		t.Error("made an oversized token")
	}
}

func FuzzOnlyAnInvitedTokenVerifies(f *testing.F) {
	a := must(NewAuthority(noon))
	text, invited := invite(f, a, RoleClient, noon.Add(time.Hour))
	for _, seed := range []string{text, text[:len(text)-4], "", "..", "eyJhbGciOiJFZERTQSJ9.bnVsbA."} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := a.Trust().Verify(text, noon); err == nil && !reflect.DeepEqual(token, invited) {
			t.Fatalf("accepted %+v", token)
		}
	})
}
