package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

// The sizes of an RSA key. The largest bounds the work that a stranger's token can cost.
const minRSABits, maxRSABits = 2048, 4096

// IssuerKey is a public key with which an issuer's tokens are verified.
type IssuerKey struct {
	// Type is "Ed25519", "P-256", or "RSA-" and the number of bits.
	Type   string
	public crypto.PublicKey
	// methods has the algorithms of this kind of key, by the names that a token's header may give.
	methods map[string]jwt.SigningMethod
}

var (
	// RFC 9864 gives EdDSA with this curve the name Ed25519.
	ed25519Methods = map[string]jwt.SigningMethod{"EdDSA": jwt.SigningMethodEdDSA, "Ed25519": jwt.SigningMethodEdDSA}
	p256Methods    = map[string]jwt.SigningMethod{"ES256": jwt.SigningMethodES256}
	rsaMethods     = map[string]jwt.SigningMethod{
		"RS256": jwt.SigningMethodRS256, "RS384": jwt.SigningMethodRS384, "RS512": jwt.SigningMethodRS512,
		"PS256": jwt.SigningMethodPS256, "PS384": jwt.SigningMethodPS384, "PS512": jwt.SigningMethodPS512,
	}
)

var (
	errKeyType    = errors.New("the key is damaged or of another kind: use Ed25519, P-256 or RSA")
	errPrivateKey = errors.New("that is a private key, which must stay with whoever signs the tokens: " +
		"give its public half, from `openssl pkey -in private.pem -pubout`")
	errNoKey = errors.New("there is no whole public key in PEM, from -----BEGIN PUBLIC KEY----- to -----END PUBLIC KEY-----: " +
		"convert a key that is in another form, such as DER, JWK or OpenSSH's")
)

// ParseIssuerKey reads the DER of a SubjectPublicKeyInfo, and refuses a key that no issuer may have.
func ParseIssuerKey(der []byte) (IssuerKey, error) {
	public, err := x509.ParsePKIXPublicKey(der)
	if err != nil {
		return IssuerKey{}, errKeyType
	}
	switch key := public.(type) {
	case ed25519.PublicKey:
		return IssuerKey{"Ed25519", key, ed25519Methods}, nil
	case *ecdsa.PublicKey:
		if key.Curve != elliptic.P256() {
			return IssuerKey{}, fmt.Errorf("the key is on the curve %s: use Ed25519, P-256 or RSA", key.Params().Name)
		}
		return IssuerKey{"P-256", key, p256Methods}, nil
	case *rsa.PublicKey:
		bits := key.N.BitLen()
		if bits < minRSABits || bits > maxRSABits {
			return IssuerKey{}, fmt.Errorf("the RSA key has %d bits: use one of %d to %d", bits, minRSABits, maxRSABits)
		}
		return IssuerKey{fmt.Sprint("RSA-", bits), key, rsaMethods}, nil
	}
	return IssuerKey{}, errKeyType
}

// ReadIssuerKey takes the PEM of a public key or of a certificate, and returns the key in the form that ParseIssuerKey reads.
// Of a chain of certificates, the first counts.
func ReadIssuerKey(text string) (der []byte, err error) {
	if strings.Contains(text, "PRIVATE KEY-----") {
		return nil, errPrivateKey
	}
	// A key that was copied from a web page or from YAML is often indented.
	var unindented []byte
	for line := range strings.FieldsFuncSeq(strings.TrimPrefix(text, "\ufeff"), func(r rune) bool { return r == '\r' || r == '\n' }) {
		unindented = fmt.Appendln(unindented, strings.TrimSpace(line))
	}
	block, rest := pem.Decode(unindented)
	if block == nil {
		return nil, errNoKey
	}
	if second, _ := pem.Decode(rest); second != nil && (block.Type != pemCertificate || second.Type != pemCertificate) {
		return nil, errors.New("there is more than one key: give each by itself")
	}
	public, err := publicKeyIn(block)
	if err != nil {
		return nil, fmt.Errorf("%w (%w)", errKeyType, err)
	}
	der, err = x509.MarshalPKIXPublicKey(public)
	if err != nil {
		return nil, errKeyType
	}
	_, err = ParseIssuerKey(der)
	return der, err
}

func publicKeyIn(block *pem.Block) (crypto.PublicKey, error) {
	switch block.Type {
	case pemPublicKey:
		return x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		return x509.ParsePKCS1PublicKey(block.Bytes)
	case pemCertificate:
		certificate, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, err
		}
		return certificate.PublicKey, nil
	}
	return nil, fmt.Errorf("its PEM says %.40q", block.Type)
}

const pemPublicKey = "PUBLIC KEY"

// NewIssuerKeys makes an Ed25519 pair, as PEM. The private key is in PKCS #8, which JWT libraries read.
func NewIssuerKeys() (public, private string, err error) {
	publicKey, privateKey, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return "", "", fmt.Errorf("make a key: %w", err)
	}
	// Neither fails for Ed25519.
	publicDER, _ := x509.MarshalPKIXPublicKey(publicKey)
	privateDER, _ := x509.MarshalPKCS8PrivateKey(privateKey)
	public = string(pem.EncodeToMemory(&pem.Block{Type: pemPublicKey, Bytes: publicDER}))
	private = string(pem.EncodeToMemory(&pem.Block{Type: pemKey, Bytes: privateDER}))
	return public, private, nil
}
