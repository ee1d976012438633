package auth

import (
	"bytes"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"
	"unicode/utf8"
)

const maxNameBytes = 255

// Member is the node or proxy that a certificate names.
type Member struct {
	Role Role // RoleNode or RoleProxy
	Name string
	Node uint32 // 0 for a proxy, and for a node that has yet to join
	// Founding is a node's model.Founding. The same key can found a second cluster, whose nodes have the same numbers.
	Founding uint64
}

func (m Member) check() error {
	switch {
	case m.Role != RoleNode && m.Role != RoleProxy:
		return fmt.Errorf("a certificate names a node or a proxy, not %.40q", m.Role)
	case m.Role == RoleProxy && m.Node != 0:
		return errors.New("a proxy has no node number")
	case m.Name == "" || len(m.Name) > maxNameBytes || !utf8.ValidString(m.Name):
		return fmt.Errorf("a member's name must be 1 to %d bytes of UTF-8", maxNameBytes)
	}
	return nil
}

func (m Member) subject() pkix.Name {
	subject := pkix.Name{
		CommonName:         m.Name,
		OrganizationalUnit: []string{string(m.Role)},
		SerialNumber:       strconv.FormatUint(uint64(m.Node), 10),
	}
	if m.Founding != 0 {
		subject.Organization = []string{strconv.FormatUint(m.Founding, 10)}
	}
	return subject
}

func memberNamed(subject pkix.Name) (Member, error) {
	node, err := strconv.ParseUint(subject.SerialNumber, 10, 32)
	if err != nil || len(subject.OrganizationalUnit) != 1 {
		return Member{}, errors.New("the certificate names neither a node nor a proxy")
	}
	m := Member{Role: Role(subject.OrganizationalUnit[0]), Name: subject.CommonName, Node: uint32(node)}
	if len(subject.Organization) > 0 {
		if m.Founding, err = strconv.ParseUint(subject.Organization[0], 10, 64); err != nil {
			return Member{}, errors.New("the certificate's founding is not a number")
		}
	}
	if err := m.check(); err != nil {
		return Member{}, err
	}
	return m, nil
}

// Identity is a member's key and its current certificate. It is safe to share.
type Identity struct {
	trust   *Trust
	key     ed25519.PrivateKey
	current atomic.Pointer[credential]
	now     func() time.Time
}

type credential struct {
	member Member
	chain  tls.Certificate // the member's certificate, then the CA's
}

// NewIdentity joins a key to its certificate. An expired one is accepted, so that a member can start and renew it.
func NewIdentity(trust *Trust, key ed25519.PrivateKey, certDER []byte) (*Identity, error) {
	if len(key) != ed25519.PrivateKeySize {
		return nil, errors.New("the member's key is not an Ed25519 private key")
	}
	id := &Identity{trust: trust, key: key, now: time.Now}
	if err := id.Renew(certDER); err != nil {
		return nil, err
	}
	return id, nil
}

// UseClock sets the clock by which certificates are judged, its own and others'. Call it before the identity is shared.
func (id *Identity) UseClock(now func() time.Time) { id.now = now }

// Renew replaces the certificate for later handshakes.
// The new one must be of the same cluster and for the same key, and must be valid now if the current one is.
func (id *Identity) Renew(certDER []byte) error {
	if len(certDER) > maxCredentialBytes {
		return fmt.Errorf("the member's certificate is damaged: more than %d bytes", maxCredentialBytes)
	}
	leaf, err := x509.ParseCertificate(bytes.Clone(certDER))
	if err != nil {
		return fmt.Errorf("the member's certificate is damaged: %w", err)
	}
	if err := leaf.CheckSignatureFrom(id.trust.cert); err != nil {
		return fmt.Errorf("the member's certificate was not signed by this cluster: %w", err)
	}
	if key, ok := leaf.PublicKey.(ed25519.PublicKey); !ok || !key.Equal(id.key.Public()) {
		return errors.New("the member's certificate is for another key")
	}
	member, err := memberNamed(leaf.Subject)
	if err != nil {
		return err
	}
	if id.current.Load() != nil && id.Valid() && !validAt(leaf, id.now()) {
		return fmt.Errorf("the new certificate is for %s to %s: check the clocks", leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
	}
	id.current.Store(&credential{
		member: member,
		chain:  tls.Certificate{Certificate: [][]byte{leaf.Raw, id.trust.cert.Raw}, PrivateKey: id.key, Leaf: leaf},
	})
	return nil
}

// Member returns what the current certificate names.
func (id *Identity) Member() Member { return id.current.Load().member }

// Expires returns when the current certificate ends.
func (id *Identity) Expires() time.Time { return id.current.Load().chain.Leaf.NotAfter }

func validAt(leaf *x509.Certificate, now time.Time) bool {
	return !now.Before(leaf.NotBefore) && !now.After(leaf.NotAfter)
}

// Valid reports whether the current certificate has begun and not yet ended.
func (id *Identity) Valid() bool { return validAt(id.current.Load().chain.Leaf, id.now()) }

// RenewalDue reports whether the current certificate is not valid, or half its life is over.
func (id *Identity) RenewalDue() bool {
	leaf := id.current.Load().chain.Leaf
	issued := leaf.NotBefore.Add(clockSkew)
	return !id.Valid() || !id.now().Before(issued.Add(leaf.NotAfter.Sub(issued)/2))
}

// Trust returns the cluster that the member belongs to.
func (id *Identity) Trust() *Trust { return id.trust }
