//go:build !windows

package transport

import (
	"errors"
	"syscall"
)

func isRefused(err error) bool { return errors.Is(err, syscall.ECONNREFUSED) }

func isInUse(err error) bool { return errors.Is(err, syscall.EADDRINUSE) }
