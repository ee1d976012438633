//go:build !linux && !darwin

package transport

import (
	"net"
	"syscall"
)

// limitUnsent does nothing: this system has no limit on unsent bytes apart from the size of the send buffer.
func limitUnsent(net.Conn) {}

// limitSegments does nothing, and leaves the size of segments to this system.
func limitSegments(string, string, syscall.RawConn) error { return nil }
