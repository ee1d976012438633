//go:build !linux && !darwin

package transport

import (
	"net"
	"syscall"
)

// LimitUnsent does nothing: this system has no limit on unsent bytes apart from the size of the send buffer.
func LimitUnsent(net.Conn) {}

// limitSegments does nothing, and leaves the size of segments to this system.
func limitSegments(string, string, syscall.RawConn) error { return nil }
