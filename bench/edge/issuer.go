package edge

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

const issuerName = "bench"

// Issuer signs end users' tokens as an application's backend does. It uses P-256, which Centrifugo takes too.
type Issuer struct{ key *ecdsa.PrivateKey }

// NewIssuer makes a key. Only a failure of the system's randomness could stop it, and that ends the program.
func NewIssuer() Issuer {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return Issuer{key}
}

// MarshalBinary gives the private key, for another load process.
func (i Issuer) MarshalBinary() ([]byte, error) { return i.key.Bytes() }

// UnmarshalBinary undoes MarshalBinary.
func (i *Issuer) UnmarshalBinary(data []byte) (err error) {
	i.key, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), data)
	return err
}

// PublicKey is in PEM.
func (i Issuer) PublicKey() string {
	der, _ := x509.MarshalPKIXPublicKey(&i.key.PublicKey)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}

// AddTo lets the issuer's users read a cluster's broadcasts and streams.
func (i Issuer) AddTo(ctx context.Context, cluster *launch.Cluster, binary string) error {
	keyFile := filepath.Join(filepath.Dir(cluster.AdminTokenFile), "issuer.pem")
	if err := os.WriteFile(keyFile, []byte(i.PublicKey()), 0o600); err != nil {
		return err
	}
	add := exec.CommandContext(ctx, binary, "issuer", "add", issuerName, "--key", keyFile, "--get", "broadcast,stream")
	add.Env = []string{"RAMIFY_TOKEN=" + cluster.AdminToken}
	if output, err := add.CombinedOutput(); err != nil {
		return fmt.Errorf("adding an issuer: %w: %s", err, output)
	}
	return nil
}

// Sign makes a user's token, with one claim that says what it may do.
func (i Issuer) Sign(user int, claim string, rights any) (string, error) {
	claims := jwt.MapClaims{"iss": issuerName, "sub": fmt.Sprint("user-", user), "exp": time.Now().Add(time.Hour).Unix(), claim: rights}
	return jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(i.key)
}

// Token makes a user's token for Ramify, with one grant to get.
func (i Issuer) Token(user int, grant string) (string, error) {
	return i.Sign(user, "ramify", map[string][]string{"get": {grant}})
}
