package transport

import (
	"encoding/binary"
	"net"
	"net/netip"
	"strconv"

	"golang.org/x/sys/unix"
)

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
