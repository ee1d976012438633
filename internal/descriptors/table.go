// Package descriptors shares a process's file descriptors, so that no crowd of connections can take those that storage and peers need.
// Each accepted socket takes a slot in a [Table].
// It is pending until its peer has authenticated, and [Admit] then keeps or refuses it. The descriptors are divided like this:
//
//	| reserved | for pending sockets | for admins | for proxies | for anybody |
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
	pending Kind = iota
	// Client is the first to be refused, or closed.
	Client
	// Admin has a few slots that clients cannot take.
	Admin
	// Proxy, which is also a node that is joining, has a few slots of its own too. When those are gone it takes a client's.
	Proxy
	// Node is a member of the cluster. It is never refused, since its descriptor is one of those that are reserved.
	Node
)

const (
	// spareSlots are kept for admins, and as many again for proxies.
	spareSlots = 8
	// An eighth of the descriptors, within these bounds, are kept for pending sockets.
	minPending, maxPending = 8, 256
	// pendingGrace is how long a pending socket is sure of its slot. After that it is closed if a new one finds no other.
	pendingGrace = 500 * time.Millisecond
)

// Table counts the sockets that a process has accepted. It is safe to share. A nil Table limits nothing.
type Table struct {
	limit int

	mu       sync.Mutex
	reserved int
	// slots has each kind's *slot, oldest first.
	slots [Node + 1]list.List
	// freed, if somebody waits for a slot, is closed when one may have come free.
	freed chan struct{}
}

// slot is one socket in the table.
type slot struct {
	table       *Table
	closeSocket func() error
	since       time.Time
	// The table's mutex guards these. element is nil once the socket is being closed.
	kind    Kind
	element *list.Element
}

// NewTable makes a table for a process that may have limit descriptors.
func NewTable(limit int) *Table { return &Table{limit: limit} }

// Reserve sets how many descriptors are kept for files, dialled sockets and other nodes.
// If clients are using some of those, it closes the newest, and returns how many it closed.
func (t *Table) Reserve(descriptors int) (closed int) {
	t.mu.Lock()
	t.reserved = descriptors
	surplus := t.removeSurplus()
	t.mu.Unlock()
	closeAll(surplus)
	return len(surplus)
}

// ClientSlots is the number of clients that can be admitted while nobody else is.
func (t *Table) ClientSlots() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return max(t.room()-2*spareSlots, 0)
}

func (t *Table) pendingSlots() int { return min(max(t.limit/8, minPending), maxPending) }

// room is the number of slots for clients, admins and proxies together.
func (t *Table) room() int { return max(t.limit-t.reserved-t.pendingSlots(), 0) }

func (t *Table) admitted() int {
	return t.slots[Client].Len() + t.slots[Admin].Len() + t.slots[Proxy].Len()
}

// removeSurplus removes the newest sockets, clients first, until the rest fit and the admins have their spare slots.
func (t *Table) removeSurplus() (surplus []*slot) {
	for {
		newest := t.slots[Client].Back()
		switch admitted := t.admitted(); {
		case newest != nil && admitted-min(t.slots[Admin].Len(), spareSlots) > t.room()-spareSlots:
		case admitted <= t.room():
			return surplus
		case t.slots[Admin].Len() > 0:
			newest = t.slots[Admin].Back()
		default:
			newest = t.slots[Proxy].Back()
		}
		p := newest.Value.(*slot)
		p.remove()
		surplus = append(surplus, p)
	}
}

func closeAll(slots []*slot) {
	for _, p := range slots {
		_ = p.closeSocket()
	}
}

// enter gives a new socket a pending slot. If there is none, it waits until one is free,
// or until the grace of the oldest pending socket is over, and closes that. It returns nil if stop is closed first.
func (t *Table) enter(closeSocket func() error, stop <-chan struct{}) *slot {
	for {
		t.mu.Lock()
		waiting := &t.slots[pending]
		if waiting.Len() < t.pendingSlots()+max(t.room()-t.admitted(), 0) {
			p := &slot{table: t, closeSocket: closeSocket, since: time.Now()}
			p.element = waiting.PushBack(p)
			t.mu.Unlock()
			return p
		}
		oldest := waiting.Front().Value.(*slot)
		left := pendingGrace - time.Since(oldest.since)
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

// remove frees the slot, and wakes whoever waits for one. The caller holds the table's mutex.
func (p *slot) remove() {
	t := p.table
	if p.element != nil {
		t.slots[p.kind].Remove(p.element)
		p.element = nil
	}
	if t.freed != nil {
		close(t.freed)
		t.freed = nil
	}
}

func (p *slot) close() error {
	err := p.closeSocket()
	p.table.mu.Lock()
	defer p.table.mu.Unlock()
	p.remove()
	return err
}

func (p *slot) admit(kind Kind) error {
	t := p.table
	var surplus []*slot
	defer func() { closeAll(surplus) }()
	t.mu.Lock()
	defer t.mu.Unlock()
	if p.element == nil || p.kind != pending {
		return nil
	}
	if !t.hasRoomFor(kind) {
		return fmt.Errorf("no file descriptor is left for another connection: the limit is %d, of which %d are kept for storage and peers, "+
			"and some more for admins, proxies and probes. "+
			"Raise it with ulimit -n, or LimitNOFILE in a systemd unit, or use another node or proxy", t.limit, t.reserved)
	}
	p.remove()
	p.kind = kind
	p.element = t.slots[kind].PushBack(p)
	if kind == Proxy {
		surplus = t.removeSurplus()
	}
	return nil
}

func (t *Table) hasRoomFor(kind Kind) bool {
	free := t.room() - t.admitted()
	switch kind {
	case Client:
		return free > 2*spareSlots
	case Admin:
		return free > spareSlots || free > 0 && t.slots[Admin].Len() < spareSlots
	case Proxy:
		return t.slots[Proxy].Len() < t.room()-spareSlots
	}
	return true
}
