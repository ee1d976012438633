package transport

import (
	"io"
	"net"
	"sync/atomic"
)

// Divertible is a socket whose writes can be sent elsewhere. It lies beneath TLS, whose writes block and do not survive a deadline,
// so that a server can later write to the connection without blocking.
type Divertible struct {
	net.Conn
	to atomic.Pointer[io.Writer]
}

// NewDivertible wraps a socket, which behaves as before until Divert.
func NewDivertible(socket net.Conn) *Divertible { return &Divertible{Conn: socket} }

// Divert gives all later writes to w.
func (d *Divertible) Divert(w io.Writer) { d.to.Store(&w) }

func (d *Divertible) Write(p []byte) (int, error) {
	if to := d.to.Load(); to != nil {
		return (*to).Write(p)
	}
	return d.Conn.Write(p)
}

// NetConn is the socket beneath.
func (d *Divertible) NetConn() net.Conn { return d.Conn }
