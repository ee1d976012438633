package ingress

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/runner"
)

// CallPatience bounds the answer to a call, and the look-up of a queue.
const CallPatience = 8 * time.Second

const (
	// maxCalls bounds the unanswered calls of one link.
	maxCalls = 4096
	// pageMemory is about what it takes to make one page of a peek or a backup: its messages, and two copies as JSON.
	pageMemory = 4 << 20
)

// pagedMethods answer with a page of messages or names.
var pagedMethods = []string{wire.MethodQueuePeek, wire.MethodBackupState, wire.MethodBackupEntries, wire.MethodListSubjects}

// session is a link that was dialled from below.
type session struct {
	ingress *Ingress
	proc    *process.Process
	ctx     context.Context
	link    *link.Link

	// doorAt is set only for the link of this process's doors: see Serve.
	doorAt func(queue string) string

	// These are set when the link is admitted.
	who        auth.Member
	credential credential
	// level is the one that a node has shown.
	level model.Level
	// fromProxy says that the far end is a proxy that has joined, and not merely the holder of a proxy's token.
	fromProxy bool
	// knowsStreams says that the far end has named wire.FeatureStreams.
	knowsStreams bool
	// slot is the quota that the link has a slot in, or nil.
	slot *quota

	// dismissed says that the link was ended with its token, or for the memory that it held.
	dismissed atomic.Bool

	mu sync.Mutex
	// channels is nil once the link has ended.
	channels map[wire.Channel]*channel
	// loops has each loop that the link has ever had a channel in.
	loops      map[*runner.Partition]struct{}
	unanswered int
}

func (in *Ingress) newSession() *session {
	return &session{ingress: in, proc: in.proc, channels: map[wire.Channel]*channel{}, loops: map[*runner.Partition]struct{}{}}
}

// start greets a connection. It does not block, and the session has no goroutine beside those of its link.
func (ss *session) start(conn transport.Conn) {
	ctx, cancel := context.WithCancel(ss.proc.Context())
	ss.ctx = ctx
	// A handshake that takes too long while others wait is cancelled.
	greeted, ok := ss.ingress.quotas.handshakes.Enter(cancel)
	if !ok {
		_ = ss.ingress.quotas.handshakeRefusals.refuse(ss.proc.Logger, "as many connections as --max-handshakes allows have yet to show a token")
		cancel()
		ss.proc.Go(func() { conn.Close() })
		return
	}
	greeter := link.Greeter{Memory: ss.linkMemory(conn), Pool: &ss.ingress.links, Joined: greeted}
	// The name may be read only once the gate is open.
	refusal := ss.proc.Gate.Refusal()
	if refusal == nil {
		greeter.Name = ss.proc.Self.Name
	}
	greeter.Made = func(l *link.Link) { ss.link = l }
	greeter.Admit = func(_ *link.Link, hello *wire.Hello) (link.Handler, error) {
		ss.knowsStreams = slices.Contains(hello.Features, wire.FeatureStreams)
		if refusal != nil {
			return nil, refusal
		}
		err := ss.admit(conn, hello)
		// The quotas log their own refusals, which come in crowds.
		if err != nil && model.AsError(err).Code != model.CodeLimit {
			ss.proc.Logger.Warn("refused a link", zap.String("from", conn.RemoteAddr()), zap.Error(err))
		}
		return ss.handle, err
	}
	greeter.Admitted = func(*link.Link) {
		greeted()
		ss.ingress.add(ss)
	}
	leave := ss.proc.Join()
	greeter.Ended = func(l *link.Link) {
		defer leave()
		if err := l.Wait(); errors.Is(err, wire.ErrMalformed) || model.Final(err) {
			ss.proc.Logger.Warn("closed a link", zap.String("from", l.RemoteAddr()), zap.Error(err))
		}
		ss.ingress.remove(ss)
		ss.release(l)
		l.Memory().Close()
		greeted()
		cancel()
	}
	context.AfterFunc(ctx, greeter.Accept(conn).Close)
}

// release gives back all that an ended link held, and tells its loops.
func (ss *session) release(l *link.Link) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.credential.release()
	if ss.slot != nil {
		ss.slot.Free(1)
	}
	for id, c := range ss.channels {
		ss.ingress.quotas.consumers.Free(len(c.groups))
		// The consumers of a link that was dismissed have not crashed, so their channels are closed in good order.
		if r := c.loop; r != nil && ss.dismissed.Load() {
			r.Post(func() { r.Core.FromChild(l, &wire.Close{Channel: id, Dismissed: true}) })
		}
	}
	ss.channels = nil
	// Nor have the consumers of a server that is stopping.
	if ss.proc.Context().Err() != nil {
		return
	}
	for r := range ss.loops {
		r.Post(func() { r.Core.ChildLost(l, l.Silence()) })
	}
}

func (ss *session) fromNode() bool { return ss.who.Node != 0 }

func (ss *session) handle(l *link.Link, frame wire.Frame) error {
	switch f := frame.(type) {
	case *wire.Open:
		return ss.open(f)
	case wire.ChannelFrame:
		ss.passOn(l, f)
	case wire.PeerFrame:
		return ss.fromPeer(f)
	case *wire.Call:
		if !ss.answerOwn(f) {
			ss.answer(f)
		}
	default:
		return wire.ErrMalformed
	}
	return nil
}

// passOn gives a channel's frame to its loop, as far as the token and the limits allow.
func (ss *session) passOn(l *link.Link, frame wire.ChannelFrame) {
	switch r, refusal := ss.route(frame); {
	case r == nil:
	case refusal != nil:
		r.Post(func() { r.Core.RefusePut(l, frame.(*wire.Put), refusal) })
	default:
		r.Post(func() { r.Core.FromChild(l, frame) })
	}
}

// route screens a frame, and returns its loop, or nil if it goes no further. A refusal is for a put that the loop must refuse.
func (ss *session) route(frame wire.ChannelFrame) (*runner.Partition, *model.Error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	c := ss.channels[frame.On()]
	if c == nil || !ss.screen(c, frame) {
		return nil, nil
	}
	if put, isPut := frame.(*wire.Put); isPut {
		return c.loop, c.refusePut(put)
	}
	return c.loop, nil
}

func (ss *session) fromPeer(f wire.PeerFrame) error {
	route := f.Via()
	if !ss.fromNode() || !ss.proc.IsNode() || route.From.Node() != model.NodeID(ss.who.Node) {
		return model.Errorf(model.CodeForbidden, "only a node may speak for its own copy of a partition")
	}
	loops := ss.ingress.config.Loops
	if route.Partition == model.TopologyPartition {
		loops.Topology.Post(func() { loops.Topology.Core.Receive(f) })
	} else if r := loops.Find(route.Partition); r != nil {
		r.Post(func() { r.Core.Receive(f) })
	}
	return nil
}

// answer gives each call a goroutine, so that a slow one holds up no other frame.
func (ss *session) answer(call *wire.Call) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	var refusal *model.Error
	if ss.unanswered >= maxCalls {
		refusal = model.Errorf(model.CodeUnavailable, "this link has %d calls unanswered", maxCalls)
	} else if !ss.fromNode() {
		refusal = call.Check()
	}
	if refusal != nil {
		ss.link.Send(&wire.Answer{ID: call.ID, Error: refusal})
		return
	}
	ss.unanswered++
	ss.proc.Go(func() {
		ctx, cancel := context.WithTimeout(ss.ctx, CallPatience)
		defer cancel()
		body, err := ss.answerWithinBudget(ctx, call)
		ss.link.Send(&wire.Answer{ID: call.ID, Body: body, Error: model.AsError(ss.putOffRevocation(call, err))})
		ss.mu.Lock()
		defer ss.mu.Unlock()
		ss.unanswered--
	})
}

// answerWithinBudget has a call for a page of messages wait for memory. A node's call has already waited where it came in.
func (ss *session) answerWithinBudget(ctx context.Context, call *wire.Call) (json.RawMessage, error) {
	if slices.Contains(pagedMethods, call.Method) && !ss.fromNode() {
		account := ss.ingress.config.Budget.Account(budget.Calls)
		page := budget.NewBlock(pageMemory)
		if account.Await(ctx, page) != nil {
			return nil, model.Errorf(model.CodeUnavailable, "%s has no memory for another page of messages now: try again, or raise --memory", ss.proc.Self.Name)
		}
		defer account.Drop(page)
	}
	caller, err := ss.credential.awaitGood(ctx)
	if err != nil {
		return nil, err
	}
	return ss.ingress.config.Calls.Answer(ctx, caller, call)
}
