package replica

import (
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
)

// This file has a queue as an operator sees it. A message is readable if it is Kept, or is held for some app.
// The two differ after a purge: that puts a message out of reach of seeks and new apps, although another app may still have it
// as a dead letter. Applying an entry uses nothing here.

// Readable returns the messages of a range that a peek shows.
func (q *Queue) Readable(within wire.Range) wire.Ranges {
	purged := q.history.purged.Among(wire.Ranges{within})
	var unheld offsets.Set
	unheld.Add(purged)
	for apps := q.Holders(); len(apps) > 0 && !unheld.Empty(); apps = apps[1:] {
		unheld.TakeAll(apps[0].Unsettled())
		unheld.TakeAll(&apps[0].Dead)
		unheld.TakeAll(apps[0].Scheduled())
	}
	return q.Kept(within).Union(purged.Subtract(unheld.All()))
}

// FirstReadable returns the first message at or after an offset that is Readable, or Next.
func (q *Queue) FirstReadable(from uint64) uint64 {
	first := q.FirstKept(from)
	for _, app := range q.Holders() {
		if held, found := app.nextHeld(from); found {
			first = min(first, held)
		}
	}
	return first
}

// Counts counts a queue's messages, each once however many apps have it.
type Counts struct {
	// A message that is unsettled for one app and dead for another is in both Unsettled and Dead.
	Unsettled, Scheduled, Dead int
	Readable                   int64
}

// Holdings is what a queue held for its apps at one moment. It stays valid when the state changes, and may go to another goroutine.
// That lets Count, whose work grows with the apps times their messages, run outside the loop.
type Holdings struct {
	// counts is the answer if the sets are nil.
	counts Counts
	sets   *heldSets
}

// heldSets share their memory with the queue's own sets, until those change.
type heldSets struct {
	unsettled, scheduled, dead []offsets.Set
	purged                     offsets.Set
	keepsHistory               bool
	// onDisk counts the messages of the kept batches.
	onDisk int64
}

// Holdings takes a short time for each app.
func (q *Queue) Holdings() Holdings {
	apps := q.Holders()
	if len(apps) <= 1 && q.history.purged.Empty() {
		return Holdings{counts: q.countWithoutOverlap()}
	}
	sets := &heldSets{unsettled: make([]offsets.Set, len(apps)), scheduled: make([]offsets.Set, len(apps)), dead: make([]offsets.Set, len(apps)),
		keepsHistory: q.keepsHistory(), onDisk: q.Messages}
	sets.purged.CopyFrom(&q.history.purged)
	for i, app := range apps {
		sets.unsettled[i].CopyFrom(app.Unsettled())
		sets.scheduled[i].CopyFrom(app.Scheduled())
		sets.dead[i].CopyFrom(&app.Dead)
	}
	return Holdings{sets: sets}
}

// countWithoutOverlap is for a queue that has at most one app, and no purged message on disk.
func (q *Queue) countWithoutOverlap() (counts Counts) {
	for _, app := range q.Holders() {
		counts.Unsettled = app.Unsettled().Len()
		counts.Scheduled = app.Scheduled().Len()
		counts.Dead = app.Dead.Len()
	}
	counts.Readable = int64(counts.Unsettled + counts.Scheduled + counts.Dead)
	if q.keepsHistory() {
		counts.Readable = q.Messages
	}
	return counts
}

// Count counts the messages.
func (h Holdings) Count() Counts {
	if h.sets == nil {
		return h.counts
	}
	unsettled, scheduled, dead := unionOf(h.sets.unsettled), unionOf(h.sets.scheduled), unionOf(h.sets.dead)
	counts := Counts{Unsettled: unsettled.Len(), Scheduled: scheduled.Len(), Dead: dead.Len()}
	held := unsettled
	held.AddAll(scheduled)
	held.AddAll(dead)
	counts.Readable = int64(held.Len())
	if h.sets.keepsHistory {
		var gone offsets.Set
		gone.CopyFrom(&h.sets.purged)
		gone.TakeAll(held)
		counts.Readable = h.sets.onDisk - int64(gone.Len())
	}
	return counts
}

func unionOf(sets []offsets.Set) *offsets.Set {
	union := new(offsets.Set)
	for i := range sets {
		if !sets[i].Empty() {
			union.AddAll(&sets[i])
		}
	}
	return union
}

// KeptMessages counts all that is Readable. A loop should take the Holdings, and count them elsewhere.
func (q *Queue) KeptMessages() int64 { return q.Holdings().Count().Readable }
