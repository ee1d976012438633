package ingress

import (
	"context"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
)

var errOtherGrants = model.Errorf(model.CodeUnavailable, "the new token has other grants for the queue")

// ownMethods has the calls about a link itself. Like every table of calls, it is where test/formats finds their names and types.
var ownMethods = map[string]func(*session) rpc.Method{
	wire.MethodTokenRenew: func(ss *session) rpc.Method { return rpc.Typed(ss.renew) },
}

// renews reports whether the far end has said that it can get a new token.
func (ss *session) renews() bool { return ss.credential.warn != nil }

// answerOwn answers a call about the link itself, and reports whether it was one.
// One that a proxy has passed up is from that proxy's client, and must not change the proxy's own token.
func (ss *session) answerOwn(call *wire.Call) bool {
	method, isOwn := ownMethods[call.Method]
	if !isOwn || !ss.renews() || call.Hops != 0 {
		return false
	}
	answer := &wire.Answer{ID: call.ID, Error: call.Check()}
	if answer.Error == nil {
		body, err := method(ss).Run(ss.ctx, rpc.Origin{}, call.Body)
		answer.Body, answer.Error = body, model.AsError(err)
	}
	ss.link.Send(answer)
	return true
}

// renew replaces the link's token. Each channel on which the new one has other rights is closed, so that its client opens it again under those.
func (ss *session) renew(_ context.Context, request wire.Renewal) (struct{}, error) {
	caller, err := ss.ingress.authenticate(request.Token, ss.proc.Authenticate)
	if err != nil {
		return struct{}{}, err
	}
	if !caller.Role.MayReplace(ss.who.Role) {
		return struct{}{}, model.Errorf(model.CodeForbidden, "a token for the role %s cannot replace one for the role %s", caller.Role, ss.who.Role)
	}
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.credential.set(caller, ss.proc.Now())
	// A view may have come since the token was checked, and has then missed it.
	ss.credential.review(ss.proc.View())
	for id, c := range ss.channels {
		granted, refusal := rightsOf(caller, &wire.Open{Secret: c.secret}, c.queue)
		if refusal != nil || !c.sameAs(granted) {
			ss.closeForReopening(id, c, refusal == nil && granted.noConsume == nil)
		}
	}
	return struct{}{}, nil
}

// closeForReopening is called under the mutex. mayClaim says that the channel's consumers can come back for their messages.
func (ss *session) closeForReopening(id wire.Channel, c *channel, mayClaim bool) {
	ss.forget(id, c)
	if r := c.loop; r != nil {
		r.Post(func() { r.Core.CloseChild(ss.link, id, errOtherGrants, mayClaim) })
	} else {
		ss.link.Send(&wire.Closed{Channel: id, Error: errOtherGrants})
	}
}

func (r *rights) sameAs(other rights) bool {
	return (r.noPut == nil) == (other.noPut == nil) && r.putTopics.Scope() == other.putTopics.Scope() &&
		(r.noGet == nil) == (other.noGet == nil) && r.getTopics.Scope() == other.getTopics.Scope() &&
		(r.noConsume == nil) == (other.noConsume == nil)
}

// putOffRevocation turns a node's refusal of a proxy's client into a reason to try again, if that client can get a new token.
// The node has heard of the revocation a moment before the proxy, which is about to warn the client.
func (ss *session) putOffRevocation(call *wire.Call, err error) error {
	if ss.renews() && call.Token == "" && err != nil && model.AsError(err).Text == auth.ErrRevoked.Text {
		return errAwaitingToken
	}
	return err
}
