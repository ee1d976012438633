package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/ports"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// newPair makes a certificate for 90 days, of which some are left, and its key.
func newPair(t *testing.T, daysLeft int) (certificate, key string) {
	public, private, _ := ed25519.GenerateKey(nil)
	end := time.Now().AddDate(0, 0, daysLeft)
	template := &x509.Certificate{NotBefore: end.AddDate(0, 0, -90), NotAfter: end}
	certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: Must(x509.CreateCertificate(rand.Reader, template, template, public, private))(t)}))
	return certificate, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: Must(x509.MarshalPKCS8PrivateKey(private))(t)}))
}

func TestABadRenewalIsAWarningInTheLogAndInStatus(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	certificate, key := newPair(t, 60)
	flags := []string{"--http", "127.0.0.1:0", "--tls-cert", u.writeFile("cert.pem", certificate), "--tls-key", u.writeFile("key.pem", key)}
	node := u.serve(append([]string{"serve", "--listen", ports.For(t)}, flags...)...)
	token := u.run("invite", "proxy")
	inner := u.serve("proxy", "--join", token, "--listen", ports.For(t))
	edge := u.serve(append([]string{"proxy", "--join", token, "--listen", ports.For(t), "--name", "edge", "--upstream", inner.addr()}, flags...)...)
	warnings := func() (details []string) {
		for _, warning := range jsonOf[client.Status](u, "status").Warnings {
			if warning.Kind == "bad_certificate" {
				details = append(details, warning.Detail)
			}
		}
		time.Sleep(statusPollInterval)
		return details
	}

	certificate, key = newPair(t, 89)
	u.writeFile("cert.pem", certificate)
	node.awaitText(&node.stderr, "does not match")
	edge.awaitText(&edge.stderr, "does not match")
	u.await("both warnings", func() bool { return len(warnings()) == 2 })
	u.contains(strings.Join(warnings(), "\n"), "node node-1 was not renewed", "proxy edge was not renewed", "does not match")

	u.check(os.Rename(u.writeFile("new.pem", key), flags[5]))
	u.await("no warning", func() bool { return len(warnings()) == 0 })
	node.awaitText(&node.stderr, "is good again")
}
