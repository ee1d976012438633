package ingress

import (
	"cmp"
	"net"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/descriptors"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server/process"
)

// The limits of a process that is given none.
const (
	DefaultMaxConnections = 20_000
	DefaultMaxConsumers   = 1_000_000
	DefaultMaxHandshakes  = 4096
)

const (
	// adminSlots are for admins when clients have taken all others.
	adminSlots = 64
	// memberSlots are for proxies and for nodes that are joining. A node that is a member needs none.
	memberSlots = 4096
	// warnEvery keeps a crowd of refusals from filling the log.
	warnEvery = 10 * time.Second
)

// Limits bounds what one process takes on. A field that is 0 has its default.
type Limits struct {
	// MaxConnections counts those of clients and admins.
	MaxConnections int `json:"max_connections,omitempty"`
	// MaxConsumers counts their consumers, and the different subscriptions of each connection.
	MaxConsumers int `json:"max_consumers,omitempty"`
	// MaxHandshakes counts the connections that are at each step before they are admitted.
	MaxHandshakes int `json:"max_handshakes,omitempty"`
}

// OrDefaults fills in the fields that are 0.
func (l Limits) OrDefaults() Limits {
	return Limits{cmp.Or(l.MaxConnections, DefaultMaxConnections), cmp.Or(l.MaxConsumers, DefaultMaxConsumers), cmp.Or(l.MaxHandshakes, DefaultMaxHandshakes)}
}

// refusals makes and logs the refusals at one limit.
type refusals struct {
	// logged is when one was last logged, in Unix nanoseconds.
	logged atomic.Int64
}

func (r *refusals) refuse(logger *zap.Logger, format string, args ...any) *model.Error {
	refusal := model.Errorf(model.CodeLimit, format, args...)
	if now, last := time.Now().UnixNano(), r.logged.Load(); now-last >= int64(warnEvery) && r.logged.CompareAndSwap(last, now) {
		logger.Warn("refused at a limit", zap.Error(refusal))
	}
	return refusal
}

// quota counts the slots that are taken.
type quota struct {
	refusals
	tally.Quota
}

// quotas is what a process has given out of its Limits. It is safe to share.
type quotas struct {
	proc                        *process.Process
	limits                      Limits
	clients, members, consumers quota
	// handshakes has the connections between their TLS handshake and their admission.
	handshakes                        *transport.HandshakeLimiter
	handshakeRefusals, socketRefusals refusals
}

func newQuotas(proc *process.Process, limits Limits) *quotas {
	return &quotas{proc: proc, limits: limits, handshakes: transport.NewHandshakeLimiter(limits.MaxHandshakes)}
}

// takeSlot counts the connection of a token's holder, and returns the quota to give the slot back to.
func (qs *quotas) takeSlot(role auth.Role) (*quota, error) {
	if role == auth.RoleNode || role == auth.RoleProxy {
		if !qs.members.TakeWithin(memberSlots, 1) {
			return nil, qs.members.refuse(qs.proc.Logger, "%s has %d links from proxies, which is the limit: chain them with --upstream", qs.proc.Self.Name, memberSlots)
		}
		return &qs.members, nil
	}
	room := qs.limits.MaxConnections
	if role == auth.RoleAdmin {
		room += adminSlots
	}
	if !qs.clients.TakeWithin(int64(room), 1) {
		return nil, qs.clients.refuse(qs.proc.Logger, "%s has as many connections as --max-connections allows (%d): use another node or proxy, or raise the limit",
			qs.proc.Self.Name, qs.limits.MaxConnections)
	}
	return &qs.clients, nil
}

// takeConsumer counts one consumer or subscription. The limit is for newcomers. It must not end a consumer that comes back
// after a failure, or moves to a new group, so those have twice the room.
func (qs *quotas) takeConsumer(newcomer bool) *model.Error {
	room := qs.limits.MaxConsumers
	if !newcomer {
		room *= 2
	}
	if qs.consumers.TakeWithin(int64(room), 1) {
		return nil
	}
	return qs.consumers.refuse(qs.proc.Logger, "%s has as many consumers as --max-consumers allows (%d): use another node or proxy, or raise the limit",
		qs.proc.Self.Name, qs.limits.MaxConsumers)
}

// keepDescriptor lets the holder of a token keep its connection's file descriptor, if that has one.
func (qs *quotas) keepDescriptor(conn transport.Conn, role auth.Role) error {
	kind := descriptors.Client
	switch role {
	case auth.RoleAdmin:
		kind = descriptors.Admin
	case auth.RoleProxy, auth.RoleNode:
		kind = descriptors.Proxy
	}
	if err := descriptors.Admit(transport.SocketOf(conn), kind); err != nil {
		return qs.socketRefusals.refuse(qs.proc.Logger, "%s: %v", qs.proc.Self.Name, err)
	}
	return nil
}

// KeepClientSocket lets a door's client that has shown a token keep its connection's file descriptor.
func (in *Ingress) KeepClientSocket(conn net.Conn) error {
	if err := descriptors.Admit(conn, descriptors.Client); err != nil {
		return in.quotas.socketRefusals.refuse(in.proc.Logger, "%v", err)
	}
	return nil
}

// AdmitClient is KeepClientSocket for a connection that lasts, and so also counts against MaxConnections until free is called.
func (in *Ingress) AdmitClient(conn net.Conn) (free func(), err error) {
	slots, err := in.quotas.takeSlot(auth.RoleClient)
	if err != nil {
		return nil, err
	}
	if err := in.KeepClientSocket(conn); err != nil {
		slots.Free(1)
		return nil, err
	}
	return func() { slots.Free(1) }, nil
}
