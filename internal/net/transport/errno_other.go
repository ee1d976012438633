//go:build !windows

package transport

import "syscall"

const errRefused, errInUse = syscall.ECONNREFUSED, syscall.EADDRINUSE
