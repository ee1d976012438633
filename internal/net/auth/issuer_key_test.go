package auth_test

import (
	"bytes"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/internal/net/auth"
)

func asPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func TestAnIssuersKeyIsReadInItsUsualForms(t *testing.T) {
	want := publicDER(rsaKey())
	plain := asPEM("PUBLIC KEY", want)
	certificate := func(key any) string {
		return asPEM("CERTIFICATE", sure(x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, key, edKey)))
	}
	for form, text := range map[string]string{
		"PKIX":                    plain,
		"PKCS #1":                 asPEM("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(&rsaKey().PublicKey)),
		"a chain of certificates": certificate(rsaKey().Public()) + certificate(edKey.Public()),
		"from Windows":            "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"indented, under a title": "key: |\n  " + strings.ReplaceAll(strings.TrimSpace(plain), "\n", "\n  "),
	} {
		if got, err := auth.ReadIssuerKey(text); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s gave another key, or %v", form, err)
		}
	}
}

func TestAKeyThatAnIssuerCannotHaveIsRefusedWithItsReason(t *testing.T) {
	public := func(key any) string { return asPEM("PUBLIC KEY", sure(x509.MarshalPKIXPublicKey(key))) }
	rsaOf := func(bits int) string {
		return public(&rsa.PublicKey{N: new(big.Int).SetBit(big.NewInt(1), bits-1, 1), E: 65537})
	}
	good := public(edKey.Public())
	for text, reason := range map[string]string{
		asPEM("PRIVATE KEY", sure(x509.MarshalPKCS8PrivateKey(edKey))): "openssl pkey",
		good + asPEM("EC PRIVATE KEY", nil):                            "openssl pkey",
		rsaOf(2047):                                                    "has 2047 bits",
		rsaOf(4097):                                                    "has 4097 bits",
		public(sure(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)).Public()): "curve P-384",
		public(sure(ecdh.X25519().GenerateKey(rand.Reader)).Public()):          "another kind",
		asPEM("PUBLIC KEY", []byte("damaged")):                                 "damaged",
		good + good:                                                            "more than one",
		good[:len(good)-30]:                                                    "no whole public key",
		string(publicDER(edKey)):                                               "DER",
	} {
		if _, err := auth.ReadIssuerKey(text); err == nil || !strings.Contains(err.Error(), reason) {
			t.Errorf("%.60q gave %v, want %q", text, err, reason)
		}
	}
}
