package transport

import (
	"encoding/binary"
	"net"
	"os"
	"runtime"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/net/ipv4"
	"golang.org/x/sys/unix"
)

const (
	// runsPerRead is how many datagrams, or runs of them, one system call takes.
	runsPerRead = 4
	maxRunBytes = 64 << 10
	// maxControlBytes is what quic-go has room for beside each packet.
	maxControlBytes = 128

	// packetsPerYield is how many of one sender's packets are read before other goroutines get to run. quic-go queues only 256.
	packetsPerYield = 96
)

// udpReader reads runs, which are packets of one sender that the kernel has joined, and cuts them up. One goroutine uses it.
type udpReader struct {
	raw   syscall.RawConn
	heard func()
	// call is receive, bound once.
	call  func(fd uintptr) bool
	errno syscall.Errno

	// runs is borrowed only while packets wait in it, so an idle socket stays small. It has count runs, of which taken are begun.
	runs         *udpRuns
	taken, count int
	// rest, packetBytes and control belong to the run that is being cut.
	rest, control []byte
	packetBytes   int
	// from is shared by the packets that come in a row from sender.
	from   *net.UDPAddr
	sender socketAddr
	// unbroken counts that sender's packets since this goroutine last let others run.
	unbroken int
}

// udpRuns is the memory of one recvmmsg.
type udpRuns struct {
	headers [runsPerRead]struct {
		unix.Msghdr
		received uint32
	}
	vectors  [runsPerRead]unix.Iovec
	controls [runsPerRead][maxControlBytes]byte
	senders  [runsPerRead]socketAddr
	data     [runsPerRead][maxRunBytes]byte
}

var spareRuns = sync.Pool{New: func() any {
	r := new(udpRuns)
	for i := range r.headers {
		r.vectors[i] = unix.Iovec{Base: &r.data[i][0], Len: maxRunBytes}
		r.headers[i].Msghdr = unix.Msghdr{Name: &r.senders[i][0], Iov: &r.vectors[i], Iovlen: 1, Control: &r.controls[i][0]}
	}
	return r
}}

// ReadBatch waits for a packet, and gives as many as there are. A packet that is too large for its buffer is cut short.
func (r *udpReader) ReadBatch(packets []ipv4.Message, _ int) (n int, err error) {
	if r.runs == nil {
		if err := r.read(); err != nil {
			return 0, err
		}
	}
	for ; n < len(packets) && r.runs != nil; n++ {
		p, size := &packets[n], min(r.packetBytes, len(r.rest))
		p.N = copy(p.Buffers[0], r.rest[:size])
		p.NN = copy(p.OOB, r.control)
		p.Addr = r.from
		r.rest = r.rest[size:]
		if len(r.rest) == 0 {
			r.nextRun()
		}
	}
	r.unbroken += n
	return n, nil
}

func (r *udpReader) read() error {
	if r.unbroken >= packetsPerYield {
		r.unbroken = 0
		runtime.Gosched()
	}
	if err := r.raw.Read(r.call); err != nil {
		return err
	}
	if r.errno != 0 {
		// quic-go reads on only after a net.Error that is temporary, as this is for EINTR.
		return &net.OpError{Op: "read", Net: "udp", Err: os.NewSyscallError("recvmmsg", r.errno)}
	}
	r.heard()
	r.nextRun()
	return nil
}

// receive reports false if nothing waits.
func (r *udpReader) receive(fd uintptr) bool {
	runs := spareRuns.Get().(*udpRuns)
	for i := range runs.headers {
		runs.headers[i].Namelen, runs.headers[i].Controllen = unix.SizeofSockaddrInet6, maxControlBytes
	}
	count, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG, fd, uintptr(unsafe.Pointer(&runs.headers)), runsPerRead, 0, 0, 0)
	r.errno = errno
	if errno == 0 {
		r.runs, r.taken, r.count = runs, 0, int(count)
		return true
	}
	spareRuns.Put(runs)
	r.unbroken = 0
	return errno != unix.EAGAIN
}

func (r *udpReader) nextRun() {
	runs, i := r.runs, r.taken
	if i == r.count {
		r.runs, r.rest, r.control = nil, nil, nil
		spareRuns.Put(runs)
		return
	}
	r.taken++
	header := &runs.headers[i]
	r.rest, r.control = runs.data[i][:header.received], runs.controls[i][:header.Controllen]
	r.packetBytes = packetBytesIn(r.control)
	clear(runs.senders[i][header.Namelen:])
	if runs.senders[i] != r.sender {
		r.sender, r.from, r.unbroken = runs.senders[i], runs.senders[i].udpAddr(), 0
	}
}

// packetBytesIn is the size of all but the last packet of a run. The kernel names none for a single packet.
func packetBytesIn(control []byte) int {
	for len(control) >= unix.SizeofCmsghdr {
		header, body, rest, err := unix.ParseOneSocketControlMessage(control)
		if err != nil {
			break
		}
		if header.Level == unix.IPPROTO_UDP && header.Type == unix.UDP_GRO && len(body) >= 4 {
			return int(binary.NativeEndian.Uint32(body))
		}
		control = rest
	}
	return maxRunBytes
}
