package transport

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strconv"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// udpSocket is a UDP socket that quic-go reads through ReadBatch and writes through WriteMsgUDP.
//
// Its system calls cannot block, so they are made without telling Go's scheduler. Telling it wakes its monitor thread,
// which costs a process that is mostly idle more than the call does.
type udpSocket struct {
	*net.UDPConn
	udpReader
}

// packetConn asks the kernel to keep a sender's run of packets in one piece (GRO). One that cannot gives them singly.
func packetConn(socket *net.UDPConn, heard func()) net.PacketConn {
	raw, err := socket.SyscallConn()
	if err != nil {
		return socket
	}
	_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_GRO, 1) })
	s := &udpSocket{UDPConn: socket, udpReader: udpReader{raw: raw, heard: heard}}
	s.call = s.receive
	return s
}

// udpSend is the arguments and the result of one sendmsg.
type udpSend struct {
	header unix.Msghdr
	data   unix.Iovec
	to     socketAddr
	errno  syscall.Errno
	// call is send, bound once so that a packet allocates nothing.
	call func(fd uintptr)
}

var udpSends = sync.Pool{New: func() any {
	s := new(udpSend)
	s.call = s.send
	return s
}}

func (s *udpSend) send(fd uintptr) {
	_, _, s.errno = unix.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&s.header)), 0)
}

// WriteMsgUDP leaves all but plain success to the standard library, which waits for room and words the errors.
func (s *udpSocket) WriteMsgUDP(p, control []byte, to *net.UDPAddr) (n, controlBytes int, err error) {
	if to.Zone == "" && s.trySend(p, control, to) {
		return len(p), len(control), nil
	}
	return s.UDPConn.WriteMsgUDP(p, control, to)
}

// trySend takes no lock, so the connections of one listener send side by side.
func (s *udpSocket) trySend(p, control []byte, to *net.UDPAddr) bool {
	send := udpSends.Get().(*udpSend)
	defer udpSends.Put(send)
	send.data.Base = unsafe.SliceData(p)
	send.data.SetLen(len(p))
	send.header = unix.Msghdr{Name: &send.to[0], Namelen: send.to.set(to.AddrPort()), Iov: &send.data, Iovlen: 1, Control: unsafe.SliceData(control)}
	send.header.SetControllen(len(control))
	return s.raw.Control(send.call) == nil && send.errno == 0
}

// socketAddr is the kernel's form of an address. The port is big-endian, and the family and the zone are native.
//
//	IPv4: | family: 2 | port: 2 | address: 4 | zeros: 8 |
//	IPv6: | family: 2 | port: 2 | flow: 4 | address: 16 | zone: 4 |
type socketAddr [unix.SizeofSockaddrInet6]byte

// set returns the size that it used. A socket for both families takes either form.
func (a *socketAddr) set(to netip.AddrPort) (size uint32) {
	*a = socketAddr{}
	binary.BigEndian.PutUint16(a[2:], to.Port())
	if ip := to.Addr().Unmap(); ip.Is4() {
		binary.NativeEndian.PutUint16(a[:], unix.AF_INET)
		*(*[4]byte)(a[4:]) = ip.As4()
		return unix.SizeofSockaddrInet4
	}
	binary.NativeEndian.PutUint16(a[:], unix.AF_INET6)
	*(*[16]byte)(a[8:]) = to.Addr().As16()
	return unix.SizeofSockaddrInet6
}

func (a *socketAddr) udpAddr() *net.UDPAddr {
	ip := netip.AddrFrom4([4]byte(a[4:]))
	if binary.NativeEndian.Uint16(a[:]) == unix.AF_INET6 {
		ip = netip.AddrFrom16([16]byte(a[8:]))
		if zone := binary.NativeEndian.Uint32(a[24:]); zone != 0 {
			ip = ip.WithZone(strconv.FormatUint(uint64(zone), 10))
		}
	}
	return net.UDPAddrFromAddrPort(netip.AddrPortFrom(ip, binary.BigEndian.Uint16(a[2:])))
}
