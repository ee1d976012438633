package auth

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"
)

// ALPN is the name by which a TLS handshake asks for Ramify's own protocol.
const ALPN = "ramify"

// ErrForeignCluster ends a handshake with a server that the expected CA did not certify.
var ErrForeignCluster = errors.New("the server belongs to another cluster than the token: check the address, or get a token from that cluster")

// ServerTLS returns the configuration with which a member listens. A client need not show a certificate, but one that
// it shows must be a member's.
func ServerTLS(id *Identity) *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		NextProtos: []string{ALPN},
		// A resumed session would outlive the certificates that it was made with.
		SessionTicketsDisabled: true,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return &id.current.Load().chain, nil
		},
		Time:       id.now,
		ClientAuth: tls.VerifyClientCertIfGiven,
		ClientCAs:  poolOf(id.trust.cert),
		VerifyConnection: func(cs tls.ConnectionState) error {
			if len(cs.PeerCertificates) == 0 {
				return nil
			}
			_, err := memberNamed(cs.PeerCertificates[0].Subject)
			return err
		},
	}
}

// ClientTLS returns the configuration for dialling any member of the cluster with that fingerprint. id may be nil.
// While its certificate is not valid none is shown, so the member can still connect, as a token's holder, to renew it.
func ClientTLS(fingerprint string, id *Identity) *tls.Config {
	now := time.Now
	if id != nil {
		now = id.now
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13,
		NextProtos: []string{ALPN},
		// The standard check wants a host name and roots known beforehand. VerifyConnection takes its place.
		InsecureSkipVerify: true,
		VerifyConnection: func(cs tls.ConnectionState) error {
			return verifyServer(cs.PeerCertificates, fingerprint, now())
		},
		GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			if id == nil || !id.Valid() {
				return &tls.Certificate{}, nil
			}
			return &id.current.Load().chain, nil
		},
	}
}

func verifyServer(chain []*x509.Certificate, fingerprint string, now time.Time) error {
	ca := slices.IndexFunc(chain, func(cert *x509.Certificate) bool { return fingerprintOf(cert) == fingerprint })
	if ca < 0 {
		return ErrForeignCluster
	}
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: poolOf(chain[ca]), CurrentTime: now}); err != nil {
		if _, unsigned := errors.AsType[x509.UnknownAuthorityError](err); unsigned {
			return ErrForeignCluster
		}
		return fmt.Errorf("the server's certificate is not valid (check both clocks): %w", err)
	}
	_, err := memberNamed(chain[0].Subject)
	return err
}

// PeerMember returns the member at the far end, if it showed a certificate. The handshake must have been made with
// [ServerTLS] or [ClientTLS], which do the verifying.
func PeerMember(cs tls.ConnectionState) (Member, bool) {
	if !cs.HandshakeComplete || len(cs.PeerCertificates) == 0 {
		return Member{}, false
	}
	member, err := memberNamed(cs.PeerCertificates[0].Subject)
	return member, err == nil
}

func poolOf(ca *x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(ca)
	return pool
}
