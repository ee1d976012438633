package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/ramify-mq/ramify/storage"
)

// writeWhole writes a file atomically: it gets its name only when all of it is on the disk. Only its owner can read it.
func writeWhole(path string, write func(*os.File) error) (size int64, err error) {
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return 0, fmt.Errorf("%s cannot be written: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	if err = write(file); err == nil {
		err = file.Sync()
	}
	written, statErr := file.Stat()
	if err = errors.Join(err, statErr, file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return 0, err
	}
	return written.Size(), storage.OS().SyncDir(filepath.Dir(path))
}

const (
	gitIgnoreFile = ".gitignore"
	tokensPattern = "*.token"
)

// ignoreTokensInGit adds a line for token files to the directory's .gitignore, which may be the user's own.
func ignoreTokensInGit(dir string) error {
	path := filepath.Join(dir, gitIgnoreFile)
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND|syscall.O_NOFOLLOW, 0o644)
	if errors.Is(err, syscall.ELOOP) {
		return fmt.Errorf("%s is a link, which git does not read: remove it, or give another --out", path)
	} else if err != nil {
		return err
	}
	defer file.Close()
	before, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	if slices.Contains(strings.Split(string(before), "\n"), tokensPattern) {
		return nil
	}
	line := tokensPattern + "\n"
	if len(before) > 0 && before[len(before)-1] != '\n' {
		line = "\n" + line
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
