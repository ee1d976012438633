package transport

import (
	"bytes"
	"net"
	"testing"
	"time"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

func TestRunsOfPacketsAreReadOneByOneWithTheirSenders(t *testing.T) {
	const packetBytes = 1000
	for _, loopback := range []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback} {
		t.Run(loopback.String(), func(t *testing.T) {
			open := func() *udpSocket {
				socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback})
				if err != nil {
					t.Skip(err)
				}
				t.Cleanup(func() { socket.Close() })
				s := packetConn(socket, func() {}).(*udpSocket)
				check(t, s.raw.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.IPPROTO_UDP, unix.UDP_SEGMENT, packetBytes) }))
				if err != nil {
					t.Skip(err)
				}
				return s
			}
			type packet struct {
				data []byte
				from string
			}
			var want []packet
			receiver, senders := open(), []*udpSocket{open(), open()}
			for i, size := range []int{10_500, 1, 3000, 1000, 1001, 20_000} {
				var run []byte
				for ; size > 0; size -= packetBytes {
					data := bytes.Repeat([]byte{byte(len(want))}, min(size, packetBytes))
					run, want = append(run, data...), append(want, packet{data, senders[i%2].LocalAddr().String()})
				}
				_, _, err := senders[i%2].WriteMsgUDP(run, nil, receiver.LocalAddr().(*net.UDPAddr))
				check(t, err)
			}

			check(t, receiver.SetReadDeadline(time.Now().Add(patience)))
			batch := make([]ipv4.Message, 8)
			for i := range batch {
				batch[i] = ipv4.Message{Buffers: [][]byte{make([]byte, 1452)}, OOB: make([]byte, maxControlBytes)}
			}
			for len(want) > 0 {
				for _, got := range batch[:must(receiver.ReadBatch(batch, 0))] {
					if !bytes.Equal(got.Buffers[0][:got.N], want[0].data) || got.Addr.String() != want[0].from {
						t.Fatalf("packet %d came with %d bytes from %v, not %d from %s", want[0].data[0], got.N, got.Addr, len(want[0].data), want[0].from)
					}
					want = want[1:]
				}
			}
		})
	}
}
