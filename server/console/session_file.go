package console

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io/fs"
	"sync"
	"time"

	"go.uber.org/zap"
)

const sessionFileName = "console"

// Files is a directory of small files, each replaced whole and durably. One that was never written gives fs.ErrNotExist.
type Files interface {
	ReadFile(name string) ([]byte, error)
	WriteFile(name string, data []byte) error
}

// savedSession is what outlasts a restart. The server has the sealed token but not its key, which comes from the session's secret.
// The browser has that secret, and is never sent the token in any form.
type savedSession struct {
	SealedToken []byte `json:"sealed_token"`
	// Ends moves on with each use, up to Latest.
	Ends   time.Time `json:"ends"`
	Latest time.Time `json:"latest"`
}

func cipherOf(secret string) (cipher.AEAD, error) {
	key, err := hkdf.Key(sha256.New, []byte(secret), nil, "ramify console session", 32)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func sealToken(secret, token string) ([]byte, error) {
	aead, err := cipherOf(secret)
	if err != nil {
		return nil, err
	}
	return aead.Seal(nil, nil, []byte(token), nil), nil
}

func unsealToken(secret string, sealed []byte) (string, error) {
	aead, err := cipherOf(secret)
	if err != nil {
		return "", err
	}
	token, err := aead.Open(nil, nil, sealed, nil)
	return string(token), err
}

// sessionFile keeps the sessions, by the digests of their secrets. Without files it keeps nothing.
type sessionFile struct {
	files  Files
	logger *zap.Logger

	// mu is held during a write.
	mu      sync.Mutex
	written []byte
}

func newSessionFile(config Config) *sessionFile {
	return &sessionFile{files: config.Files, logger: cmp.Or(config.Logger, zap.NewNop()), written: []byte("{}")}
}

// load gives no sessions if the file is damaged, which costs their users only a new sign-in.
func (f *sessionFile) load() (saved map[digest]savedSession) {
	if f.files == nil {
		return nil
	}
	data, err := f.files.ReadFile(sessionFileName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	f.written = data
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	if err != nil {
		f.logger.Warn("the console's sessions cannot be read, so its users must sign in again", zap.Error(err))
		return nil
	}
	return saved
}

// save takes the snapshot only when its turn has come, so that an older one never replaces a newer.
func (f *sessionFile) save(snapshot func() map[digest]savedSession) error {
	if f.files == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	data, err := json.Marshal(snapshot())
	if err != nil || bytes.Equal(data, f.written) {
		return err
	}
	f.written = nil
	if err := f.files.WriteFile(sessionFileName, data); err != nil {
		f.logger.Warn("the console's sessions were not saved", zap.Error(err))
		return err
	}
	f.written = data
	return nil
}
