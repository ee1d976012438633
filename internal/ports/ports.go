// Package ports reserves loopback ports for servers that stop and start again, in tests, benchmarks and the demo.
//
// A port that the kernel picks is no good for that: while its server is down, the kernel may give it to any other
// socket. So these ports are below the kernel's ephemeral range, which starts at 32768 on Linux and 49152 on macOS.
// All processes that use this package keep out of each other's way, with no file to share or to clean up.
package ports

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"syscall"
)

// A server listens on one port for UDP and TCP, and by default for HTTP on the TCP port 1000 above. So bands of
// 1000 ports alternate: 20000 to 20999 are for servers, 21000 to 21999 for their HTTP, and so on up to 29999.
const (
	first     = 20000
	httpAbove = 1000
	bands     = 5
	count     = bands * httpAbove
)

// Reservation is one port for both UDP and TCP, together with the TCP port 1000 above it.
type Reservation struct {
	// Port is the number, and Addr is that port on 127.0.0.1.
	Port int
	Addr string

	// lock is bound to the UDP port 1000 above, which no server needs. The kernel lets only one socket have it,
	// and frees it however this process ends.
	lock net.PacketConn
}

// Reserve finds a port that is neither reserved nor in use. The caller releases it when its server has stopped for good.
func Reserve() (*Reservation, error) {
	// A random start makes it unlikely that a port is used again while clients of its last server still dial it.
	return reserveFrom(rand.IntN(count))
}

func reserveFrom(start int) (r *Reservation, err error) {
	for i := range count {
		r, err = reserve(portAt((start + i) % count))
		if err == nil {
			return r, nil
		}
	}
	return nil, fmt.Errorf("no loopback port from %d to %d can be reserved: %w", first, portAt(count-1), err)
}

func portAt(index int) int { return first + index/httpAbove*2*httpAbove + index%httpAbove }

func reserve(port int) (*Reservation, error) {
	lock, err := net.ListenPacket("udp", addrOf(port+httpAbove))
	if err != nil {
		return nil, err
	}
	// A program may listen without a reservation.
	err = cmp.Or(tryBind(syscall.SOCK_DGRAM, port), tryBind(syscall.SOCK_STREAM, port), tryBind(syscall.SOCK_STREAM, port+httpAbove))
	if err != nil {
		lock.Close()
		return nil, err
	}
	return &Reservation{Port: port, Addr: addrOf(port), lock: lock}, nil
}

// tryBind binds a socket and closes it. It holds off forks meanwhile, which rules out package net: a child would keep
// its copy of the socket until its exec, and so could keep the server from the port.
func tryBind(socketType, port int) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, socketType, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(socket)
	return syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
}

func addrOf(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

// Release lets others reserve the port. It may be called more than once.
func (r *Reservation) Release() { r.lock.Close() }

// Test is the part of testing.TB that For needs. Importing testing would link it into the ramify program.
type Test interface {
	Helper()
	Fatal(args ...any)
	Cleanup(func())
}

// For reserves a port until the test ends, and returns its address.
func For(t Test) string {
	t.Helper()
	r, err := Reserve()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Release)
	return r.Addr
}
