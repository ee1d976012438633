package web

import (
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"time"
)

// rereadEvery is how old the copy of a certificate's files may be.
const rereadEvery = time.Second

// expiryNotice is how long before its end a certificate is in trouble, or a quarter of its life if that is less.
const expiryNotice = 7 * 24 * time.Hour

// CertificateFiles is a user's certificate and key. It follows their files, so a renewal needs no restart.
type CertificateFiles struct {
	certFile, keyFile string

	mu      sync.Mutex
	current *tls.Certificate
	read    time.Time
	// failure is why the last read of the files gave no pair.
	failure error
}

// LoadCertificate reads two PEM files.
func LoadCertificate(certFile, keyFile string) (*CertificateFiles, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	return &CertificateFiles{certFile: certFile, keyFile: keyFile, current: &pair, read: time.Now()}, err
}

// Current keeps the last good pair while the files are missing or do not match, as they may in the middle of a renewal,
// or have a certificate that is not valid now.
func (f *CertificateFiles) Current() *tls.Certificate {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reread()
	return f.current
}

func (f *CertificateFiles) reread() {
	if time.Since(f.read) < rereadEvery {
		return
	}
	pair, err := tls.LoadX509KeyPair(f.certFile, f.keyFile)
	f.read = time.Now()
	f.failure = err
	switch {
	case err != nil:
	case isValid(f.current, f.read) && !isValid(&pair, f.read):
		f.failure = errors.New("the new one has expired, or is not valid yet")
	default:
		f.current = &pair
	}
}

func isValid(pair *tls.Certificate, now time.Time) bool {
	return !now.Before(pair.Leaf.NotBefore) && !now.After(pair.Leaf.NotAfter)
}

// Trouble completes a sentence that starts with "the certificate", or is empty if all is well.
func (f *CertificateFiles) Trouble(now time.Time) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reread()
	leaf := f.current.Leaf
	end := leaf.NotAfter.Format(time.RFC3339)
	switch {
	case f.failure != nil:
		return fmt.Sprintf("was not renewed from its files (%v): the one in use lasts until %s, and a restart would lose it", f.failure, end)
	case now.After(leaf.NotAfter):
		return "expired at " + end
	case now.Before(leaf.NotBefore):
		return "is not valid before " + leaf.NotBefore.Format(time.RFC3339)
	case leaf.NotAfter.Sub(now) < min(expiryNotice, leaf.NotAfter.Sub(leaf.NotBefore)/4):
		return "expires at " + end
	}
	return ""
}
