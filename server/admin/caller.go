package admin

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Caller is who made a call.
type Caller struct {
	Role auth.Role
	// Token and its ID are empty for a node that showed its certificate.
	Token, ID string
	Grants    model.Grants
	expires   time.Time
	// change is that of the present call.
	change wire.ChangeID
}

// HolderOf is the caller who showed a token, which has been checked.
func HolderOf(token auth.Token, text string) Caller {
	return Caller{Role: token.Role, Token: text, ID: token.ID, Grants: model.Grants{Put: token.Put, Get: token.Get}, expires: token.Expires}
}

// EndedIn says why a view has ended the caller's token, or returns nil. It reads no clock.
func (c Caller) EndedIn(view *model.View) error {
	switch {
	case view.IsRevoked(c.ID):
		return errRevoked
	case view.HasExpired(c.expires):
		return errExpired
	}
	return nil
}

func (c Caller) isNode() bool { return c.Role == auth.RoleNode && c.Token == "" }

// RefuseGet says why the caller may not read the queue with that whole name, or returns nil.
// An admin may read any, and so may a member, which checks its own clients.
func (c Caller) RefuseGet(queue, secret string) *model.Error {
	if c.Role != auth.RoleClient {
		return nil
	}
	return c.Grants.RefuseGet(queue, secret)
}
