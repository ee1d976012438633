//go:build !linux

package transport

import (
	"net"

	"golang.org/x/net/ipv4"
)

// udpSocket notices packets in both of the ways in which quic-go reads: in batches on Unix, and singly elsewhere.
type udpSocket struct {
	*net.UDPConn
	batches *ipv4.PacketConn
	heard   func()
}

func packetConn(socket *net.UDPConn, heard func()) net.PacketConn {
	return &udpSocket{UDPConn: socket, batches: ipv4.NewPacketConn(socket), heard: heard}
}

func (s *udpSocket) ReadBatch(packets []ipv4.Message, flags int) (n int, err error) {
	if n, err = s.batches.ReadBatch(packets, flags); err == nil {
		s.heard()
	}
	return n, err
}

func (s *udpSocket) ReadFrom(p []byte) (n int, from net.Addr, err error) {
	if n, from, err = s.UDPConn.ReadFrom(p); err == nil {
		s.heard()
	}
	return n, from, err
}
