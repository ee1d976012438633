// Package redis is the Redis door: publish and subscribe, in RESP2 and RESP3. It acts for each connection through that
// connection's [door.Token]. docs/redis.md lists the commands, the limits and the differences from Redis.
// Start at Door.serve, which runs a connection, and at the table of commands.
//
// Locks are taken in this order: Door.sharing, the driver's own, a dispatcher's, Door.makingRoom, an outbox's.
package redis

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/door"
)

// Queue is the broadcast whose topics are the channels, unless the door is given another queue.
const Queue = "broadcast/redis"

const (
	// brokerPatience bounds a command's wait for the primary. A PUBLISH that has been sent waits longer for its receipt.
	brokerPatience = 30 * time.Second
	acceptPause    = 50 * time.Millisecond
)

// Limits bounds a door.
type Limits struct {
	// Connections have shown a token, and Strangers have yet to.
	Connections, Strangers int
	// Subscriptions counts those of all connections, and OwnSubscriptions those of one.
	Subscriptions, OwnSubscriptions int
	// CommandBytes bounds a command, beyond its first 16 KiB.
	CommandBytes int
	// OutgoingBytes may wait for one connection. It is cut off when more comes.
	OutgoingBytes int
	// SafeOutgoingBytes may wait for all together, even when the budget is spent. It has room for a large message.
	SafeOutgoingBytes int64
	// Patience is the time to show a token, to finish a command that has begun, and to take the last replies.
	Patience time.Duration
}

// DefaultLimits apply to a node or a proxy that is given no others.
var DefaultLimits = Limits{Connections: 20_000, Strangers: 4096, Subscriptions: 1_000_000, OwnSubscriptions: 1 << 16,
	CommandBytes: wire.MaxBodyBytes, OutgoingBytes: 32 << 20, SafeOutgoingBytes: 32 << 20, Patience: 10 * time.Second}

// Config is what a door needs.
type Config struct {
	Broker *door.Broker
	// Queue is the whole name of the broadcast or the stream whose topics are the channels.
	Queue string
	// TLS is nil for plain TCP.
	TLS    *tls.Config
	Logger *zap.Logger
	// Memory is the server's budget.
	Memory *budget.Budget
	Limits
}

// Door is a listener and its connections.
type Door struct {
	Config
	listener   net.Listener
	handshakes *transport.HandshakeLimiter
	// life ends at Close, and admitting at Drain too.
	life, admitting     context.Context
	stop, stopAdmitting context.CancelFunc
	// serving counts the connections and the goroutine that accepts them, and running all other goroutines.
	serving, running sync.WaitGroup

	connections, subscriptions tally.Quota
	// unsent is the bytes that wait in all outboxes.
	unsent                            atomic.Int64
	lastID, closedAtGap, closedAsSlow atomic.Int64

	// dispatcher serves all connections, until it has ended or is no longer used. sharing is held while it changes.
	sharing    sync.Mutex
	dispatcher atomic.Pointer[dispatcher]

	// conns has each *conn as a key. makingRoom is held while some of them are chosen and cut off.
	conns      sync.Map
	makingRoom sync.Mutex
}

// Serve answers on the listener until the Door is closed, and then closes the listener too.
func Serve(listener net.Listener, config Config) *Door {
	d := &Door{Config: config, listener: listener, handshakes: transport.NewHandshakeLimiter(config.Strangers)}
	d.Queue = cmp.Or(d.Queue, Queue)
	// A crowd that is cut off at once must not fill the log.
	d.Logger = config.Logger.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, 10*time.Second, 1, 0)
	}))
	d.connections.Limit = int64(d.Connections)
	d.subscriptions.Limit = int64(d.Subscriptions)
	d.life, d.stop = context.WithCancel(context.Background())
	d.admitting, d.stopAdmitting = context.WithCancel(d.life)
	d.serving.Go(d.accept)
	return d
}

func (d *Door) accept() {
	for {
		socket, err := d.listener.Accept()
		switch {
		case err == nil:
			d.serving.Go(func() { d.serve(socket) })
		case errors.Is(err, net.ErrClosed):
			return
		default:
			d.Logger.Warn("a connection was not accepted", zap.Error(err))
			time.Sleep(acceptPause)
		}
	}
}

// Addr is where it listens.
func (d *Door) Addr() string { return d.listener.Addr().String() }

// Counts is a snapshot of the door's counters.
func (d *Door) Counts() *tally.Redis {
	return &tally.Redis{Connections: d.connections.Taken(), Subscriptions: d.subscriptions.Taken(), UnsentBytes: d.unsent.Load(),
		ClosedAtGap: d.closedAtGap.Load(), ClosedAsSlow: d.closedAsSlow.Load()}
}

// Drain takes no more connections, and closes each one at a quiet moment, once the commands that have run are answered.
// After patience it closes the rest.
func (d *Door) Drain(patience time.Duration) {
	defer time.AfterFunc(patience, d.stop).Stop()
	d.stopAdmitting()
	d.listener.Close()
	d.serving.Wait()
}

// Close ends every connection, and waits for their goroutines.
func (d *Door) Close() {
	d.stop()
	d.listener.Close()
	d.serving.Wait()
	d.running.Wait()
}

// makeRoom is called before anything is added to an outbox. Patterns can multiply a message faster than the budget finds
// out who has stopped reading. So when the budget is spent, and much of it by this door, makeRoom cuts off the connections
// that are furthest behind. It frees an eighth of what the door holds, so that it seldom has to search.
func (d *Door) makeRoom() {
	if !d.overfull() {
		return
	}
	d.makingRoom.Lock()
	defer d.makingRoom.Unlock()
	if !d.overfull() {
		return
	}
	type laggard struct {
		*conn
		waiting int
	}
	var laggards []laggard
	for key := range d.conns.Range {
		c := key.(*conn)
		if waiting := c.out.waiting(); waiting > 0 {
			laggards = append(laggards, laggard{c, waiting})
		}
	}
	slices.SortFunc(laggards, func(a, b laggard) int { return b.waiting - a.waiting })
	enough := d.unsent.Load() / 8 * 7
	for _, l := range laggards {
		if d.unsent.Load() <= enough {
			return
		}
		l.evict()
	}
}

func (d *Door) overfull() bool {
	unsent := d.unsent.Load()
	return unsent > d.SafeOutgoingBytes && unsent > d.Memory.Limit()/4 && d.Memory.Spent()
}

// evict cuts a connection off for the memory that waits for it.
func (c *conn) evict() {
	if c.out.drop() {
		c.tooSlow()
	} else {
		// It was cut off just now, or caught up too late.
		c.cut()
	}
}
