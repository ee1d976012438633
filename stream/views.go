package stream

import (
	"cmp"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing"
)

// ReaderView is one reader at one moment.
type ReaderView struct {
	ID            wire.GroupID
	Topic, Filter string
	Subscribers   int
	// Behind counts the offsets between the reader and the head. Full says that it waits for its subscribers or its link.
	Behind uint64
	Full   bool
	// Coherent says that it has a lease. Unapplied counts the offsets up to the head for which a writer would wait for it.
	Coherent  bool
	Unapplied uint64
}

// View is a hop at one moment.
type View struct {
	Head, Floor uint64
	// CacheBytes is the size of the queue's cache. Hits counts the pages that readers were given from it, and Misses those that were loaded.
	CacheBytes   int
	Hits, Misses uint64
	// Waiting counts the channels on which writers wait.
	Waiting int
	Delays  []Delay
}

func bySerial(a, b *reader) int { return cmp.Compare(a.serial, b.serial) }

// Subscribers counts those in the whole tree below.
func (h *Hop) Subscribers() int { return h.classes.subscribers }

// View describes the hop.
func (h *Hop) View(now time.Time) View {
	c := h.cache
	return View{Head: c.head, Floor: c.floor, CacheBytes: c.bytes, Hits: c.hits, Misses: c.misses, Waiting: len(h.waits.waiting), Delays: h.Delays(now)}
}

// Readers describes a child's readers, oldest first.
func (h *Hop) Readers(now time.Time, child *routing.Child) (views []ReaderView) {
	c := h.channels.byChild[child]
	if c == nil {
		return nil
	}
	for _, r := range c.sortedReaders() {
		view := ReaderView{ID: r.id, Topic: r.class.key.topic, Filter: r.class.key.expression, Subscribers: r.subscribers,
			Full: r.stage == withoutCredit || r.stage == withoutLink, Coherent: r.lease != nil && now.Before(r.lease.until)}
		if r.stage > following {
			view.Behind = h.cache.head - r.place.Next
		}
		if view.Coherent && r.lease.place >= 0 {
			view.Unapplied = h.cache.head - r.lease.bound
		}
		views = append(views, view)
	}
	return views
}

// Evict ends a reader that Readers has listed, against its will.
func (h *Hop) Evict(child *routing.Child, id wire.GroupID, reason *model.Error) {
	h.refuse(h.channels.byChild[child].readers[id], reason)
	h.slot.Wake()
}
