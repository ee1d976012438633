package transport

import (
	"container/list"
	"sync"
	"time"
)

// lobbyPatience is how long a connection is sure of its place. An honest handshake needs less, even in a crowd.
const lobbyPatience = 2 * time.Second

// Lobby bounds the connections that have yet to say who they are. When it is full, one that has dawdled makes way
// for a newcomer, so silent connections cannot keep everybody out. It is safe to share.
type Lobby struct {
	limit int

	mu sync.Mutex
	// waiting has each *guest, oldest first.
	waiting list.List
}

type guest struct {
	since time.Time
	evict func()
}

// NewLobby makes a lobby with so many places.
func NewLobby(limit int) *Lobby { return &Lobby{limit: limit} }

// Enter takes a place, or reports that there is none. Evict must end the connection without blocking.
// Leave may be called any number of times.
func (l *Lobby) Enter(evict func()) (leave func(), ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting.Len() >= l.limit {
		oldest := l.waiting.Front()
		if time.Since(oldest.Value.(*guest).since) < lobbyPatience {
			return nil, false
		}
		l.waiting.Remove(oldest).(*guest).evict()
	}
	place := l.waiting.PushBack(&guest{time.Now(), evict})
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.waiting.Remove(place)
	}, true
}
