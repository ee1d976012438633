package transport

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"syscall"
)

const (
	socketMode = 0o660
	// portablePathBytes is the longest socket path that every system takes.
	portablePathBytes = 103
)

// ListenUnix listens on a socket file that its owner and group may use, without TLS. It replaces a socket that nothing
// listens on, and no other file. Close removes the file.
func ListenUnix(path string, limits Limits) (Listener, error) {
	socket, err := bindUnix(path)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on socket %s: %w", path, err)
	}
	addr := unixScheme + path
	l := newListener(addr, limits)
	l.serveStreams(socket, func(ctx context.Context, accepted net.Conn) {
		l.offer(newUnixConn(accepted, addr), ctx.Done())
	})
	return l, nil
}

func bindUnix(path string) (net.Listener, error) {
	if err := removeStaleSocket(path); err != nil {
		return nil, err
	}
	socket, err := net.Listen("unix", path)
	if err != nil {
		return nil, blameLength(path, err)
	}
	if err := os.Chmod(path, socketMode); err != nil {
		socket.Close()
		return nil, err
	}
	return socket, nil
}

// blameLength explains the bare "invalid argument" that a long path gets.
func blameLength(path string, err error) error {
	if len(path) > portablePathBytes && errors.Is(err, syscall.EINVAL) {
		return fmt.Errorf("the path has %d bytes: choose one of at most %d, or a relative one", len(path), portablePathBytes)
	}
	return err
}

func removeStaleSocket(path string) error {
	info, err := os.Lstat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode()&fs.ModeSocket == 0:
		return errors.New("a file that is not a socket is there: move it, or choose another path")
	}
	live, err := net.DialTimeout("unix", path, handshakeTimeout)
	switch {
	case err == nil:
		live.Close()
		return errors.New("it is in use: stop the process that listens there, or choose another path")
	case !errors.Is(err, errRefused):
		return fmt.Errorf("it may be in use: %w", err)
	}
	return os.Remove(path)
}

func dialUnix(ctx context.Context, path string) (Conn, error) {
	dialer := net.Dialer{Timeout: handshakeTimeout}
	socket, err := dialer.DialContext(ctx, "unix", path)
	if errors.Is(err, errRefused) || errors.Is(err, fs.ErrNotExist) {
		return nil, errNothingListens
	}
	if err != nil {
		return nil, blameLength(path, err)
	}
	return newUnixConn(socket, unixScheme+path), nil
}

// newUnixConn names both ends by the listener's address, because a client's socket has none.
func newUnixConn(socket net.Conn, addr string) Conn {
	stream := &unixStream{}
	stream.open(socket, socket)
	return newStreamConn(stream, peerInfo{kind: KindUnix, addr: addr})
}

type unixStream struct {
	gatheringSocket
	// These are fields so that a write allocates nothing.
	parts  [2][]byte
	unsent net.Buffers
}

func (s *unixStream) writeChunk(header, payload []byte) error {
	s.parts = [2][]byte{header, payload}
	s.unsent = s.parts[:]
	_, err := s.unsent.WriteTo(s.Conn)
	clear(s.parts[:])
	return err
}

func (s *unixStream) layers() (io.Writer, *gatheringSocket) { return s, &s.gatheringSocket }
