package web

import (
	"crypto/tls"
	"sync"
	"time"
)

// rereadEvery is how old the copy of a certificate's files may be.
const rereadEvery = time.Second

// CertificateFiles is a user's certificate and key. It follows their files, so a renewal needs no restart.
type CertificateFiles struct {
	certFile, keyFile string

	mu      sync.Mutex
	current *tls.Certificate
	read    time.Time
}

// LoadCertificate reads two PEM files.
func LoadCertificate(certFile, keyFile string) (*CertificateFiles, error) {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	return &CertificateFiles{certFile: certFile, keyFile: keyFile, current: &pair, read: time.Now()}, err
}

// Current keeps the last good pair while the files are missing or do not match, as they may in the middle of a renewal.
func (f *CertificateFiles) Current() *tls.Certificate {
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.read) >= rereadEvery {
		f.read = time.Now()
		if pair, err := tls.LoadX509KeyPair(f.certFile, f.keyFile); err == nil {
			f.current = &pair
		}
	}
	return f.current
}
