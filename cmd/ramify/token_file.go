package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/ramify-mq/ramify/cmd/ramify/lines"
	"github.com/ramify-mq/ramify/internal/net/auth"
)

const adminTokenFile = "admin.token"

// defaultDataDir follows the XDG rule, by which a relative path in the variable is ignored.
func defaultDataDir() (string, error) {
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "ramify"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(home, ".local", "state", "ramify"), nil
}

// expandToken returns the token that was typed, or for @FILE the one in that file.
func expandToken(typed string) (string, error) {
	path, isFile := strings.CutPrefix(typed, "@")
	// No token has a slash.
	if !isFile && (strings.Contains(typed, "/") || strings.HasSuffix(typed, ".token")) {
		return "", usageErrorf("a file was given in the place of a token: write @ before its name")
	}
	if !isFile {
		return typed, nil
	}
	token, err := readTokenFile(path)
	return token, asUsage(err)
}

// errEmptyTokenFile keeps an empty file from passing for no token, with which a node would found a cluster of its own.
var errEmptyTokenFile = errors.New("the file is empty")

func readTokenFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the token: %w", err)
	}
	defer file.Close()
	line, err := lines.NewReader(file, auth.MaxTokenBytes).Next()
	if errors.Is(err, io.EOF) {
		err = errEmptyTokenFile
	} else if errors.Is(err, lines.ErrTooLong) {
		err = auth.ErrTokenMalformed
	}
	if err != nil {
		return "", fmt.Errorf("cannot read the token in %s: %w", path, err)
	}
	return strings.TrimSpace(string(line)), nil
}
