package auth

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"strconv"
	"time"
)

const (
	pemCertificate = "CERTIFICATE"
	pemKey         = "PRIVATE KEY"

	// maxCredentialBytes bounds a certificate, or a file of them. Ours are under 1 KiB.
	maxCredentialBytes = 8 << 10
)

// Trust is the certificate of a cluster's CA, without its key: enough to check, not to sign. It is immutable.
type Trust struct {
	cert        *x509.Certificate
	key         ed25519.PublicKey
	fingerprint string
}

func parseTrust(der []byte) (*Trust, error) {
	cert, err := x509.ParseCertificate(der)
	if err == nil {
		err = cert.CheckSignatureFrom(cert)
	}
	if err != nil {
		return nil, fmt.Errorf("the cluster's certificate is damaged: %w", err)
	}
	key, ok := cert.PublicKey.(ed25519.PublicKey)
	if !ok {
		return nil, errors.New("the cluster's certificate has no Ed25519 key")
	}
	return &Trust{cert: cert, key: key, fingerprint: fingerprintOf(cert)}, nil
}

// Marshal returns the certificate as PEM.
func (t *Trust) Marshal() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: pemCertificate, Bytes: t.cert.Raw})
}

// UnmarshalTrust reads what [Trust.Marshal] wrote.
func UnmarshalTrust(data []byte) (*Trust, error) {
	blocks, err := decodePEM(data, pemCertificate)
	if err != nil {
		return nil, fmt.Errorf("the cluster's certificate is damaged: %w", err)
	}
	return parseTrust(blocks[0])
}

// Fingerprint names the cluster: the SHA-256 of the certificate, in URL-safe base64.
func (t *Trust) Fingerprint() string { return t.fingerprint }

// Made returns when the cluster's CA was created. The certificate's subject records that.
// One of the first release has no such record, and became valid a day before it was made.
func (t *Trust) Made() time.Time {
	if seconds, err := strconv.ParseInt(t.cert.Subject.SerialNumber, 10, 64); err == nil {
		return time.Unix(seconds, 0).UTC()
	}
	return t.cert.NotBefore.Add(clockSkew)
}

func fingerprintOf(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.Raw)
	return base64.RawURLEncoding.EncodeToString(sum[:])
}

// decodePEM returns the contents of blocks of exactly these types, in this order.
func decodePEM(data []byte, types ...string) ([][]byte, error) {
	if len(data) > maxCredentialBytes {
		return nil, fmt.Errorf("more than %d bytes", maxCredentialBytes)
	}
	var contents [][]byte
	for _, want := range types {
		block, rest := pem.Decode(data)
		if block == nil || block.Type != want {
			return nil, fmt.Errorf("no %s block", want)
		}
		contents = append(contents, block.Bytes)
		data = rest
	}
	if len(bytes.TrimSpace(data)) > 0 {
		return nil, errors.New("more follows the last block")
	}
	return contents, nil
}
