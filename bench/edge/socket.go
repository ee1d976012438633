// Package edge is the load of end users: light WebSocket clients, each with a token of its own, and the workload users.
package edge

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"

	"github.com/ramify-mq/ramify/cmd/ramify/bench/load"
)

const (
	// greetingPatience runs from the dial until Greeted is called.
	greetingPatience = 30 * time.Second
	// readBufferBytes holds the frame of one small message, so that it takes one read.
	readBufferBytes = 512
	// bindAddressNoPort is Linux's IP_BIND_ADDRESS_NO_PORT.
	bindAddressNoPort = 24
)

// Endpoint is where WebSockets are opened.
type Endpoint struct {
	URL string
	TLS *tls.Config
	// Source, if not nil, is the address that they come from on Linux. Each source has its own ephemeral ports.
	Source net.IP
}

// Socket is a WebSocket of binary frames. One goroutine uses it at a time.
type Socket struct {
	conn   net.Conn
	reader *bufio.Reader
	// forget stops waiting for the end of the socket's context.
	forget func() bool
}

// Dial opens a socket, which closes when ctx ends.
func (e Endpoint) Dial(ctx context.Context, subprotocol string) (*Socket, error) {
	dialer := ws.Dialer{Protocols: []string{subprotocol}, TLSConfig: e.TLS, Timeout: greetingPatience}
	if e.Source != nil && runtime.GOOS == "linux" {
		dialer.NetDial = (&net.Dialer{LocalAddr: &net.TCPAddr{IP: e.Source}, Control: choosePortLate}).DialContext
	}
	conn, early, _, err := dialer.Dial(ctx, e.URL)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", e.URL, err)
	}
	s := &Socket{conn: conn, reader: early, forget: context.AfterFunc(ctx, func() { conn.Close() })}
	if early == nil {
		s.reader = bufio.NewReaderSize(conn, readBufferBytes)
	}
	_ = conn.SetDeadline(time.Now().Add(greetingPatience))
	return s, nil
}

// choosePortLate leaves the port to connect. One that bind has chosen is lost to every other dial on the machine.
func choosePortLate(_, _ string, socket syscall.RawConn) (err error) {
	if failure := socket.Control(func(fd uintptr) { err = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_IP, bindAddressNoPort, 1) }); failure != nil {
		return failure
	}
	return err
}

// Greeted lets the socket be silent from now on.
func (s *Socket) Greeted() { _ = s.conn.SetDeadline(time.Time{}) }

// Send writes one frame.
func (s *Socket) Send(payload []byte) error {
	return wsutil.WriteClientBinary(s.conn, payload)
}

// Receive returns the next frame, and answers pings meanwhile.
func (s *Socket) Receive() ([]byte, error) {
	return wsutil.ReadServerBinary(struct {
		io.Reader
		io.Writer
	}{s.reader, s.conn})
}

// Close may be called more than once.
func (s *Socket) Close() {
	s.forget()
	s.conn.Close()
}

// Follow starts a connection's loop at once, so that pings are answered while others connect. The loop asks for
// its tally when it has something to count, and so waits for the run. hangUp must end the loop.
func Follow(hangUp func(), loop func(tally func() *load.Tally) error) load.Consumer {
	given, ended := make(chan *load.Tally, 1), make(chan error, 1)
	go func() { ended <- loop(sync.OnceValue(func() *load.Tally { return <-given })) }()
	return func(ctx context.Context, tally *load.Tally) error {
		given <- tally
		defer context.AfterFunc(ctx, hangUp)()
		return <-ended
	}
}
