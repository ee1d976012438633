package web

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestTheTroubleOfACertificate(t *testing.T) {
	const day = 24 * time.Hour
	start, file := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), filepath.Join(t.TempDir(), "pair.pem")
	load := func(life time.Duration) *CertificateFiles {
		public, private, _ := ed25519.GenerateKey(nil)
		template := &x509.Certificate{NotBefore: start, NotAfter: start.Add(life)}
		certificate, _ := x509.CreateCertificate(rand.Reader, template, template, public, private)
		key, _ := x509.MarshalPKCS8PrivateKey(private)
		text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
		if err := os.WriteFile(file, text, 0o600); err != nil {
			t.Fatal(err)
		}
		files, err := LoadCertificate(file, file)
		if err != nil {
			t.Fatal(err)
		}
		return files
	}
	for _, c := range []struct {
		life, age time.Duration
		want      string
	}{
		{90 * day, 82 * day, ""},
		{90 * day, 84 * day, "expires at 2030-04-01T00:00:00Z"},
		{90 * day, 91 * day, "expired at 2030-04-01T00:00:00Z"},
		{90 * day, -day, "is not valid before 2030-01-01T00:00:00Z"},
		{day, 16 * time.Hour, ""},
		{day, 20 * time.Hour, "expires at 2030-01-02T00:00:00Z"},
	} {
		if got := load(c.life).Trouble(start.Add(c.age)); got != c.want {
			t.Errorf("at %v of %v the trouble is %q, want %q", c.age, c.life, got, c.want)
		}
	}

	files := load(90 * day)
	good := files.Current()
	if err := os.Remove(file); err != nil {
		t.Fatal(err)
	}
	files.read = time.Time{}
	if got := files.Trouble(start); !strings.Contains(got, "no such file") || files.Current() != good {
		t.Errorf("without its file the trouble is %q", got)
	}

	start = time.Now().Add(-2 * day)
	files = load(90 * day)
	good = files.Current()
	load(day)
	files.read = time.Time{}
	if got := files.Trouble(time.Now()); !strings.Contains(got, "has expired") || files.Current() != good {
		t.Errorf("renewed by one that has expired, the trouble is %q", got)
	}
}
