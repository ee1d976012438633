package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"
)

var (
	// ErrNotFound says that the log keeps no entry with the index asked for.
	ErrNotFound = errors.New("no such entry in the log")
	// ErrDiskFull is wrapped by every error that a lack of space caused.
	ErrDiskFull = errors.New("the disk is full")
	// ErrLocked says that another process holds the data directory.
	ErrLocked = errors.New("in use by another process")
	// ErrClosed is returned by calls on a closed Log or Dir.
	ErrClosed = errors.New("storage is closed")
)

// CorruptError reports that data which was once durable is missing or changed.
// It never matches fs.ErrNotExist, so a lost file cannot pass for an absent one.
type CorruptError struct {
	Path   string
	Reason string
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("%s is damaged: %s", e.Path, e.Reason)
}

func corruptf(path, format string, args ...any) error {
	return &CorruptError{Path: path, Reason: fmt.Sprintf(format, args...)}
}

// damagedPath returns the file that a CorruptError names, or "" for any other error.
func damagedPath(err error) string {
	if corrupt, ok := errors.AsType[*CorruptError](err); ok {
		return corrupt.Path
	}
	return ""
}

func isCorrupt(err error) bool { return damagedPath(err) != "" }

// damageIfLost classifies an error from reading a file that must exist in full.
func damageIfLost(path string, err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return corruptf(path, "the file is missing")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return corruptf(path, "the file is cut short")
	}
	return err
}

// markDiskFull makes the system's out-of-space errors match ErrDiskFull.
func markDiskFull(err error) error {
	full := errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
	if full && !errors.Is(err, ErrDiskFull) {
		return fmt.Errorf("%w: %w", ErrDiskFull, err)
	}
	return err
}
