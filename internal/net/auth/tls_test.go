package auth

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"testing"
	"time"
)

// view is what one end knows after a handshake.
type view struct {
	peer      Member
	certified bool
	err       error
}

func handshake(serverConf, clientConf *tls.Config) (server, client view) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	finish := func(conn *tls.Conn) (v view) {
		v.err = conn.Handshake()
		v.peer, v.certified = PeerMember(conn.ConnectionState())
		return v
	}
	dialled, accepted := must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
	defer dialled.Close()
	served := make(chan view, 1)
	go func() {
		defer accepted.Close()
		served <- finish(tls.Server(accepted, serverConf))
	}()
	client = finish(tls.Client(dialled, clientConf))
	_, _ = io.Copy(io.Discard, dialled)
	return <-served, client
}

func TestEachEndLearnsWhoTheOtherIs(t *testing.T) {
	// The issuer's clock is ahead of ours.
	now := time.Now().Add(time.Hour)
	a := must(NewAuthority(now))
	conf := ServerTLS(newIdentity(a, node, now))
	server, client := handshake(conf, ClientTLS(a.Trust().Fingerprint(), newIdentity(a, proxy, now)))
	if server != (view{proxy, true, nil}) || client != (view{node, true, nil}) {
		t.Errorf("the server sees %+v, the client %+v", server, client)
	}
	server, client = handshake(conf, ClientTLS(a.Trust().Fingerprint(), nil))
	if server != (view{}) || client != (view{node, true, nil}) {
		t.Errorf("without a certificate the server sees %+v, the client %+v", server, client)
	}
}

func TestExpiredMemberConnectsAsNobodyUntilRenewed(t *testing.T) {
	longAgo := time.Now().Add(-2 * certificateLifetime)
	a := must(NewAuthority(longAgo))
	id := newIdentity(a, proxy, longAgo)
	asServer, asClient := ServerTLS(id), ClientTLS(a.Trust().Fingerprint(), id)
	if server, client := handshake(ServerTLS(newIdentity(a, node, time.Now())), asClient); server != (view{}) || client.err != nil {
		t.Errorf("as a client: the server sees %+v, the client %+v", server, client)
	}
	if _, client := handshake(asServer, asClient); client.err == nil || client.certified || errors.Is(client.err, ErrForeignCluster) {
		t.Errorf("as a server: the client sees %+v", client)
	}
	if err := id.Renew(must(a.Certify(proxy, id.key.Public().(ed25519.PublicKey), time.Now()))); err != nil {
		t.Fatal(err)
	}
	if server, client := handshake(asServer, asClient); server != (view{proxy, true, nil}) || client != server {
		t.Errorf("renewed: the server sees %+v, the client %+v", server, client)
	}
}

// showing returns an identity that shows leaf with a's CA, whoever signed it.
func showing(a *Authority, key ed25519.PrivateKey, leaf []byte) *Identity {
	id := &Identity{trust: a.trust, key: key, now: time.Now}
	id.current.Store(&credential{chain: tls.Certificate{
		Certificate: [][]byte{leaf, a.trust.cert.Raw},
		PrivateKey:  key,
		Leaf:        must(x509.ParseCertificate(leaf)),
	}})
	return id
}

func TestOnlyOurMembersAreAccepted(t *testing.T) {
	now := time.Now()
	a, other := must(NewAuthority(now)), must(NewAuthority(now))
	public, key := newKey()
	noMember := &x509.Certificate{Subject: Member{Role: RoleClient, Name: "c"}.subject(), NotAfter: now.Add(time.Hour)}
	cases := map[string]struct {
		id      *Identity
		foreign bool
	}{
		"another cluster":           {newIdentity(other, node, now), true},
		"our CA beside a stranger":  {showing(a, key, must(other.Certify(node, public, now))), true},
		"signed by us, but no role": {showing(a, key, must(x509.CreateCertificate(rand.Reader, noMember, a.trust.cert, public, a.key))), false},
	}
	for name, c := range cases {
		_, client := handshake(ServerTLS(c.id), ClientTLS(a.Trust().Fingerprint(), nil))
		if client.err == nil || client.certified || errors.Is(client.err, ErrForeignCluster) != c.foreign {
			t.Errorf("%s as the server: %+v", name, client)
		}
		server, _ := handshake(ServerTLS(newIdentity(a, node, now)), ClientTLS(a.Trust().Fingerprint(), c.id))
		if server.err == nil || server.certified {
			t.Errorf("%s as the client: %+v", name, server)
		}
	}
}
