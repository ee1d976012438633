package server

import (
	"cmp"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/tally"
)

// The limits of a process that is given none.
const (
	DefaultMaxConnections = 20_000
	DefaultMaxConsumers   = 1_000_000
	DefaultMaxHandshakes  = 4096
)

const (
	// adminPlaces are for admins when clients have taken all others.
	adminPlaces = 64
	// memberPlaces are for proxies and for nodes that are joining. A node that is a member needs none.
	memberPlaces = 4096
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

func (l Limits) or(other Limits) Limits {
	return Limits{cmp.Or(l.MaxConnections, other.MaxConnections), cmp.Or(l.MaxConsumers, other.MaxConsumers), cmp.Or(l.MaxHandshakes, other.MaxHandshakes)}
}

func (l Limits) orDefaults() Limits {
	return l.or(Limits{DefaultMaxConnections, DefaultMaxConsumers, DefaultMaxHandshakes})
}

// quota counts the places that are taken. It is safe to share.
type quota struct {
	taken tally.Quota
	// warned is when a refusal was last logged, in Unix nanoseconds.
	warned atomic.Int64
}

func (q *quota) take(limit int) bool { return q.taken.TakeWithin(int64(limit), 1) }
func (q *quota) free(places int)     { q.taken.Free(places) }

// quotas is what a process has given out of its Limits.
type quotas struct {
	clients, members, consumers quota
	// greeting has the connections between their handshake and their admission. ungreeted only spaces its warnings.
	greeting  *transport.HandshakeLimiter
	ungreeted quota
	// sockets only spaces the warnings of refusals for lack of descriptors.
	sockets quota
}

func (s *Server) atLimit(q *quota, format string, args ...any) *model.Error {
	refusal := model.Errorf(model.CodeLimit, format, args...)
	if now, last := time.Now().UnixNano(), q.warned.Load(); now-last >= int64(warnEvery) && q.warned.CompareAndSwap(last, now) {
		s.logger.Warn("refused at a limit", zap.Error(refusal))
	}
	return refusal
}

// seat takes a place for the holder of a token, and returns the quota to give it back to.
func (s *Server) seat(role auth.Role) (*quota, error) {
	if role == auth.RoleNode || role == auth.RoleProxy {
		if q := &s.quotas.members; !q.take(memberPlaces) {
			return nil, s.atLimit(q, "%s has %d links from proxies, which is the limit: chain them with --upstream", s.self.Name, memberPlaces)
		}
		return &s.quotas.members, nil
	}
	q, limit, spare := &s.quotas.clients, s.config.orDefaults().MaxConnections, 0
	if role == auth.RoleAdmin {
		spare = adminPlaces
	}
	if !q.take(limit + spare) {
		return nil, s.atLimit(q, "%s has as many connections as --max-connections allows (%d): use another node or proxy, or raise the limit", s.self.Name, limit)
	}
	return q, nil
}
