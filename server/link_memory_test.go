package server

import (
	"testing"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/transport"
)

// connFrom is a connection over TLS whose far end has a certificate for a role, or none.
type connFrom struct {
	transport.Conn
	member auth.Member
}

func (connFrom) Kind() string                { return transport.KindTLS }
func (c connFrom) Peer() (auth.Member, bool) { return c.member, c.member != auth.Member{} }

func TestOnlyAClientIsEvictedForAnUploadAndAtNoCostToItsConsumers(t *testing.T) {
	ss := &session{server: &Server{budget: budget.New(1 << 20)}}
	for _, member := range []auth.Member{{Role: auth.RoleNode}, {Role: auth.RoleProxy}} {
		if ss.linkMemory(connFrom{member: member}).Evict != nil {
			t.Errorf("a %s may be evicted", member.Role)
		}
	}
	conn, _ := transport.Pipe()
	memory := ss.linkMemory(connFrom{Conn: conn})
	ss.link = link.Greeter{Memory: memory}.Accept(conn)
	memory.Evict(errEvicted)
	if err := ss.link.Wait(); !ss.dismissed.Load() {
		t.Errorf("the client's link ended with %v, as if it had crashed", err)
	}
}
