package membership

import (
	"context"
	"crypto/ed25519"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/topology"
)

const methodJoin = "join"

// Cluster is the other nodes, as a member needs them.
type Cluster interface {
	// Propose tries a command once, and Insist until the topology has applied or refused it.
	Propose(context.Context, topology.Command) (topology.Result, error)
	Insist(topology.Command) (topology.Result, error)
	// Reaches reports whether a node is this one, or has a link from this one.
	Reaches(model.NodeID) bool
}

// joinRequest asks to become a member, with a key that never leaves the newcomer. A proxy also renews its certificate with it.
type joinRequest struct {
	Role auth.Role         `json:"role"`
	Name string            `json:"name,omitempty"`
	Addr string            `json:"addr"`
	Key  ed25519.PublicKey `json:"key"`
	// Level is the highest that a node knows.
	Level model.Level `json:"level,omitempty"`
}

// joinAnswer gives a node the cluster's authority, with which it certifies itself, and a proxy a certificate.
type joinAnswer struct {
	View *model.View `json:"view"`

	Node      model.Node `json:"node,omitzero"`
	Authority []byte     `json:"authority,omitempty"`

	Trust       []byte `json:"trust,omitempty"`
	Certificate []byte `json:"certificate,omitempty"`
}

// registrar is a node as it answers newcomers.
type registrar struct {
	proc    *process.Process
	cluster Cluster
}

// Methods has the call by which newcomers join through a node.
func Methods(proc *process.Process, cluster Cluster) rpc.Methods {
	return rpc.Methods{methodJoin: rpc.TypedFor(registrar{proc, cluster}.join).For(auth.RoleNode, auth.RoleProxy)}
}

func (r registrar) join(ctx context.Context, origin rpc.Origin, request joinRequest) (answer joinAnswer, err error) {
	if request.Role != origin.Role {
		return answer, model.Errorf(model.CodeForbidden, "a token for the role %s cannot start a %.20s", origin.Role, request.Role)
	}
	if len(request.Key) != ed25519.PublicKeySize || len(request.Addr) > 300 || transport.CheckAddr(request.Addr) != nil {
		return answer, invalid("the newcomer's key or address is malformed")
	}
	if request.Name != "" || request.Role == auth.RoleProxy {
		if err := model.CheckName(string(request.Role), request.Name); err != nil {
			return answer, err
		}
	}
	if len(r.proc.View().Partitions) == 0 {
		return answer, r.proc.ErrNoView()
	}
	if request.Role == auth.RoleProxy {
		return r.certifyProxy(request)
	}
	return r.addNode(ctx, request)
}

func (r registrar) certifyProxy(request joinRequest) (joinAnswer, error) {
	clock := r.proc.Clock()
	if !clock.Checked {
		return joinAnswer{}, r.proc.ErrClockUnchecked()
	}
	certificate, err := r.proc.Authority.Certify(auth.Member{Role: auth.RoleProxy, Name: request.Name}, request.Key, clock.Now)
	return joinAnswer{View: r.proc.View(), Trust: r.proc.Trust().Marshal(), Certificate: certificate}, err
}

func (r registrar) addNode(ctx context.Context, request joinRequest) (joinAnswer, error) {
	view := r.proc.View()
	if request.Level < view.Level {
		return joinAnswer{}, model.Errorf(model.CodeVersion, "the cluster is at level %d, and the new node knows only level %d: start it with a later release of Ramify",
			view.Level.Number(), request.Level.Number())
	}
	// A newcomer at a member's address replaces that member. The link to one that was really wiped soon ends.
	for _, node := range view.Nodes {
		if node.Addr == request.Addr && r.cluster.Reaches(node.ID) {
			return joinAnswer{}, model.Errorf(model.CodeUnavailable, "node %s is running at %s: give the new node another --advertise", node.Name, node.Addr)
		}
	}
	result, err := r.cluster.Propose(ctx, topology.Command{Join: &topology.Join{Name: request.Name, Addr: request.Addr, Key: request.Key, Level: view.Level}})
	if err != nil {
		return joinAnswer{}, err
	}
	return joinAnswer{View: r.proc.View(), Node: result.Node, Authority: r.proc.Authority.Marshal()}, nil
}
