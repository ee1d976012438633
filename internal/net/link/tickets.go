package link

import (
	"crypto/rand"
	"sync"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/transport"
)

// maxWidened bounds the links of one server that have sides. Clients have so many, and nodes and proxies as many again.
const maxWidened = 128

var errNoSuchLink = model.Errorf(model.CodeNotFound, "no link here has that ticket, or has room for another connection")

// tickets has the links that sides may join. A ticket is a secret of the link's two ends, and stands in for its token.
type tickets struct {
	// mu also guards each link's own ticket.
	mu    sync.Mutex
	links map[string]*Link

	ofClients, ofServers int
}

// countFor is the number of tickets that far ends of a link's kind have.
func (ts *tickets) countFor(l *Link) *int {
	if _, isServer := l.conn.Peer(); isServer {
		return &ts.ofServers
	}
	return &ts.ofClients
}

// issue refuses a link that has a ticket already.
func (ts *tickets) issue(l *Link) (ticket string, ok bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if *ts.countFor(l) >= maxWidened || l.ticket != "" || l.hasEnded() {
		return "", false
	}
	if ts.links == nil {
		ts.links = map[string]*Link{}
	}
	l.ticket = rand.Text()
	ts.links[l.ticket] = l
	*ts.countFor(l)++
	return l.ticket, true
}

func (ts *tickets) withdraw(l *Link) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if l.ticket != "" {
		delete(ts.links, l.ticket)
		l.ticket = ""
		*ts.countFor(l)--
	}
}

// join makes an accepted link a side of the one that has the ticket.
func (ts *tickets) join(l *Link, ticket string) error {
	ts.mu.Lock()
	main := ts.links[ticket]
	ts.mu.Unlock()
	if main == nil || !samePeer(main.conn, l.conn) || !main.stripes.adopt(l) {
		return errNoSuchLink
	}
	l.stripes.main.Store(main)
	return nil
}

// samePeer reports whether the far ends of two connections have certificates of one member, or both have none.
// A ticket passes only between those, so no other member of the cluster can get into a link.
func samePeer(a, b transport.Conn) bool {
	first, _ := a.Peer()
	second, _ := b.Peer()
	return first == second
}
