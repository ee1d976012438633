package auth

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// certificateLifetime is how long a proxy's certificate lasts.
const certificateLifetime = 30 * 24 * time.Hour

// MemberHost is the host name in every member's certificate, for the HTTP clients that must check one.
const MemberHost = "ramify"

// clockSkew is how far a proxy's certificate is back-dated, so that a host whose clock is behind accepts a new one.
const clockSkew = 24 * time.Hour

// noExpiry is the date by which X.509 says "never". Every token pins the CA's certificate, so it cannot be replaced.
var noExpiry = time.Date(9999, time.December, 31, 23, 59, 59, 0, time.UTC)

// Authority is the cluster's CA with its key. Only nodes hold it. It is immutable.
type Authority struct {
	trust *Trust
	key   ed25519.PrivateKey
	// lifetime is how long a proxy's certificate lasts, or 0 for certificateLifetime.
	lifetime time.Duration
}

// NewAuthority makes the CA of a new cluster. Its certificate is valid at all times:
// it cannot be replaced, so dates from a wrong clock could never be corrected.
func NewAuthority(now time.Time) (*Authority, error) {
	public, key, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, fmt.Errorf("make the cluster's key: %w", err)
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "Ramify cluster", SerialNumber: strconv.FormatInt(now.Unix(), 10)},
		NotBefore:             time.Unix(0, 0),
		NotAfter:              noExpiry,
		KeyUsage:              x509.KeyUsageCertSign,
		IsCA:                  true,
		BasicConstraintsValid: true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return nil, fmt.Errorf("make the cluster's certificate: %w", err)
	}
	trust, err := parseTrust(der)
	if err != nil {
		return nil, err
	}
	return &Authority{trust: trust, key: key}, nil
}

// Marshal returns the certificate and then the key, as PEM. The result is a secret.
func (a *Authority) Marshal() []byte {
	der, err := x509.MarshalPKCS8PrivateKey(a.key)
	if err != nil {
		panic("auth: an Ed25519 key has no PKCS #8 form: " + err.Error())
	}
	return append(a.trust.Marshal(), pem.EncodeToMemory(&pem.Block{Type: pemKey, Bytes: der})...)
}

// UnmarshalAuthority reads what [Authority.Marshal] wrote.
func UnmarshalAuthority(data []byte) (*Authority, error) {
	blocks, err := decodePEM(data, pemCertificate, pemKey)
	if err != nil {
		return nil, fmt.Errorf("the cluster's certificate and key are damaged: %w", err)
	}
	trust, err := parseTrust(blocks[0])
	if err != nil {
		return nil, err
	}
	parsed, err := x509.ParsePKCS8PrivateKey(blocks[1])
	if err != nil {
		return nil, fmt.Errorf("the cluster's key is damaged: %w", err)
	}
	key, ok := parsed.(ed25519.PrivateKey)
	if !ok || !trust.key.Equal(key.Public()) {
		return nil, errors.New("the cluster's key does not belong to its certificate")
	}
	return &Authority{trust: trust, key: key}, nil
}

// Trust returns the public half of the authority.
func (a *Authority) Trust() *Trust { return a.trust }

// WithLifetime returns a copy of the authority that gives proxies' certificates another lifetime. 0 means the default.
func (a *Authority) WithLifetime(lifetime time.Duration) *Authority {
	return &Authority{trust: a.trust, key: a.key, lifetime: lifetime}
}

// Certify returns a certificate, in DER, which says that the holder of key is m. A proxy's lasts for certificateLifetime.
// A node's lasts as long as the CA's: a node holds the CA's key, so an expiry would add no safety, and a wrong clock could cut it off.
func (a *Authority) Certify(m Member, key ed25519.PublicKey, now time.Time) ([]byte, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	if len(key) != ed25519.PublicKeySize {
		return nil, fmt.Errorf("the key of %s is not an Ed25519 public key", m.Name)
	}
	template := &x509.Certificate{
		Subject:               m.subject(),
		DNSNames:              []string{MemberHost},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(cmp.Or(a.lifetime, certificateLifetime)),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}
	if m.Role == RoleNode {
		template.NotBefore, template.NotAfter = a.trust.cert.NotBefore, a.trust.cert.NotAfter
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.trust.cert, key, a.key)
	if err != nil {
		return nil, fmt.Errorf("certify %s: %w", m.Name, err)
	}
	return der, nil
}
