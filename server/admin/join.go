package admin

import (
	"context"
	"crypto/ed25519"
	"encoding/json"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/topology"
)

// JoinRequest asks to become a member, with a key that never leaves the newcomer. A proxy also renews with it.
type JoinRequest struct {
	Role auth.Role         `json:"role"`
	Name string            `json:"name,omitempty"`
	Addr string            `json:"addr"`
	Key  ed25519.PublicKey `json:"key"`
	// Level is the highest that a node knows.
	Level model.Level `json:"level,omitempty"`
}

// JoinAnswer gives a node the cluster's authority, with which it certifies itself, and a proxy a certificate.
type JoinAnswer struct {
	View *model.View `json:"view"`

	Node      model.Node `json:"node,omitzero"`
	Authority []byte     `json:"authority,omitempty"`

	Trust       []byte `json:"trust,omitempty"`
	Certificate []byte `json:"certificate,omitempty"`
}

func (d *Desk) join(ctx context.Context, caller Caller, request JoinRequest) (answer JoinAnswer, err error) {
	if request.Role != caller.Role {
		return answer, model.Errorf(model.CodeForbidden, "a token for the role %s cannot start a %.20s", caller.Role, request.Role)
	}
	if len(request.Key) != ed25519.PublicKeySize || len(request.Addr) > 300 || transport.CheckAddr(request.Addr) != nil {
		return answer, model.Errorf(model.CodeInvalid, "the newcomer's key or address is malformed")
	}
	if request.Name != "" || request.Role == auth.RoleProxy {
		if err := model.CheckName(string(request.Role), request.Name); err != nil {
			return answer, err
		}
	}
	if len(d.Host.View().Partitions) == 0 {
		return answer, d.errNoView()
	}
	if request.Role == auth.RoleProxy {
		clock := d.Host.Clock()
		if !clock.Checked {
			return answer, d.errClockUnchecked()
		}
		answer.View, answer.Trust = d.Host.View(), d.Trust.Marshal()
		answer.Certificate, err = d.Authority.Certify(auth.Member{Role: auth.RoleProxy, Name: request.Name}, request.Key, clock.Now)
		return answer, err
	}
	level := d.Host.View().Level
	if request.Level < level {
		return answer, model.Errorf(model.CodeVersion, "the cluster is at level %d, and the new node knows only level %d: start it with a later release of Ramify",
			level.Number(), request.Level.Number())
	}
	// A newcomer at a member's address replaces that member. The link to one that was really wiped soon ends.
	for _, node := range d.Host.View().Nodes {
		if node.Addr == request.Addr && (node.ID == d.Self.ID || d.Host.Node(node.ID) != nil) {
			return answer, model.Errorf(model.CodeUnavailable, "node %s is running at %s: give the new node another --advertise", node.Name, node.Addr)
		}
	}
	result, err := d.Propose(ctx, topology.Command{Join: &topology.Join{Name: request.Name, Addr: request.Addr, Key: request.Key, Level: level}})
	if err != nil {
		return answer, err
	}
	return JoinAnswer{View: d.Host.View(), Node: result.Node, Authority: d.Authority.Marshal()}, nil
}

// Renew gets a proxy a new certificate on the strength of the token that its link was admitted with.
func (d *Desk) Renew(ctx context.Context, request JoinRequest) (JoinAnswer, error) {
	return Ask[JoinAnswer](ctx, d.upward, MethodJoin, request)
}

// upward sends a proxy's own call.
func (d *Desk) upward(ctx context.Context, call wire.Call) (json.RawMessage, error) {
	return d.passUp(ctx, Caller{Role: auth.RoleProxy}, call)
}
