package ingress

import (
	"testing"

	"go.uber.org/zap"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/process"
)

func newIngress(limits Limits) *Ingress {
	return New(process.New(zap.NewNop()), Config{Budget: budget.New(1 << 20), Limits: limits})
}

func TestANodesLevelCountsOnlyWhileItIsLinked(t *testing.T) {
	in := newIngress(Limits{})
	connect := func(level model.Level) *session {
		ss := in.newSession()
		ss.who = auth.Member{Role: auth.RoleNode, Node: 2}
		ss.level = level
		in.add(ss)
		return ss
	}
	want := func(level model.Level, when string) {
		t.Helper()
		if got := in.LevelOf(2); got != level {
			t.Errorf("%s, its level is %d", when, got)
		}
	}
	upgraded := connect(model.Level2)
	want(model.Level2, "once it is upgraded")
	older := connect(1)
	want(1, "while a link of each release is open")
	in.remove(older)
	in.remove(upgraded)
	want(0, "while it is down")
}

// connFrom is a connection over TLS whose far end has a certificate for a role, or none.
type connFrom struct {
	transport.Conn
	member auth.Member
}

func (connFrom) Kind() string                { return transport.KindTLS }
func (c connFrom) Peer() (auth.Member, bool) { return c.member, c.member != auth.Member{} }

func TestOnlyAClientIsEvictedForAnUploadAndAtNoCostToItsConsumers(t *testing.T) {
	ss := newIngress(Limits{}).newSession()
	for _, member := range []auth.Member{{Role: auth.RoleNode}, {Role: auth.RoleProxy}} {
		if ss.linkMemory(connFrom{member: member}).Evict != nil {
			t.Errorf("a %s may be evicted", member.Role)
		}
	}
	conn, _ := transport.Pipe()
	memory := ss.linkMemory(connFrom{Conn: conn})
	ss.start(conn)
	// No token has been shown, and on a connection that joins another link none ever is.
	memory.Evict(errEvicted)
	if err := ss.link.Wait(); !ss.dismissed.Load() {
		t.Errorf("the client's link ended with %v, as if it had crashed", err)
	}
}

func TestAdminsAndProxiesGetInWhenClientsHaveTakenEverySlot(t *testing.T) {
	qs := newIngress(Limits{MaxConnections: 1}).quotas
	for i, c := range []struct {
		role     auth.Role
		admitted bool
	}{{auth.RoleClient, true}, {auth.RoleClient, false}, {auth.RoleAdmin, true}, {auth.RoleProxy, true}} {
		if _, err := qs.takeSlot(c.role); (err == nil) != c.admitted {
			t.Errorf("connection %d, of a %s, gave %v", i, c.role, err)
		}
	}
}

func TestTheLimitOnConsumersRefusesNewcomersOnly(t *testing.T) {
	qs := newIngress(Limits{MaxConsumers: 1}).quotas
	admits := func(c *channel, added wire.GroupID, removed ...wire.GroupID) bool {
		report := &wire.Report{Added: []wire.NewGroup{{Group: added}}, Removed: removed}
		refused := c.screenGroups(report, qs)
		if len(refused)+len(report.Added) != 1 {
			t.Errorf("group %d has %d refusals, and is in the report %d times", added, len(refused), len(report.Added))
		}
		return len(refused) == 0
	}
	first := new(channel)
	if !admits(first, 1) || admits(new(channel), 1) {
		t.Error("the limit did not admit exactly one")
	}
	if !admits(first, 2, 1) {
		t.Error("a consumer could not move to a new group")
	}
	if !admits(&channel{returning: true}, 1) {
		t.Error("a consumer could not come back")
	}
}

func TestReadersNeedAGrantAndCountAsConsumers(t *testing.T) {
	qs := newIngress(Limits{MaxConsumers: 1}).quotas
	admits := func(c *channel) bool {
		follow := &wire.Follow{Added: []wire.NewReader{{Reader: 1}}}
		refused := c.screenReaders(follow, qs)
		if len(refused)+len(follow.Added) != 1 {
			t.Errorf("the reader has %d refusals, and is in the frame %d times", len(refused), len(follow.Added))
		}
		return len(refused) == 0
	}
	if admits(&channel{rights: rights{noGet: model.Errorf(model.CodeForbidden, "no grant")}}) {
		t.Error("a reader needs no grant")
	}
	first := new(channel)
	if !admits(first) || admits(new(channel)) {
		t.Error("the limit did not admit exactly one")
	}
	first.screenReaders(&wire.Follow{Removed: []wire.GroupID{1}}, qs)
	if !admits(new(channel)) {
		t.Error("a reader that was removed still counts")
	}
}

func TestAChannelGetsWhatItsTokenGrants(t *testing.T) {
	producer := auth.Caller{Role: auth.RoleClient, Token: "t", Grants: model.Grants{Put: []string{"jobs"}}}
	if c, err := rightsOf(producer, &wire.Open{}, "jobs/a"); err != nil || c.noPut != nil || c.noGet == nil {
		t.Errorf("in its domain, a producer got %+v, %v", c, err)
	}
	if _, err := rightsOf(producer, &wire.Open{}, "other/a"); err == nil {
		t.Error("a producer opened a queue of another domain")
	}
	if _, err := rightsOf(auth.Caller{Role: auth.RoleNode, Token: "t"}, &wire.Open{}, "jobs/a"); err == nil {
		t.Error("a node's token opened a queue")
	}
}
