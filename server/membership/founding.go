package membership

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"net"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/topology"
)

const maxFounders = 9

// DefaultCopies is how many copies each partition has, unless the founder is told otherwise.
const DefaultCopies = 3

var errUnfounded = model.Errorf(model.CodeUnfounded, "the node is waiting for its peers, to found the cluster; its log names those that are absent")

// Init makes, offline, a token of each role for a cluster that the peers will found.
func Init(peers []string) (map[auth.Role]string, error) {
	// A lone peer that was wiped would have nobody to tell it that the cluster exists.
	if len(peers) < 2 || len(peers) > maxFounders {
		return nil, invalid("--peers needs from 2 to %d addresses: one node needs only \"ramify serve\", and more can join later", maxFounders)
	}
	for i, addr := range peers {
		if _, port, _ := net.SplitHostPort(addr); strings.Contains(addr, "://") || transport.CheckAddr(addr) != nil || port == "0" {
			return nil, invalid("--peers needs HOST:PORT, not %.300q", addr)
		}
		if slices.Contains(peers[:i], addr) {
			return nil, invalid("--peers has %s twice", addr)
		}
	}
	authority, err := auth.NewAuthority(time.Now())
	if err != nil {
		return nil, err
	}
	tokens := map[auth.Role]string{}
	for _, token := range initialTokens(authority.Trust()) {
		token.Addrs = peers
		if tokens[token.Role], _, err = authority.Sign(token); err != nil {
			return nil, err
		}
	}
	tokens[auth.RoleNode] += auth.AuthorityMark + base64.RawURLEncoding.EncodeToString(authority.Marshal())
	return tokens, nil
}

// initialTokens is those that Init makes, which the founder must record without having seen them.
func initialTokens(trust *auth.Trust) (tokens []auth.Token) {
	for _, role := range []auth.Role{auth.RoleNode, auth.RoleProxy, auth.RoleClient, auth.RoleAdmin} {
		tokens = append(tokens, auth.Token{ID: trust.TokenID("init " + string(role)), Role: role, Issued: trust.Made()})
	}
	return tokens
}

// SplitJoin takes the authority off the node's token that Init made. The authority is nil for any other token.
func SplitJoin(text string) (token string, authority *auth.Authority, err error) {
	token, encoded, isFounders := strings.Cut(strings.TrimSpace(text), auth.AuthorityMark)
	if !isFounders {
		return token, nil, nil
	}
	secret, err := base64.RawURLEncoding.DecodeString(encoded)
	if err == nil {
		authority, err = auth.UnmarshalAuthority(secret)
	}
	if err == nil {
		_, err = authority.Trust().Verify(token, time.Now())
	}
	if err != nil {
		return "", nil, model.Errorf(model.CodeUnauthorized, "--join: the token is malformed: use the whole node.token that \"ramify init\" wrote")
	}
	return token, authority, nil
}

// CAOf returns the cluster's certificate, in PEM, from the node's token that Init made.
func CAOf(foundersToken string) ([]byte, error) {
	_, authority, err := SplitJoin(foundersToken)
	if authority == nil {
		return nil, cmp.Or(err, invalid("the token is not one of a founder"))
	}
	return authority.Trust().Marshal(), nil
}

// found makes the record that of the first node of a new cluster. Founders counts the peers of Init, or is 0.
func (r *Record) found(authority *auth.Authority, copies, founders int) {
	r.ID = topology.FirstNode
	r.Founding = topology.NewFounding()
	r.Authority = authority.Marshal()
	r.Copies = cmp.Or(copies, DefaultCopies)
	r.Founders = founders
	r.Settings.Name = cmp.Or(r.Settings.Name, topology.DefaultName(r.ID))
}

// firstCommand is what the first node proposes if its cluster is yet to be founded. It is nil on other nodes.
func (r *Record) firstCommand(proc *process.Process) *topology.Found {
	if r.ID != topology.FirstNode {
		return nil
	}
	found := &topology.Found{Founding: r.Founding, Copies: r.Copies, Founders: r.Founders, Level: model.LatestLevel, Domains: topology.BuiltInDomains(),
		First: topology.Join{Name: proc.Self.Name, Addr: proc.Self.Addr, Key: r.publicKey()}}
	if r.Founders > 0 {
		for _, token := range initialTokens(proc.Trust()) {
			found.Tokens = append(found.Tokens, TokenRecord(token, string(token.Role)+".token of init"))
		}
	}
	return found
}

// greeting is what was found at one address.
type greeting struct {
	addr string
	// self is this very node, and newcomer any that has yet to join a cluster.
	self, newcomer bool
	// willing is a newcomer that agrees to a founding.
	willing bool
	// founded says that there is a cluster.
	founded bool
}

// meetPeers waits until there is a cluster to join, or until this node must found it: it is the first of the peers,
// and all of them are willing. So a wiped node never founds a second cluster beside the first.
//
// An address of --server that is not a peer's may be where the cluster has moved. A node is willing only once it has found
// a newcomer at each of those too.
func (n Newcomer) meetPeers(ctx context.Context, authority *auth.Authority, peers []string, record *Record) (mustFound bool, err error) {
	// The alias lets the node recognise itself, whatever it is called in the list.
	alias := hex.EncodeToString(record.publicKey()[:8])
	identity, err := record.identity(authority, auth.Member{Role: auth.RoleNode, Name: alias}, time.Now())
	if err != nil {
		return false, err
	}
	others := slices.DeleteFunc(slices.Clone(n.JoinAt), func(addr string) bool { return slices.Contains(peers, addr) })
	if len(others) == 0 {
		n.Process.Gate.Refuse(errUnfounded)
	}
	defer n.Process.Gate.Refuse(process.ErrStarting)
	n.Process.Gate.Show(identity)

	var backoff link.Backoff
	var logged time.Time
	for {
		all := process.Each(slices.Concat(peers, others), func(addr string) greeting { return n.greet(ctx, authority.Trust().Fingerprint(), addr, alias) })
		self := slices.IndexFunc(all[:len(peers)], func(g greeting) bool { return g.self })
		if self >= 0 && record.Settings.Advertise == "" && n.Process.Self.Addr != peers[self] {
			record.Settings.Advertise = peers[self]
			n.Process.Self.Addr = peers[self]
		}
		if slices.ContainsFunc(all, func(g greeting) bool { return g.founded }) {
			return false, nil
		}
		absent := addrsWithout(all[len(peers):], func(g greeting) bool { return g.newcomer })
		if len(absent) == 0 {
			n.Process.Gate.Refuse(errUnfounded)
			absent = addrsWithout(all[:len(peers)], func(g greeting) bool { return g.willing })
		}
		if self == 0 && len(absent) == 0 {
			return true, nil
		}
		if time.Since(logged) > logEvery {
			logged = time.Now()
			n.Process.Logger.Info("waiting for all peers, and all that --server names, to found the cluster", zap.Strings("absent", absent))
		}
		if !backoff.Wait(ctx) {
			return false, ctx.Err()
		}
	}
}

func addrsWithout(greetings []greeting, wanted func(greeting) bool) (addrs []string) {
	for _, g := range greetings {
		if !wanted(g) {
			addrs = append(addrs, g.addr)
		}
	}
	return addrs
}

func (n Newcomer) greet(ctx context.Context, fingerprint, addr, alias string) greeting {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	g := greeting{addr: addr}
	dialer := n.dialer(fingerprint, addr)
	dialer.Expect = func(_ string, peer auth.Member) error {
		g.self = peer.Name == alias
		g.newcomer = peer.Node == 0
		return nil
	}
	l, err := dialer.Dial(ctx)
	if err == nil {
		l.Close()
		_ = l.Wait()
	}
	// Only a cluster can have revoked the token or certified a proxy. The attempt to join is then told what is wrong.
	g.founded = err == nil || model.AsError(err).Code == model.CodeUnauthorized || model.AsError(err).Code == model.CodeForbidden
	g.willing = err != nil && model.AsError(err).Code == model.CodeUnfounded
	return g
}
