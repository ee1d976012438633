package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

// maxKeyFileBytes has room for a chain of certificates.
const maxKeyFileBytes = 64 << 10

// addWithNewKey adds an issuer with a fresh pair of keys, and prints the private one unless it has a file to save it in.
// It replaces no issuer and no file, and leaves no issuer whose key is lost.
func addWithNewKey(ctx context.Context, admin client.Admin, settings client.IssuerSettings, file string, asJSON bool) error {
	issuers, err := admin.Issuers(ctx)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(issuers, func(other client.Issuer) bool { return other.Name == settings.Name }) {
		return usageErrorf(`issuer %s exists, and a new key would end all its tokens: give its public key with --key, or first run "ramify issuer rm %[1]s"`, settings.Name)
	}
	public, private, err := auth.NewIssuerKeys()
	if err != nil {
		return err
	}
	settings.Keys = []string{public}
	if file != "" {
		if err := savePrivateKey(file, private); err != nil {
			return usageErrorf("--save-key: %v", err)
		}
		private = ""
	}
	added, err := admin.AddIssuer(ctx, settings)
	if file != "" && errors.Is(err, client.ErrRefused) {
		_ = os.Remove(file)
	}
	if err != nil {
		return err
	}
	err = addedIssuer{added, private}.print(asJSON)
	if err != nil && file == "" {
		return errors.Join(fmt.Errorf("the key could not be printed, so the issuer is not kept: %w", err), admin.RemoveIssuer(ctx, settings.Name))
	}
	return err
}

func savePrivateKey(name, key string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(key)
	err = errors.Join(err, file.Sync(), file.Close())
	if err != nil {
		_ = os.Remove(name)
	}
	return err
}

func readKeyFiles(files []string) (public []string, err error) {
	for _, file := range files {
		text, err := readKeyFile(file)
		if err != nil {
			return nil, usageErrorf("--key %.100s: %v", file, err)
		}
		public = append(public, text)
	}
	return public, nil
}

func readKeyFile(name string) (string, error) {
	if strings.Contains(name, "-----BEGIN") {
		return "", errors.New("give the name of the key's file, and not its text")
	}
	file, err := os.Open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	// PowerShell's > writes UTF-16.
	decoded := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	text, err := io.ReadAll(io.LimitReader(decoded, maxKeyFileBytes+1))
	if err != nil {
		return "", err
	}
	if len(text) > maxKeyFileBytes {
		return "", fmt.Errorf("the file is larger than %s, so it is not a key", sizeText(maxKeyFileBytes))
	}
	_, err = auth.ReadIssuerKey(string(text))
	return string(text), err
}
