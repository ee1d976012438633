package redis

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/door"
)

const (
	// strangerCommands may come before a token has been accepted.
	strangerCommands = 32
	// partingPatience is the silence that is awaited after the last reply, while input is discarded. To close on unread
	// input would reset the connection, and a peer that writes all before it reads would never see why.
	partingPatience = time.Second
)

// conn is one connection. Its reader runs the commands, and owns every field that is not said to be shared.
// A second goroutine writes what is in its outbox.
type conn struct {
	door *Door
	id   int
	// socket is kept only for its address and to claim its file descriptor. Reads and writes may go through TLS.
	socket net.Conn
	// life ends when the socket is to be closed.
	life context.Context
	cut  context.CancelFunc
	// noInput ends with life, or when the peer has closed its side.
	noInput context.Context
	// hearing ends with life, or at a gap. closing ends at a gap or a drain, and the next quiet moment then ends the connection.
	hearing, closing       context.Context
	stopHearing, closeSoon context.CancelFunc
	// discarded is set whenever input comes after the last command.
	discarded atomic.Bool
	// busy is held while a command runs, so that a drain leaves none without its reply.
	busy sync.Mutex
	in   *reader
	out  outbox
	// resp3 is shared with the dispatcher.
	resp3 atomic.Bool
	name  string

	// token is nil until one is shown. forgetToken stops the watch for its end.
	token       *door.Token
	forgetToken func() bool
	// hasSlot says that it counts among the door's connections. Until then it counts as a handshake.
	hasSlot      bool
	endHandshake func()
	// tries counts the commands that came without a token.
	tries int
	// producer is nil until the first PUBLISH. It is shared with the other connections of the token's owner that have the same onLostPath.
	producer *driver.PooledProducer
	// lastPublish has its outcome when every PUBLISH so far has. It is the zero value before the first.
	lastPublish driver.Pending
	onLostPath  leaf.OnLostPath
	// questions counts the goroutines of PUBSUB, and each has one of questionSlots.
	questions     sync.WaitGroup
	questionSlots chan struct{}
	// transaction is nil outside MULTI.
	transaction *transaction

	// dispatcher is nil until the first command that needs the right to subscribe.
	dispatcher *dispatcher
	// uncounted is why its subscriptions are not in a stream's roster, or nil.
	uncounted error
	// subscriptions is by kind and name.
	subscriptions [wire.SubjectKinds]map[string]subscription
	// hits belongs to the dispatcher, while it hands a batch out.
	hits []*encoding
}

// serve runs a connection until it has ended, and gives back all that it held.
func (d *Door) serve(socket net.Conn) {
	c := &conn{door: d, id: int(d.lastID.Add(1)), socket: socket, onLostPath: leaf.Stop}
	c.life, c.cut = context.WithCancel(d.life)
	defer c.cut()
	c.hearing, c.stopHearing = context.WithCancel(c.life)
	c.closing, c.closeSoon = context.WithCancel(d.admitting)
	defer c.closeSoon()
	noInput, inputEnded := context.WithCancel(c.life)
	defer inputEnded()
	c.noInput = noInput
	context.AfterFunc(c.life, func() { socket.Close() })
	var admitted bool
	c.endHandshake, admitted = d.handshakes.Enter(c.cut)
	if !admitted {
		d.Logger.Warn("refused at a limit: too many connections have yet to show a token", zap.Int("limit", d.Strangers))
		return
	}
	defer func() { c.endHandshake() }()

	c.out = outbox{limit: d.OutgoingBytes, all: &d.unsent, overflow: c.tooSlow, wake: make(chan struct{}, 1)}
	c.out.account = d.Memory.Reader(budget.DoorsOut, c.evict)
	defer c.out.account.Close()
	defer c.out.drop()
	d.conns.Store(c, nil)
	defer d.conns.Delete(c)
	defer c.whenClosing(c.endAfterPatience)()
	stream := c.secure(socket)
	if stream == nil {
		return
	}
	c.in = newReader(c.life, stream, d.Limits, d.Memory.Account(budget.DoorsIn))
	defer c.whenClosing(c.in.source.expectQuiet)()
	d.running.Go(func() { c.write(stream) })
	c.read()
	c.endTransaction()
	c.in.release()
	c.dropSubscriptions(false)
	c.discard(stream)
	inputEnded()
	<-c.life.Done()
	c.signOut()
	if c.hasSlot {
		d.connections.Free(1)
	}
}

// secure returns what to read and write, or nil if the handshake has failed.
func (c *conn) secure(socket net.Conn) net.Conn {
	if c.door.TLS == nil {
		return socket
	}
	secure := tls.Server(socket, c.door.TLS)
	_ = socket.SetDeadline(time.Now().Add(c.door.Patience))
	err := secure.Handshake()
	_ = socket.SetDeadline(time.Time{})
	if plain, ok := errors.AsType[tls.RecordHeaderError](err); ok && plain.Conn != nil {
		c.end(failure("ERR this port takes only TLS: use a rediss:// address, or redis-cli --tls"))
		return socket
	}
	if err != nil {
		c.door.Logger.Debug("a TLS handshake failed", zap.Stringer("peer", c.socket.RemoteAddr()), zap.Error(err))
		return nil
	}
	return secure
}

func (c *conn) read() {
	for !c.out.hasEnded() {
		args, err := c.in.next()
		if bad, ok := errors.AsType[protocolError](err); ok {
			c.end(failure("ERR %v", bad))
		} else if errors.Is(err, errQuiet) {
			c.endIfAnswered()
		} else if err != nil {
			c.end(nil)
		} else if len(args) > 0 {
			c.run(args)
		}
	}
}

// discard reads and drops all further input. partingPatience says why.
func (c *conn) discard(stream net.Conn) {
	c.in.source.finish()
	for rest := make([]byte, lineBytes); ; c.discarded.Store(true) {
		if _, err := stream.Read(rest); err != nil {
			return
		}
	}
}

// write sends the outbox. It then closes its side, and waits until the peer has closed the other or has stopped sending.
func (c *conn) write(stream net.Conn) {
	defer c.cut()
	if outage := c.out.writeTo(c.life, stream); outage != nil {
		c.noteOutage(outage)
		c.cutAfterPatience()
	}
	half, ok := stream.(interface{ CloseWrite() error })
	for sending := ok && c.life.Err() == nil && half.CloseWrite() == nil; sending; sending = c.discarded.Swap(false) {
		select {
		case <-c.noInput.Done():
			return
		case <-time.After(partingPatience):
		}
	}
}

// end closes the connection once all that waits has been written, or patience has run out. Any goroutine may call it.
// It reports whether it was the first.
func (c *conn) end(last reply) bool {
	if !c.out.end(last) {
		return false
	}
	c.cutAfterPatience()
	return true
}

func (c *conn) cutAfterPatience() {
	timer := time.AfterFunc(c.door.Patience, c.cut)
	context.AfterFunc(c.life, func() { timer.Stop() })
}

func (c *conn) tooSlow() {
	c.cut()
	c.door.closedAsSlow.Add(1)
	c.door.Logger.Warn("cut off a connection that does not read", zap.Stringer("peer", c.socket.RemoteAddr()),
		zap.Int("limit_bytes", c.out.limit), zap.Int64("memory_budget_bytes", c.door.Memory.Limit()))
}

func (c *conn) protocol() protocol {
	if c.resp3.Load() {
		return 3
	}
	return 2
}

// awaitEarlier waits until every PUBLISH and PUBSUB so far has its reply, so that the next command cannot overtake them.
func (c *conn) awaitEarlier() {
	if c.lastPublish != (driver.Pending{}) {
		select {
		case <-c.lastPublish.Done():
		case <-c.life.Done():
		}
	}
	c.questions.Wait()
}
