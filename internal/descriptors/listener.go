package descriptors

import (
	"net"
	"sync"
)

// Listen wraps a TCP or Unix listener, so that each socket that it accepts has a slot in the table until it is closed.
// While no slot is free it holds one socket, and the others wait in the kernel, where they cost no descriptor.
func (t *Table) Listen(inner net.Listener) net.Listener {
	if t == nil {
		return inner
	}
	return &listener{Listener: inner, table: t, closed: make(chan struct{})}
}

// Admit records what kind of peer has authenticated on a socket, or on TLS over one, so that the socket keeps its slot.
// An error is a refusal, to be passed on to the peer. A socket that was admitted before, or that is in no table, is not refused.
func Admit(conn net.Conn, kind Kind) error {
	if wrapper, ok := conn.(interface{ NetConn() net.Conn }); ok {
		return Admit(wrapper.NetConn(), kind)
	}
	if counted, ok := conn.(interface{ admit(Kind) error }); ok {
		return counted.admit(kind)
	}
	return nil
}

type listener struct {
	net.Listener
	table     *Table
	closed    chan struct{}
	closeOnce sync.Once
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	p := l.table.enter(conn.Close, l.closed)
	if p == nil {
		conn.Close()
		return nil, net.ErrClosed
	}
	if unix, ok := conn.(*net.UnixConn); ok {
		return &unixSocket{unix, p}, nil
	}
	return &tcpSocket{conn.(*net.TCPConn), p}, nil
}

func (l *listener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return l.Listener.Close()
}

// These embed the concrete types, whose other methods set options, close one direction and gather writes.
type (
	tcpSocket struct {
		*net.TCPConn
		*slot
	}
	unixSocket struct {
		*net.UnixConn
		*slot
	}
)

func (s *tcpSocket) Close() error  { return s.close() }
func (s *unixSocket) Close() error { return s.close() }
