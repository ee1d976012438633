//go:build !linux && !darwin

package transport

import "net"

// limitUnsent does nothing: this system has no limit on unsent bytes apart from the size of the send buffer.
func limitUnsent(net.Conn) {}
