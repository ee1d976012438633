package membership

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/ingress"
	"github.com/ramify-mq/ramify/server/mesh"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/topology"
)

const (
	// logEvery spaces the log's lines about a wait that goes on.
	logEvery = 10 * time.Second
	// renewEvery is how often a proxy looks at its certificate, which it renews when that is not valid or half its life is over.
	// One that was cut off or suspended until it expired can accept no link before its next look.
	renewEvery = time.Second
)

// ParseJoinToken reads the token of --join, which must be one for the role.
func ParseJoinToken(text string, role auth.Role) (auth.Token, error) {
	token, err := auth.ParseToken(text)
	if err != nil {
		return token, model.Errorf(model.CodeUnauthorized, "--join: %v", err)
	}
	if token.Role != role {
		return token, model.Errorf(model.CodeForbidden, "--join has a token for the role %s, and needs one made by \"ramify invite %s\"", token.Role, role)
	}
	return token, nil
}

// Newcomer is a process that listens, and has nothing of a cluster but a token.
type Newcomer struct {
	Process *process.Process
	Dial    link.DialFunc
	// Token is empty for a node that founds a cluster by itself.
	Token string
	// JoinAt is asked before the addresses in the token.
	JoinAt []string
}

// Enrol founds or joins a cluster, and enters in a new node's record its ID, its name and the cluster's authority.
// An authority is given with a token of Init, and is otherwise nil.
func (n Newcomer) Enrol(ctx context.Context, record *Record, copies int, authority *auth.Authority) error {
	if n.Token == "" {
		authority, err := auth.NewAuthority(n.Process.Now())
		if err == nil {
			record.found(authority, copies, 0)
		}
		return err
	}
	token, err := ParseJoinToken(n.Token, auth.RoleNode)
	if err != nil {
		return err
	}
	if authority != nil {
		mustFound, err := n.meetPeers(ctx, authority, token.Addrs, record)
		if mustFound {
			record.found(authority, copies, len(token.Addrs))
		}
		if mustFound || err != nil {
			return err
		}
	}
	own := n.Process.Self.Addr
	others := slices.DeleteFunc(slices.Concat(n.JoinAt, token.Addrs), func(addr string) bool { return addr == own })
	if len(others) == 0 {
		return invalid("the token names no node but %s, which is this one: name a running node with --server or, if this is a new node beside that one, give it another --listen", own)
	}
	answer, err := n.join(ctx, token, others, joinRequest{Role: auth.RoleNode, Name: record.Settings.Name, Addr: own, Key: record.publicKey(), Level: model.LatestLevel})
	if err != nil {
		return err
	}
	if copies != 0 && copies != answer.View.Copies {
		n.Process.Logger.Warn("--copies counts only when a cluster is founded", zap.Int("copies", answer.View.Copies))
	}
	record.ID, record.Settings.Name = answer.Node.ID, answer.Node.Name
	record.Authority = answer.Authority
	record.Founding = answer.View.Founding
	record.Seeds = answer.View.Nodes
	return nil
}

// JoinAsProxy gets a proxy its identity and its first view. It asks only its upstream, if it has any.
// From then on it renews the certificate through upward, on the strength of the token that its links were admitted with.
func (n Newcomer) JoinAsProxy(ctx context.Context, token auth.Token, upstream []string, upward rpc.Send) error {
	proc := n.Process
	public, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return err
	}
	addrs := upstream
	if len(addrs) == 0 {
		addrs = slices.Concat(n.JoinAt, token.Addrs)
	}
	request := joinRequest{Role: auth.RoleProxy, Name: proc.Self.Name, Addr: proc.Self.Addr, Key: public}
	answer, err := n.join(ctx, token, addrs, request)
	if err != nil {
		return err
	}
	trust, err := auth.UnmarshalTrust(answer.Trust)
	if err != nil {
		return err
	}
	proc.Identity, err = auth.NewIdentity(trust, key, answer.Certificate)
	if err != nil {
		return err
	}
	proc.Identity.UseClock(proc.Now)
	proc.Publish(answer.View)
	keepCertified(proc, upward, request)
	return nil
}

func keepCertified(proc *process.Process, upward rpc.Send, request joinRequest) {
	var logged time.Time
	proc.Every(renewEvery, func() {
		if !proc.Identity.RenewalDue() {
			return
		}
		ctx, cancel := context.WithTimeout(proc.Context(), ingress.CallPatience)
		defer cancel()
		answer, err := rpc.Ask[joinAnswer](ctx, upward, methodJoin, request)
		if err == nil {
			err = proc.Identity.Renew(answer.Certificate)
		}
		if err != nil && time.Since(logged) > time.Hour {
			logged = time.Now()
			proc.Logger.Warn("the certificate was not renewed; trying again", zap.Error(err))
		}
	})
}

func (n Newcomer) dialer(fingerprint string, addrs ...string) *link.Dialer {
	return &link.Dialer{
		Addrs: func() []string { return addrs }, TLS: auth.ClientTLS(fingerprint, nil), DialFunc: n.Dial,
		Hello:  wire.Hello{Token: n.Token, Timeout: mesh.HopTimeout},
		Handle: func(*link.Link, wire.Frame) error { return nil },
	}
}

// join keeps asking until it is answered, refused, or ctx ends.
func (n Newcomer) join(ctx context.Context, token auth.Token, addrs []string, request joinRequest) (joinAnswer, error) {
	dialer := n.dialer(token.Fingerprint, addrs...)
	ask := func(ctx context.Context) (joinAnswer, error) {
		l, err := dialer.Dial(ctx)
		if err != nil {
			return joinAnswer{}, err
		}
		answer, err := rpc.Ask[joinAnswer](ctx, l.Call, methodJoin, request)
		l.Close()
		_ = l.Wait()
		return answer, err
	}
	var logged time.Time
	answer, err := link.Retry(ctx, ask, func(err error) bool {
		if model.Final(err) || errors.Is(err, auth.ErrForeignCluster) {
			return false
		}
		if time.Since(logged) > logEvery {
			logged = time.Now()
			n.Process.Logger.Warn("cannot join yet; trying again (--server names other nodes to ask)", zap.Strings("at", addrs), zap.Error(err))
		}
		return true
	})
	switch {
	case err == nil || model.Final(err):
		return answer, err
	case errors.Is(err, auth.ErrForeignCluster):
		return answer, model.Errorf(model.CodeUnauthorized, "--join: %v", err)
	}
	return answer, fmt.Errorf("gave up joining at %s (%w): %w", strings.Join(addrs, ", "), err, ctx.Err())
}

// AnnounceAddr keeps telling the topology where a node listens and serves HTTP, whenever the view says otherwise.
// The view that a node starts with may be old, so one look would not do.
func AnnounceAddr(proc *process.Process, cluster Cluster) {
	self := proc.Self
	announce := func() {
		if known, ok := proc.View().Node(self.ID); !ok || known.Addr == self.Addr && known.HTTP == self.HTTP {
			return
		}
		if _, err := cluster.Insist(topology.Command{Move: &topology.Move{Node: self.ID, Addr: self.Addr, HTTP: self.HTTP}}); model.Final(err) {
			proc.Fail(err)
		}
	}
	proc.Go(func() {
		proc.Await(proc.Context(), func() bool {
			_, known := proc.View().Node(self.ID)
			return known
		})
		announce()
		proc.Every(time.Second, announce)
	})
}
