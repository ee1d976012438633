// Package auth makes and checks a cluster's certificates and tokens.
//
// One Ed25519 key, the [Authority], signs both. A token carries the fingerprint of the authority's certificate, so its
// holder can recognise the cluster before showing it anything. Which tokens are revoked and which members were removed
// is replicated state, and is checked by the caller.
package auth

import (
	"fmt"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/topic"
)

// Role is what a token or a certificate lets its holder be.
type Role string

// The roles. Only nodes and proxies have certificates.
const (
	RoleNode   Role = "node"
	RoleProxy  Role = "proxy"
	RoleClient Role = "client"
	RoleAdmin  Role = "admin"
)

// ParseRole returns the role with that name.
func ParseRole(name string) (Role, error) {
	switch role := Role(name); role {
	case RoleNode, RoleProxy, RoleClient, RoleAdmin:
		return role, nil
	}
	return "", fmt.Errorf("%.40q is not a role: use node, proxy, client or admin", name)
}

// These are the reasons for which a view ends a token.
var (
	ErrRevoked       = model.Errorf(model.CodeUnauthorized, "the token has been revoked: make another with `ramify invite`")
	ErrExpiredInView = model.Errorf(model.CodeUnauthorized, "the token expired: make another with `ramify invite`")
)

// Caller is an authenticated peer: who it is, and what it may do.
type Caller struct {
	Role Role
	// Token and its ID are empty for a node that showed its certificate.
	Token, ID string
	Grants    model.Grants
	// Expires is zero for a token that never expires.
	Expires time.Time
	// User is nil unless an issuer signed the token. The ID is then the same for all tokens of that end user.
	User *EndUser
}

// HolderOf is the caller who showed a token. The token must have been verified.
func HolderOf(token Token, text string) Caller {
	return Caller{Role: token.Role, Token: text, ID: token.ID, Grants: model.Grants{Put: token.Put, Get: token.Get}, Expires: token.Expires}
}

// EndedIn says why a view has ended the caller's token, or returns nil. It reads no clock.
func (c Caller) EndedIn(view *model.View) error {
	switch {
	case c.User != nil:
		return c.userEndedIn(view)
	case view.IsRevoked(c.ID):
		return ErrRevoked
	case view.HasExpired(c.Expires):
		return ErrExpiredInView
	}
	return nil
}

// IsNode reports whether the caller is a member node, and not just the holder of a token that could start one.
func (c Caller) IsNode() bool { return c.Role == RoleNode && c.Token == "" }

// RefuseQueues says why the caller may use no queue at all, or returns nil.
func (c Caller) RefuseQueues() *model.Error {
	if c.Role == RoleNode && !c.IsNode() {
		return model.Errorf(model.CodeForbidden, "a node token only starts a node: use one made by \"ramify invite client\"")
	}
	return nil
}

// GetTopics is [model.Grants.GetTopics]. An admin may read any queue. So may a node or a proxy, which checks its own clients.
func (c Caller) GetTopics(queue, secret string) (topic.Set, *model.Error) {
	if c.Role != RoleClient {
		return nil, nil
	}
	return c.Grants.GetTopics(queue, secret)
}

// RefuseConsume is [model.Grants.RefuseConsume], with the same exceptions as GetTopics.
func (c Caller) RefuseConsume(queue, secret string) *model.Error {
	if c.Role != RoleClient {
		return nil
	}
	return c.Grants.RefuseConsume(queue, secret)
}
