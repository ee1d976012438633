package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/storage"
)

const (
	gitIgnoreFile = ".gitignore"
	tokensPattern = "*.token"
)

// ignoreTokensInGit adds to the directory's .gitignore, which may be the user's own.
func ignoreTokensInGit(dir string) error {
	path := filepath.Join(dir, gitIgnoreFile)
	before, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if slices.Contains(strings.Split(string(before), "\n"), tokensPattern) {
		return nil
	}
	line := tokensPattern + "\n"
	if len(before) > 0 && before[len(before)-1] != '\n' {
		line = "\n" + line
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line)
	if err = errors.Join(err, file.Close()); err == nil {
		fmt.Fprintln(os.Stderr, "added", tokensPattern, "to", printableLines(path))
	}
	return err
}

// ignoreDataInGit keeps a data directory, which has the cluster's key, out of any repository that it is in.
// It leaves a .gitignore of the user's as it is.
func ignoreDataInGit(dir string) error {
	fsys, path := storage.OwnedLike(dir), filepath.Join(dir, gitIgnoreFile)
	if size, err := fsys.Size(path); err == nil && size > 0 {
		return nil
	}
	file, err := fsys.Create(path)
	if err != nil {
		return err
	}
	_, err = file.WriteAt([]byte("*\n"), 0)
	return errors.Join(err, file.Close())
}
