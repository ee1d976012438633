package ingress

import (
	"cmp"
	"errors"
	"slices"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/descriptors"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/process"
)

// maxDoorBacklog bounds what may wait for the doors before broadcasts to them are dropped. All their users share one link,
// so with a client's limit a few large messages for one user would give all the others a gap.
const maxDoorBacklog = 256 << 20

var (
	errNoRevocations = model.Errorf(model.CodeUnavailable, "the node has yet to hear from its cluster which tokens are revoked")
	errEvicted       = model.Errorf(model.CodeLimit, "the client had stopped reading, and others needed the memory that waited for it: raise --memory to be more patient")
)

// AuthenticateAtDoor returns the holder of a token that is good at a door. Unlike a link, a door takes end users' tokens too.
func (in *Ingress) AuthenticateAtDoor(token string) (auth.Caller, error) {
	return in.authenticate(token, in.proc.AuthenticateAtDoor)
}

// authenticate verifies a token, once this server knows enough of its cluster to judge it.
func (in *Ingress) authenticate(token string, verify func(string) (auth.Caller, error)) (auth.Caller, error) {
	if refusal := in.proc.Gate.Refusal(); refusal != nil {
		return auth.Caller{}, refusal
	}
	caller, err := verify(token)
	if (err == nil || errors.Is(err, auth.ErrUnknownIssuer)) && in.proc.View().LastNode < in.proc.Self.ID {
		return auth.Caller{}, errNoRevocations
	}
	return caller, err
}

// admit knows a node by its certificate, and everybody else by a token. That includes a proxy,
// whose certificate would outlast the revocation of the token that it got it with.
func (ss *session) admit(conn transport.Conn, hello *wire.Hello) error {
	if ss.doorAt != nil {
		// The doors' consumers count like a client's. Their calls carry each user's token, like a proxy's.
		ss.who = auth.Member{Role: auth.RoleClient}
		ss.credential.caller = auth.Caller{Role: auth.RoleProxy}
		return nil
	}
	member, certified := conn.Peer()
	if certified && member.Role == auth.RoleNode {
		return ss.admitNode(conn, member, hello)
	}
	caller, err := ss.ingress.authenticate(hello.Token, ss.proc.Authenticate)
	switch {
	case err != nil:
		return err
	case certified && caller.Role != member.Role:
		return model.Errorf(model.CodeUnauthorized, "proxy %s showed a token for the role %s", member.Name, caller.Role)
	}
	ss.slot, err = ss.ingress.quotas.takeSlot(caller.Role)
	if err != nil {
		return err
	}
	if err := ss.ingress.quotas.keepDescriptor(conn, caller.Role); err != nil {
		return err
	}
	if model.CheckName("client", hello.Name) != nil {
		hello.Name = ""
	}
	ss.who = auth.Member{Role: caller.Role, Name: cmp.Or(member.Name, hello.Name, conn.RemoteAddr(), conn.Kind())}
	ss.fromProxy = caller.Role == auth.RoleProxy && hello.Addr != ""
	ss.credential.dismiss = ss.dismiss
	if slices.Contains(hello.Features, wire.FeatureRenewal) {
		ss.credential.warn = func() { ss.link.Send(&wire.Call{Method: wire.MethodTokenEnded}) }
	}
	ss.credential.set(caller, ss.proc.Now())
	return nil
}

func (ss *session) admitNode(conn transport.Conn, member auth.Member, hello *wire.Hello) error {
	id := model.NodeID(member.Node)
	if model.Founding(member.Founding) != ss.proc.Founding() {
		return process.ErrOtherFounding
	}
	if ss.proc.View().Former(id) {
		return process.ErrFormerMember(member.Name)
	}
	ss.who = member
	ss.credential.caller = auth.Caller{Role: member.Role}
	ss.level = model.Level(hello.Level.Number())
	if ss.proc.IsNode() && transport.CheckAddr(hello.Addr) == nil {
		ss.ingress.config.Uplinks.Seen(model.Node{ID: id, Addr: hello.Addr})
	}
	return descriptors.Admit(transport.SocketOf(conn), descriptors.Node)
}

// dismiss ends a link at no cost to its consumers. The holder of a token that is no longer good hears why when it dials again.
func (ss *session) dismiss(reason error) {
	ss.dismissed.Store(true)
	ss.link.Dismiss(reason)
}

// linkMemory says where a link is charged, and whether it may be evicted. Its Unsent must be closed.
func (ss *session) linkMemory(conn transport.Conn) link.Memory {
	memory := link.Memory{Budget: ss.ingress.config.Budget}
	member, _ := conn.Peer()
	switch {
	case member.Role == auth.RoleNode || member.Role == auth.RoleProxy:
		// It carries Raft, or has clients that keep up behind it. If it stops, its short timeout ends it.
		memory.Unsent = memory.Budget.Reader(budget.Sending, nil)
	case conn.Kind() == transport.KindMemory:
		// A door judges each of its own clients.
		memory.Unsent = memory.Budget.Account(budget.Sending)
		if ss.doorAt != nil {
			memory.DropBacklog = int(min(memory.Budget.Limit()/4, maxDoorBacklog))
		}
	default:
		memory.Unsent = memory.Budget.Reader(budget.Sending, func() { ss.dismiss(errEvicted) })
		memory.Evict = ss.dismiss
	}
	return memory
}
