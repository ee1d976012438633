package main

import (
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/text/encoding/unicode"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

func TestAnIssuerIsAddedReplacedAndRemoved(t *testing.T) {
	u, _ := withNode(t)
	printed := u.run("issuer", "add", "shop", "--get", "state,stream/news?topic=eu.#")
	key, err := jwt.ParseEdPrivateKeyFromPEM([]byte(printed))
	u.check(err)
	if !strings.HasPrefix(printed, "-----BEGIN PRIVATE KEY-----\n") || !strings.HasSuffix(printed, "-----END PRIVATE KEY-----\n") {
		t.Errorf("more than the key was printed: %q", printed)
	}
	u.contains(squeezed(u.run("issuer", "ls")), "shop Ed25519:", "- state,stream/news?topic=eu.# no 100 20/s 64")
	token, err := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{"iss": "shop", "sub": "ann"}).SignedString(key)
	u.check(err)
	u.start("get", "state/board", "--token", token).exits(exitRefused, "an end user's")

	public, _, err := auth.NewIssuerKeys()
	u.check(err)
	fromPowerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(public)
	u.check(err)
	file := u.writeFile("public.pem", fromPowerShell)
	u.start("issuer", "add", "shop", "--key", u.writeFile("shop.key", printed)).exits(exitUsage, "a private key", "-pubout")
	u.start("issuer", "add", "shop", "--key", file, "--key", file, "--key", file).exits(exitRefused, "3 were given")
	u.start("issuer", "add", "shop", "--key", file, "--max-message-size", "1GiB").exits(exitRefused, "--max-message-size is from 1")
	u.start("issuer", "add", "shop", "--get", "state?topic=a").exits(exitUsage, "not a grant")

	added := jsonOf[addedIssuer](u, "issuer", "add", "shop", "--key", file, "--put", "stream", "--coherent",
		"--max-subscriptions", "1", "--max-put-rate", "2", "--max-message-size", "3")
	got := jsonOf[[]client.Issuer](u, "issuer", "ls")[0]
	if added.PrivateKey != "" || got.Keys[0].SHA256 != added.Keys[0].SHA256 || len(got.Get) != 0 || !got.Coherent ||
		[3]int{got.MaxSubscriptions, got.MaxPutRate, got.MaxMessageSize} != [3]int{1, 2, 3} {
		t.Errorf("add printed %+v, and ls %+v", added, got)
	}

	u.start("issuer", "rm", "shop").exits(exitUsage, "--yes")
	u.run("issuer", "rm", "shop", "--yes")
	u.start("issuer", "rm", "shop", "--yes").exits(exitRefused, "no issuer shop")
	u.same(u.run("issuer", "ls", "--json"), "[]\n")
}

func TestANewKeyReplacesNoIssuerAndNoFile(t *testing.T) {
	u, _ := withNode(t)
	file := filepath.Join(t.TempDir(), "shop.key")
	u.start("issuer", "add", "shop", "--save-key", file, "--max-message-size", "1GiB").exits(exitRefused, "--max-message-size")
	added := jsonOf[addedIssuer](u, "issuer", "add", "shop", "--get", "state", "--save-key", file)
	u.start("issuer", "add", "shop", "--get", "state").exits(exitUsage, "issuer shop exists")
	u.start("issuer", "add", "other", "--save-key", file).exits(exitUsage, "exists")

	saved, err := os.ReadFile(file)
	u.check(err)
	key, err := jwt.ParseEdPrivateKeyFromPEM(saved)
	u.check(err)
	public, err := x509.MarshalPKIXPublicKey(key.(ed25519.PrivateKey).Public())
	u.check(err)
	issuers := jsonOf[[]client.Issuer](u, "issuer", "ls")
	if len(issuers) != 1 || issuers[0].Keys[0].SHA256 != fmt.Sprintf("%x", sha256.Sum256(public)) || added.PrivateKey != "" {
		t.Errorf("add printed %+v, and ls %+v", added, issuers)
	}
}
