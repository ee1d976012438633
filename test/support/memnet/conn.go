package memnet

import (
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

// windowBytes is how much may be in flight in one lane before its writer blocks.
const windowBytes = 256 << 10

// conn is one end of a connection. As on QUIC, its lanes are independent, and either may overtake the other.
type conn struct {
	network      *Network
	host         string
	far          *conn
	certificates tls.ConnectionState
	arrived      chan struct{}

	// The network's mutex guards the rest.
	err      error
	incoming [2]lane
	// unfinished is the start of a frame. Only whole ones travel, so that any can be dropped.
	unfinished [2][]byte
	// dropped is set once a frame was. Progress frames are then dropped too, or the far end would wait for the missing bytes.
	dropped  bool
	writable sync.Cond
}

type lane struct {
	packets []packet
	bytes   int
}

// packet is some frames or, if it has none, the news of a close.
type packet struct {
	frames []byte
	due    time.Time
}

func (n *Network) connect(from, to string) (near, far *conn) {
	near = &conn{network: n, host: from, arrived: make(chan struct{}, 1)}
	far = &conn{network: n, host: to, arrived: make(chan struct{}, 1), far: near}
	near.far, near.writable.L, far.writable.L = far, &n.mu, &n.mu
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conns[near], n.conns[far] = struct{}{}, struct{}{}
	return near, far
}

func (c *conn) Peer() (auth.Member, bool) { return auth.PeerMember(c.certificates) }
func (c *conn) Kind() string              { return "memory" }
func (c *conn) RemoteAddr() string        { return net.JoinHostPort(c.far.host, port) }
func (c *conn) Gone() bool                { return false }

func (c *conn) Write(on transport.Lane, p []byte) error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	for c.err == nil && c.far.incoming[on].bytes >= windowBytes {
		c.writable.Wait()
	}
	if c.err != nil {
		return c.err
	}
	way := c.network.route(c.host, c.far.host)
	var frames []byte
	frames, c.unfinished[on] = c.wholeFrames(way, append(c.unfinished[on], p...))
	if len(frames) > 0 {
		c.send(on, frames, way)
	}
	return nil
}

// wholeFrames splits a stream into the whole frames that are not dropped, and the rest.
func (c *conn) wholeFrames(way route, stream []byte) (kept, rest []byte) {
	kept = stream[:0]
	for len(stream) >= wire.HeaderBytes {
		size := wire.HeaderBytes + int(wire.FieldsSize([wire.HeaderBytes]byte(stream)))
		if size > len(stream) {
			break
		}
		if !c.loses(way, stream[:size]) {
			kept = append(kept, stream[:size]...)
		}
		stream = stream[size:]
	}
	if len(stream) == 0 {
		return kept, nil
	}
	return kept, stream
}

func (c *conn) loses(way route, encoded []byte) bool {
	if len(way.drops) == 0 && !c.dropped {
		return false
	}
	frame, _ := wire.Decode([wire.HeaderBytes]byte(encoded), encoded[wire.HeaderBytes:])
	if _, isProgress := frame.(*wire.Progress); isProgress && c.dropped {
		return true
	}
	lost := slices.ContainsFunc(way.drops, func(lose func(wire.Frame) bool) bool { return lose(frame) })
	c.dropped = c.dropped || lost
	return lost
}

func (c *conn) send(on transport.Lane, frames []byte, way route) {
	jitter := time.Duration(rand.N(2)) * latency
	l := &c.far.incoming[on]
	l.packets = append(l.packets, packet{frames, time.Now().Add(latency + jitter + way.delay)})
	l.bytes += len(frames)
	if len(l.packets) == 1 {
		c.far.wakeReader()
	}
}

func (c *conn) wakeReader() {
	select {
	case c.arrived <- struct{}{}:
	default:
	}
}

func (c *conn) Receive(handle func(transport.Lane, []byte) error) error {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		on, frames, wait, err := c.next()
		switch {
		case err != nil:
			return err
		case frames != nil:
			if err := handle(on, frames); err != nil {
				return err
			}
		case wait == 0:
			<-c.arrived
		default:
			timer.Reset(wait)
			select {
			case <-c.arrived:
			case <-timer.C:
			}
		}
	}
}

// next takes a packet that is due. Otherwise it says how long until one is, or 0 if that is not known.
func (c *conn) next() (on transport.Lane, frames []byte, wait time.Duration, err error) {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if c.err != nil || c.network.route(c.far.host, c.host).blocked {
		return 0, nil, 0, c.err
	}
	for i := range c.incoming {
		l := &c.incoming[i]
		if len(l.packets) == 0 {
			continue
		}
		first := l.packets[0]
		if until := time.Until(first.due); until > 0 {
			if wait == 0 || until < wait {
				wait = until
			}
			continue
		}
		if first.frames == nil {
			return 0, nil, 0, io.EOF
		}
		l.packets[0], l.packets = packet{}, l.packets[1:]
		l.bytes -= len(first.frames)
		c.far.writable.Broadcast()
		return transport.Lane(i), first.frames, 0, nil
	}
	return 0, nil, wait, nil
}

func (c *conn) Close() error {
	c.network.mu.Lock()
	defer c.network.mu.Unlock()
	if c.err == nil {
		c.send(transport.Control, nil, c.network.route(c.host, c.far.host))
		c.end(net.ErrClosed)
	}
	return nil
}

func (c *conn) end(reason error) {
	c.err = reason
	delete(c.network.conns, c)
	c.writable.Broadcast()
	c.wakeReader()
}
