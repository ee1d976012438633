package server

import (
	"cmp"
	"context"
	"encoding/json"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
)

// pageMemory is about what it takes to make one page of a peek or a backup: its messages, and two copies as JSON.
const pageMemory = 4 << 20

var errEvicted = model.Errorf(model.CodeLimit, "the client had stopped reading, and others needed the memory that waited for it: raise --memory to be more patient")

// memory is what the process stays within.
func (c *Config) memory() int64 { return cmp.Or(c.Memory, c.MemoryUnlessSet, defaultMemory) }

// startBudget gives three eighths of the memory to what is held for others. The log's caches have a quarter,
// and the state, the connections themselves and the collector need the rest.
func (s *Server) startBudget() {
	s.budget = budget.New(s.config.memory() / 8 * 3)
	s.running.Go(func() { s.budget.Run(s.life) })
}

// largestRequest bounds one request or command at a door, which is copied twice before it is stored.
// It always has room for a message of the default largest size, in base64.
func (c *Config) largestRequest() int { return int(max(c.memory()/4, 24<<20)) }

// batchCacheBytes shares a quarter of the budget among the partitions whose parents may have this process keep messages.
func (s *Server) batchCacheBytes() int {
	return int(s.budget.Limit()/4) / max(len(s.view.Load().Partitions)-1, usualCopies)
}

// linkMemory says where a link from below is charged. Its Unsent must be closed.
func (ss *session) linkMemory(conn transport.Conn) link.Memory {
	memory := link.Memory{Budget: ss.server.budget}
	member, _ := conn.Peer()
	switch {
	case member.Role == auth.RoleNode || member.Role == auth.RoleProxy:
		// It carries Raft, or has clients that keep up behind it. If it stops, its short timeout ends it.
		memory.Unsent = memory.Budget.Reader(budget.Sending, nil)
	case conn.Kind() == transport.KindMemory:
		// The door judges each of its own clients.
		memory.Unsent = memory.Budget.Account(budget.Sending)
	default:
		memory.Unsent = memory.Budget.Reader(budget.Sending, func() { ss.dismiss(errEvicted) })
		memory.Evict = ss.dismiss
	}
	return memory
}

// answerWithinBudget has a call for a page of messages wait for room. A node's call has waited where it came in.
func (ss *session) answerWithinBudget(ctx context.Context, call *wire.Call) (json.RawMessage, error) {
	s := ss.server
	isPage := call.Method == wire.MethodQueuePeek || call.Method == wire.MethodBackupState || call.Method == wire.MethodBackupEntries ||
		call.Method == wire.MethodListSubjects
	if isPage && !ss.fromNode() {
		account, page := s.budget.Account(budget.Calls), budget.NewBlock(pageMemory)
		if account.Await(ctx, page) != nil {
			return nil, model.Errorf(model.CodeUnavailable, "%s has no memory for another page of messages now: try again, or raise --memory", s.self.Name)
		}
		defer account.Drop(page)
	}
	return s.desk.Answer(ctx, ss.caller, call)
}

// passDown gives a parent's frame to its loop. It waits until a large one has been taken, since an inbox counts only events.
func passDown(r *partitionRunner, l *link.Link, f wire.ChannelFrame) {
	if d, ok := f.(*wire.Deliver); ok && d.Parcel.Memory() > budget.Small {
		_ = r.call(func(p *loop.Partition) { p.FromParent(l, f) })
		return
	}
	r.post(func() { r.core.FromParent(l, f) })
}
