package link

import (
	"context"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/transport"
)

// ticket returns the parent's, which the child is not told.
func (p *quicPair) ticket() string {
	p.pool.tickets.issue(p.parent)
	p.pool.tickets.mu.Lock()
	defer p.pool.tickets.mu.Unlock()
	return p.parent.ticket
}

func (p *quicPair) refusesToJoin(t *testing.T, ticket string) {
	t.Helper()
	p.dialer.Hello.Joins = ticket
	_, err := p.dialer.Dial(t.Context())
	if refusal, ok := errors.AsType[*model.Error](err); !ok || refusal.Code != model.CodeNotFound {
		t.Errorf("joining with %q gave %v", ticket, err)
	}
}

func TestOnlySoManyConnectionsMayJoinALinkAndOnlyWithItsTicket(t *testing.T) {
	p := newQUICPair(t, directly)
	p.refusesToJoin(t, "guess")
	p.widen(t)
	p.refusesToJoin(t, p.ticket())
	p.exchange(t, rand.New(rand.NewPCG(2, 3)), func() {})
}

func TestAnotherMemberCannotJoinALink(t *testing.T) {
	p := newQUICPair(t, directly)
	identity := p.identityOf(auth.Member{Role: auth.RoleProxy, Name: "p1"})
	p.dialer.TLS = auth.ClientTLS(identity.Trust().Fingerprint(), identity)
	p.refusesToJoin(t, p.ticket())
}

func TestATicketIsShownOnlyToTheServerThatGaveIt(t *testing.T) {
	p, dialled := newQUICPair(t, directly), false
	p.dialer.DialFunc = func(ctx context.Context, addr string, conf *tls.Config) (transport.Conn, error) {
		conn := must(transport.Dial(ctx, addr, conf))
		if dialled {
			return certified{conn, auth.RoleProxy}, nil
		}
		dialled = true
		return conn, nil
	}
	child := must(p.dialer.Dial(t.Context()))
	defer child.Close()
	if _, err := child.stripes.widening.dial(t.Context(), p.ticket()); err == nil {
		t.Error("a side has greeted another member")
	}
}

func TestClientsCannotTakeTheTicketsOfServers(t *testing.T) {
	var pool Pool
	conn, _ := transport.Pipe()
	granted := func(l *Link) bool {
		l.stripes.giveTicket()
		return l.ticket != ""
	}
	var links []*Link
	for i := range maxWidened + 1 {
		links = append(links, newLink(conn, &pool, true, Memory{}))
		defer links[i].Close()
		// A link that asks again takes no second ticket.
		links[i].stripes.giveTicket()
		if granted(links[i]) != (i < maxWidened) {
			t.Fatalf("the limit is not %d, as client %d shows", maxWidened, i)
		}
	}
	ofProxy := newLink(certified{conn, auth.RoleProxy}, &pool, true, Memory{})
	defer ofProxy.Close()
	if !granted(ofProxy) {
		t.Error("a proxy got no ticket")
	}
	pool.tickets.withdraw(links[0])
	if !granted(links[maxWidened]) {
		t.Error("a client that was refused did not get the ticket that became free")
	}
}
