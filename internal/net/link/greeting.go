package link

import (
	"context"
	"errors"
	"slices"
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

// greet starts a link that this side dialled, and waits for its Welcome. A refusal is returned as a *model.Error.
func greet(ctx context.Context, l *Link, hello wire.Hello, handle Handler) (*Link, error) {
	welcomed := make(chan *wire.Welcome, 1)
	l.watch.isChild = true
	var answered atomic.Bool
	l.start(func(l *Link, f wire.Frame) error {
		welcome, isWelcome := f.(*wire.Welcome)
		switch {
		case isWelcome && !answered.Swap(true):
			l.agree(welcome.Features)
			welcomed <- welcome
			return nil
		case isWelcome || !l.greeted.Load():
			return wire.ErrMalformed
		}
		return handle(l, f)
	}, nil)
	hello.Version = wire.Version
	hello.Features = slices.Concat(l.offered(), []string{wire.FeatureStreams}, hello.Features)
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
	// Made, if it is set, is given the link before that reads anything, and so before Memory.Evict can be called.
	Made func(*Link)
	// Admit decides on a Hello, and gives the handler of the frames after it. It must not send.
	Admit func(*Link, *wire.Hello) (Handler, error)
	// Admitted is called once the Welcome is on its way.
	Admitted func(*Link)
	// Joined, if it is set, is called in place of those two for a connection that joins another link, to carry its stripes.
	Joined func()
	// Ended, if it is set, is called when Wait would return.
	Ended func(*Link)
	// Pool is shared by all the links of a server. Without one, no connection can join the link.
	Pool *Pool
}

// Accept makes a link of a connection that the far end dialled. It returns before the greeting.
func (g Greeter) Accept(conn transport.Conn) *Link {
	var handler atomic.Pointer[Handler]
	var answered atomic.Bool
	peer, _ := conn.Peer()
	l := newLink(conn, g.Pool, peer.Role != auth.RoleNode, g.Memory)
	if g.Made != nil {
		g.Made(l)
	}
	tooLate := time.AfterFunc(greetingTimeout, func() { l.Fail(errNoGreeting) })
	l.start(func(l *Link, f wire.Frame) error {
		if handle := handler.Load(); handle != nil {
			return (*handle)(l, f)
		}
		hello, isHello := f.(*wire.Hello)
		if !isHello || answered.Swap(true) {
			return wire.ErrMalformed
		}
		handle, err := g.admit(l, hello)
		if err == nil {
			tooLate.Stop()
			handler.Store(&handle)
			l.agree(hello.Features)
			l.watch.begin(hello.Timeout)
		}
		// Closing would discard the refusal, so it is left to the dialler.
		l.Send(&wire.Welcome{Version: wire.Version, Features: l.offered(), Name: g.Name, Error: model.AsError(err)})
		switch {
		case err != nil:
		case hello.Joins == "":
			g.Admitted(l)
		case g.Joined != nil:
			g.Joined()
		}
		return nil
	}, func() {
		tooLate.Stop()
		if g.Ended != nil {
			g.Ended(l)
		}
	})
	return l
}

func (g Greeter) admit(l *Link, hello *wire.Hello) (Handler, error) {
	// A later version speaks ours once it has read the Welcome.
	if hello.Version < 1 {
		return nil, model.Errorf(model.CodeVersion, "protocol version %d is not served; %s speaks version %d", hello.Version, g.Name, wire.Version)
	}
	if hello.Joins != "" {
		return onlyStripes, l.pool.tickets.join(l, hello.Joins)
	}
	l.batchCacheBytes = wire.MaxBatchCacheBytes
	if hello.BatchCacheBytes > 0 {
		l.batchCacheBytes = min(hello.BatchCacheBytes, wire.MaxBatchCacheBytes)
	}
	return g.Admit(l, hello)
}
