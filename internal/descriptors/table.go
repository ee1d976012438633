// Package descriptors shares a process's file descriptors, so that no crowd of connections can take those that storage
// and peers need. Each accepted socket is a newcomer until it has shown who it is, and is then admitted or refused.
//
//	| reserved | for newcomers | for admins | for proxies | for anybody |
package descriptors

import (
	"container/list"
	"fmt"
	"sync"
	"time"
)

// Kind is who is at the far end of a socket.
type Kind int

const (
	newcomer Kind = iota
	// Client is the first to be refused, or closed.
	Client
	// Admin has a few places that clients cannot take.
	Admin
	// Proxy, or a node that is joining, has a few too. When those are gone it takes a client's.
	Proxy
	// Node is a member of the cluster, which the reserve provides for.
	Node
)

const (
	// sparePlaces are kept for admins, and as many again for proxies.
	sparePlaces = 8
	// An eighth of the descriptors, within these bounds, are kept for newcomers.
	minNewcomers, maxNewcomers = 8, 256
	// newcomerPatience is how long a newcomer is sure of its place. It matters only when there is no other for the next.
	newcomerPatience = 500 * time.Millisecond
)

// Table counts the sockets that a process has accepted. It is safe to share. A nil Table limits nothing.
type Table struct {
	limit int

	mu       sync.Mutex
	reserved int
	// places has each kind's *place, oldest first.
	places [Node + 1]list.List
	// freed, if somebody waits for a place, is closed when one may have come free.
	freed chan struct{}
}

// place is one socket in the table.
type place struct {
	table       *Table
	closeSocket func() error
	since       time.Time
	// The table's mutex guards these. element is nil once the socket is being closed.
	kind    Kind
	element *list.Element
}

// NewTable shares so many descriptors.
func NewTable(limit int) *Table { return &Table{limit: limit} }

// Reserve keeps descriptors for what is not an accepted socket, and for nodes, in place of the last such number.
// If clients have some of them, it closes the newest, and returns how many.
func (t *Table) Reserve(descriptors int) (closed int) {
	t.mu.Lock()
	t.reserved = descriptors
	surplus := t.removeSurplus()
	t.mu.Unlock()
	closeAll(surplus)
	return len(surplus)
}

// ClientPlaces is the number of clients that can be admitted while nobody else is.
func (t *Table) ClientPlaces() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return max(t.room()-2*sparePlaces, 0)
}

func (t *Table) newcomerPlaces() int { return min(max(t.limit/8, minNewcomers), maxNewcomers) }

// room is the places of clients, admins and proxies together.
func (t *Table) room() int { return max(t.limit-t.reserved-t.newcomerPlaces(), 0) }

func (t *Table) admitted() int {
	return t.places[Client].Len() + t.places[Admin].Len() + t.places[Proxy].Len()
}

// removeSurplus also frees those of the admins' spare places that others have taken.
func (t *Table) removeSurplus() (surplus []*place) {
	for {
		newest := t.places[Client].Back()
		switch admitted := t.admitted(); {
		case newest != nil && admitted-min(t.places[Admin].Len(), sparePlaces) > t.room()-sparePlaces:
		case admitted <= t.room():
			return surplus
		case t.places[Admin].Len() > 0:
			newest = t.places[Admin].Back()
		default:
			newest = t.places[Proxy].Back()
		}
		p := newest.Value.(*place)
		p.remove()
		surplus = append(surplus, p)
	}
}

func closeAll(places []*place) {
	for _, p := range places {
		_ = p.closeSocket()
	}
}

// enter gives a socket a newcomer's place. If there is none, it waits until one is free or the oldest newcomer has had
// its time, and closes that. It returns nil if stop is closed first.
func (t *Table) enter(closeSocket func() error, stop <-chan struct{}) *place {
	for {
		t.mu.Lock()
		newcomers := &t.places[newcomer]
		if newcomers.Len() < t.newcomerPlaces()+max(t.room()-t.admitted(), 0) {
			p := &place{table: t, closeSocket: closeSocket, since: time.Now()}
			p.element = newcomers.PushBack(p)
			t.mu.Unlock()
			return p
		}
		oldest := newcomers.Front().Value.(*place)
		left := newcomerPatience - time.Since(oldest.since)
		if left <= 0 {
			oldest.remove()
			t.mu.Unlock()
			_ = oldest.closeSocket()
			continue
		}
		if t.freed == nil {
			t.freed = make(chan struct{})
		}
		freed := t.freed
		t.mu.Unlock()
		select {
		case <-freed:
		case <-time.After(left):
		case <-stop:
			return nil
		}
	}
}

// remove is called under the table's mutex.
func (p *place) remove() {
	t := p.table
	if p.element != nil {
		t.places[p.kind].Remove(p.element)
		p.element = nil
	}
	if t.freed != nil {
		close(t.freed)
		t.freed = nil
	}
}

func (p *place) close() error {
	err := p.closeSocket()
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	p.remove()
	return err
}

func (p *place) admit(kind Kind) error {
	t := p.table
	var surplus []*place
	defer func() { closeAll(surplus) }()
	t.mu.Lock()
	defer t.mu.Unlock()
	if p.element == nil || p.kind != newcomer {
		return nil
	}
	if !t.hasRoomFor(kind) {
		return fmt.Errorf("no file descriptor is left for another connection: the limit is %d, of which %d are kept for storage and peers, "+
			"and some more for admins, proxies and probes. "+
			"Raise it with ulimit -n, or LimitNOFILE in a systemd unit, or use another node or proxy", t.limit, t.reserved)
	}
	p.remove()
	p.kind, p.element = kind, t.places[kind].PushBack(p)
	if kind == Proxy {
		surplus = t.removeSurplus()
	}
	return nil
}

func (t *Table) hasRoomFor(kind Kind) bool {
	free := t.room() - t.admitted()
	switch kind {
	case Client:
		return free > 2*sparePlaces
	case Admin:
		return free > sparePlaces || free > 0 && t.places[Admin].Len() < sparePlaces
	case Proxy:
		return t.places[Proxy].Len() < t.room()-sparePlaces
	}
	return true
}
