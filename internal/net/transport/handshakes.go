package transport

import (
	"container/list"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
)

const (
	// handshakesPerCore is how many key exchanges may be under way for each core, which is about a quarter of a second's work.
	handshakesPerCore = 256
	// maxSlotTime is how long one handshake can keep its slot, however slow its client is.
	maxSlotTime = time.Second

	// alertBusy is TLS's user_canceled, which ends a handshake for a reason that is no failure of the protocol.
	alertBusy = tls.AlertError(90)
)

// ErrBusy is a dial that the server turned away before its handshake. The caller should stay away for a while.
// QUIC refuses in the same words when its listener is closing, so the text names both causes.
var ErrBusy = errors.New("the server turned the connection away: it is busy with other clients' handshakes, or is stopping")

// handshakeGate lets only as many handshakes start as the server can finish soon, so that the rest can be turned away
// before a key is exchanged. Were a whole crowd let in, each handshake would get so small a share of the processors that
// its client gave up and began again. A listener's QUIC and TLS share one gate, as they share the processors.
type handshakeGate struct{ slots chan struct{} }

func newHandshakeGate() handshakeGate {
	return handshakeGate{make(chan struct{}, handshakesPerCore*runtime.GOMAXPROCS(0))}
}

// enter takes a slot until leave is called or maxSlotTime has passed, or reports that there is none.
// Leave may be called any number of times.
func (g handshakeGate) enter() (leave func(), ok bool) {
	select {
	case g.slots <- struct{}{}:
	default:
		return nil, false
	}
	free := sync.OnceFunc(func() { <-g.slots })
	expiry := time.AfterFunc(maxSlotTime, free)
	return func() {
		expiry.Stop()
		free()
	}, true
}

func (g handshakeGate) halfFull() bool { return len(g.slots) >= cap(g.slots)/2 }

// guardTCP returns a copy of conf whose handshakes pass the gate once their first message has come,
// so that a silent connection takes no slot.
func (g handshakeGate) guardTCP(conf *tls.Config) *tls.Config {
	choose := conf.GetConfigForClient
	conf = conf.Clone()
	conf.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		leave, ok := g.enter()
		if !ok {
			sendBusyAlert(hello.Conn)
			return nil, ErrBusy
		}
		context.AfterFunc(hello.Context(), leave)
		if choose == nil {
			return nil, nil
		}
		return choose(hello)
	}
	return conf
}

// sendBusyAlert writes the record itself (RFC 8446, 5.1 and 6) and hangs up, because crypto/tls would report an internal error.
func sendBusyAlert(socket net.Conn) {
	const alertRecord, length, fatal = 21, 2, 2
	_, _ = socket.Write([]byte{alertRecord, 3, 3, 0, length, fatal, byte(alertBusy)})
	socket.Close()
}

// explainBusy gives ErrBusy for a dialler's handshake that the server said it would not take, and any other error as it is.
// A connection that is merely closed proves nothing: a load balancer with no server behind it does that too.
func explainBusy(err error) error {
	if refusal, ok := errors.AsType[*quic.TransportError](err); ok && refusal.Remote && refusal.ErrorCode == quic.ConnectionRefused {
		return ErrBusy
	}
	// On TCP, crypto/tls gives the peer's alert a type that it does not export.
	if alert, ok := errors.AsType[*net.OpError](err); ok && alert.Err.Error() == alertBusy.Error() {
		return ErrBusy
	}
	return err
}

// handshakeGrace is how long a connection is sure of its slot. An honest handshake needs less, even in a crowd.
const handshakeGrace = 2 * time.Second

// HandshakeLimiter bounds the connections that have yet to authenticate. When it is full,
// a new connection evicts the oldest if that has had its grace, so silent connections cannot keep everybody out. It is safe to share.
type HandshakeLimiter struct {
	limit int

	mu sync.Mutex
	// waiting has each *pendingConn, oldest first.
	waiting list.List
}

type pendingConn struct {
	since time.Time
	evict func()
}

// NewHandshakeLimiter makes a limiter with so many slots.
func NewHandshakeLimiter(limit int) *HandshakeLimiter { return &HandshakeLimiter{limit: limit} }

// Enter takes a slot, or reports that there is none.
// Evict must end the connection without blocking. Leave may be called any number of times.
func (l *HandshakeLimiter) Enter(evict func()) (leave func(), ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting.Len() >= l.limit {
		oldest := l.waiting.Front()
		if time.Since(oldest.Value.(*pendingConn).since) < handshakeGrace {
			return nil, false
		}
		l.waiting.Remove(oldest).(*pendingConn).evict()
	}
	slot := l.waiting.PushBack(&pendingConn{time.Now(), evict})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting.Remove(slot)
	}, true
}
