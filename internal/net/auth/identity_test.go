package auth

import (
	"crypto/ed25519"
	"strings"
	"testing"
	"time"
)

var (
	node  = Member{Role: RoleNode, Name: "nœud, 1", Node: 1<<32 - 1}
	proxy = Member{Role: RoleProxy, Name: "edge"}
)

func newKey() (ed25519.PublicKey, ed25519.PrivateKey) {
	public, key, err := ed25519.GenerateKey(nil)
	return public, must(key, err)
}

func newIdentity(a *Authority, m Member, now time.Time) *Identity {
	public, key := newKey()
	return must(NewIdentity(a.Trust(), key, must(a.Certify(m, public, now))))
}

func TestAuthorityAndTrustSurviveStorage(t *testing.T) {
	a := must(NewAuthority(noon))
	text, _ := invite(t, must(UnmarshalAuthority(a.Marshal())), RoleAdmin, time.Time{})
	if _, err := must(UnmarshalTrust(a.Trust().Marshal())).Verify(text, noon); err != nil {
		t.Fatal(err)
	}
}

func TestDamagedCredentialsAreRefused(t *testing.T) {
	a, other := must(NewAuthority(noon)), must(NewAuthority(noon))
	otherKey := other.Marshal()[len(other.Trust().Marshal()):]
	for name, data := range map[string][]byte{
		"empty":       nil,
		"no key":      a.Trust().Marshal(),
		"cut short":   a.Marshal()[:len(a.Marshal())-40],
		"another key": append(a.Trust().Marshal(), otherKey...),
		"too long":    append(a.Marshal(), strings.Repeat("\n", maxCredentialBytes)...),
	} {
		if _, err := UnmarshalAuthority(data); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
	if _, err := UnmarshalTrust(a.Marshal()); err == nil {
		t.Error("a trust that carries the secret key was accepted")
	}
}

func TestOnlyMembersAreCertified(t *testing.T) {
	a := must(NewAuthority(noon))
	public, _ := newKey()
	for _, m := range []Member{
		{Role: RoleAdmin, Name: "a"},
		{Role: RoleProxy, Name: "p", Node: 1},
		{Role: RoleNode, Node: 1},
		{Role: RoleNode, Name: strings.Repeat("n", maxNameBytes+1), Node: 1},
	} {
		if _, err := a.Certify(m, public, noon); err == nil {
			t.Errorf("certified %+v", m)
		}
	}
	if _, err := a.Certify(node, public[:5], noon); err == nil {
		t.Error("certified a short key")
	}
}

func TestRenewTakesOnlyOurCertificateForOurKey(t *testing.T) {
	a := must(NewAuthority(noon))
	id := newIdentity(a, proxy, noon)
	public := id.key.Public().(ed25519.PublicKey)
	otherPublic, _ := newKey()
	later := noon.Add(time.Hour)
	id.UseClock(func() time.Time { return later })
	for name, der := range map[string][]byte{
		"damaged":         []byte("certificate"),
		"another key":     must(a.Certify(proxy, otherPublic, later)),
		"another cluster": must(must(NewAuthority(noon)).Certify(proxy, public, later)),
		"not yet valid":   must(a.Certify(proxy, public, later.Add(2*clockSkew))),
	} {
		if err := id.Renew(der); err == nil || !id.Expires().Equal(noon.Add(certificateLifetime)) {
			t.Errorf("%s: got %v, and it expires at %v", name, err, id.Expires())
		}
	}
	if err := id.Renew(must(a.Certify(proxy, public, later))); err != nil {
		t.Fatal(err)
	}
	if id.Member() != proxy || !id.Expires().Equal(later.Add(certificateLifetime)) {
		t.Errorf("renewed as %+v until %v", id.Member(), id.Expires())
	}
}

func TestNoClockMakesTheAuthorityOrANodesCertificateInvalid(t *testing.T) {
	for _, years := range []int{-10, 10} {
		wrong := time.Now().AddDate(years, 0, 0).Truncate(time.Second)
		a := must(NewAuthority(wrong))
		_, client := handshake(ServerTLS(newIdentity(a, node, wrong)), ClientTLS(a.Trust().Fingerprint(), nil))
		if client.err != nil || !a.Trust().Made().Equal(wrong) {
			t.Errorf("made at %v, by a clock that showed %v: %v", a.Trust().Made(), wrong, client.err)
		}
	}
}
