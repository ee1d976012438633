package membership

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/runner"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/topology"
)

const (
	adminTokenFile = "admin.token"
	// maxTokenAddrs keeps a token short. Its holder learns of the other nodes from whichever answers.
	maxTokenAddrs = 5
)

// TokenAddrs is the addresses for a token that a node makes: its own first.
func TokenAddrs(self model.Node, view *model.View) []string {
	addrs := []string{self.Addr}
	for _, node := range view.Nodes {
		if node.ID != self.ID && len(addrs) < maxTokenAddrs {
			addrs = append(addrs, node.Addr)
		}
	}
	return addrs
}

// TokenRecord is what the topology keeps of a token.
func TokenRecord(token auth.Token, note string) model.TokenRecord {
	return model.TokenRecord{ID: token.ID, Role: string(token.Role), Grants: model.Grants{Put: token.Put, Get: token.Get},
		Issued: token.Issued, Expires: token.Expires, Note: note}
}

// AdminToken is the file admin.token in a node's data directory. Every node has the file, as it has the cluster's key,
// so neither a lost disk nor a revocation locks the operator out.
type AdminToken struct {
	proc    *process.Process
	loops   *runner.Loops
	cluster Cluster
	dir     *storage.Dir

	// text is the first token that this run wrote with the present ID.
	text atomic.Pointer[string]
	// recorded is set once the topology has had any of them.
	recorded atomic.Bool

	// These belong to Refresh.
	id    string
	addrs []string
}

// NewAdminToken writes nothing yet.
func NewAdminToken(proc *process.Process, loops *runner.Loops, cluster Cluster, dir *storage.Dir) *AdminToken {
	return &AdminToken{proc: proc, loops: loops, cluster: cluster, dir: dir}
}

// Text is the token, or empty before the first Refresh.
func (a *AdminToken) Text() string {
	if text := a.text.Load(); text != nil {
		return *text
	}
	return ""
}

// Recorded reports whether the topology has listed the token.
func (a *AdminToken) Recorded() bool { return a.recorded.Load() }

// Refresh writes the file if its token has been revoked, or lacks the addresses of the other nodes, with which it works while
// this one is down. A former member writes nothing, since its token was revoked with it. One goroutine at a time may call it.
func (a *AdminToken) Refresh(view *model.View) error {
	self := a.proc.Self
	addrs := TokenAddrs(self, view)
	if view.Former(self.ID) || !view.IsRevoked(a.id) && slices.Equal(a.addrs, addrs) {
		return nil
	}
	a.addrs = addrs
	text, token, err := a.proc.Authority.Sign(auth.Token{ID: topology.AdminTokenID(a.proc.Trust(), view, self.ID), Role: auth.RoleAdmin, Addrs: addrs, Issued: a.proc.Now()})
	if err != nil {
		return err
	}
	if token.ID != a.id {
		a.id = token.ID
		a.text.Store(&text)
		a.proc.Go(func() { a.record(token) })
	}
	if err := a.dir.WritePlainFile(adminTokenFile, []byte(text+"\n")); err != nil {
		a.addrs = nil
		return fmt.Errorf("writing %s: %w", adminTokenFile, err)
	}
	return nil
}

func (a *AdminToken) record(token auth.Token) {
	known := false
	err := a.loops.InTopology(func(state *topology.State, _ bool) { known = state.KnowsToken(token.ID) })
	if err == nil && !known {
		record := TokenRecord(token, topology.AdminTokenNote(a.proc.Self.Name))
		_, err = a.cluster.Insist(topology.Command{RecordToken: &topology.TokenChange{Token: record, Exists: true}})
	}
	if err == nil {
		a.recorded.Store(true)
	}
}
