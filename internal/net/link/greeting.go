package link

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

// greetingTimeout bounds the time from a connection's handshake to its Welcome, and the life of a refused one.
const greetingTimeout = 5 * time.Second

var errNoGreeting = errors.New("the far end did not finish the greeting")

// greet makes a link of a connection that this side dialled. A refusal is returned as a *model.Error.
func greet(ctx context.Context, conn transport.Conn, hello wire.Hello, memory Memory, handle Handler) (*Link, error) {
	welcomed := make(chan *wire.Welcome, 1)
	l := start(conn, false, memory, func(l *Link, f wire.Frame) error {
		welcome, isWelcome := f.(*wire.Welcome)
		switch {
		case isWelcome && l.greeted.CompareAndSwap(false, true):
			welcomed <- welcome
			return nil
		case isWelcome || !l.greeted.Load():
			return wire.ErrMalformed
		}
		return handle(l, f)
	})
	hello.Version = wire.Version
	hello.Features = []string{wire.FeatureStreams}
	l.Send(&hello)

	ctx, cancel := context.WithTimeoutCause(ctx, greetingTimeout, errNoGreeting)
	defer cancel()
	select {
	case welcome := <-welcomed:
		refusal := welcome.Refusal()
		if refusal == nil {
			l.watch.begin(hello.Timeout)
			return l, nil
		}
		l.Fail(refusal)
	case <-ctx.Done():
		l.Fail(context.Cause(ctx))
	case <-l.failed:
	}
	return nil, l.Wait()
}

// Greeter is the accepting side of links.
type Greeter struct {
	// Name is this side's name, which is sent in the Welcome.
	Name string
	// Memory is where the accepted link charges its buffers. It must not be shared with another link.
	Memory Memory
	// Admit decides on a Hello, and gives the handler of the frames after it. It must not send.
	Admit func(*Link, *wire.Hello) (Handler, error)
	// Admitted is called once the Welcome is on its way.
	Admitted func(*Link)
}

// Accept makes a link of a connection that the far end dialled. It returns before the greeting.
func (g Greeter) Accept(conn transport.Conn) *Link {
	var handler atomic.Pointer[Handler]
	var answered atomic.Bool
	peer, _ := conn.Peer()
	l := start(conn, peer.Role != auth.RoleNode, g.Memory, func(l *Link, f wire.Frame) error {
		if handle := handler.Load(); handle != nil {
			return (*handle)(l, f)
		}
		hello, isHello := f.(*wire.Hello)
		if !isHello || answered.Swap(true) {
			return wire.ErrMalformed
		}
		handle, err := g.admit(l, hello)
		if err == nil {
			handler.Store(&handle)
			l.greeted.Store(true)
			l.watch.begin(hello.Timeout)
		}
		// Closing would discard the refusal, so it is left to the dialler.
		l.Send(&wire.Welcome{Version: wire.Version, Name: g.Name, Error: model.AsError(err)})
		if err == nil {
			g.Admitted(l)
		}
		return nil
	})
	time.AfterFunc(greetingTimeout, func() {
		if !l.greeted.Load() {
			l.Fail(errNoGreeting)
		}
	})
	return l
}

func (g Greeter) admit(l *Link, hello *wire.Hello) (Handler, error) {
	// A later version speaks ours once it has read the Welcome.
	if hello.Version < 1 {
		return nil, model.Errorf(model.CodeVersion, "protocol version %d is not served; %s speaks version %d", hello.Version, g.Name, wire.Version)
	}
	l.batchCacheBytes = wire.MaxBatchCacheBytes
	if hello.BatchCacheBytes > 0 {
		l.batchCacheBytes = min(hello.BatchCacheBytes, wire.MaxBatchCacheBytes)
	}
	return g.Admit(l, hello)
}
