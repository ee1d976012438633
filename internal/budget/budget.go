// Package budget counts the memory that a process holds for others, and says who must wait, lose a broadcast or go
// when there is too much of it. It allocates nothing and knows no messages: each buffer's owner reports to it.
//
// What happens depends on the part of the limit that is in use:
//
//	1/2  a reader that is behind, and holds more than its share, is given nothing more
//	3/4  large things wait, and a reader that has stopped is evicted if others need its room
//	7/8  what cannot wait goes only to readers that hold little, since those that have just stopped are not known yet
//	all  small things wait too, and what cannot wait is dropped
//
// Each Use may always have one large thing, and an eighth of the limit in small ones. So a message that is larger
// than the limit still gets through, and no stage of its way can wait for ever for the stage before it.
//
// Everything here is safe to share. A nil Budget or Account counts nothing and admits everything, as in a user's client.
package budget

import (
	"sync"
	"sync/atomic"
)

// Small is the size up to which a block counts as small. A producer's usual batch is small.
const Small = 256 << 10

// PropBytes is about what a message's property costs once it is decoded, beside its text.
const PropBytes = 96

// Use is what memory is held for.
type Use int

const (
	// Puts is batches that have been given credit, and have no receipt yet.
	Puts Use = iota
	// Receiving is frames that links have begun to read.
	Receiving
	// Sending is frames that links have yet to write.
	Sending
	// BatchCaches is messages that relays keep for their parents.
	BatchCaches
	// Windows is what QUIC's flow control allows beyond its initial windows.
	Windows
	// Calls is pages of messages that are being made, for a peek or a backup.
	Calls
	// DoorsIn is the requests and commands of the HTTP and Redis doors, until their puts have receipts.
	DoorsIn
	// DoorsOut is messages on their way out through those doors.
	DoorsOut
	// Leases is the HTTP door's records of what its workers hold.
	Leases

	// StreamCaches is what hops keep of streams and state queues, for readers that are behind.
	StreamCaches
	// Uses is the number of uses.
	Uses
)

func (u Use) String() string {
	return [Uses]string{"puts", "receiving", "sending", "shelves", "windows", "calls", "doors_in", "doors_out", "leases", "stream_caches"}[u]
}

// Budget is the memory that one process may hold for others.
type Budget struct {
	limit int64
	// used has the bytes of each Use, and large the part of those that is in large Blocks.
	used, large [Uses]atomic.Int64
	// taking is held from checking for room until taking it, so that two accounts cannot both take the last of it.
	taking sync.Mutex

	// share is what a reader that is behind may hold once half the limit is in use.
	share atomic.Int64
	// These record that room was lacking since the last Review: wanted for a block that can wait, and urgent for one that cannot.
	wanted, urgent atomic.Bool
	// queued records that, since the last Review, a large block has had to wait because its Use held another.
	queued    [Uses]atomic.Bool
	evictions atomic.Int64
	// freed is signalled when a large Block is given back.
	freed chan struct{}

	mu      sync.Mutex
	readers map[*Account]struct{}
	// waiters is the callers of WhenAdmits that have yet to be notified, oldest first.
	waiters []waiter
}

// New makes a budget with a limit in bytes. It notifies no waiter and evicts no reader unless Run is running.
func New(limit int64) *Budget {
	b := &Budget{limit: limit, readers: map[*Account]struct{}{}, freed: make(chan struct{}, 1)}
	b.share.Store(limit / 2)
	return b
}

// Limit is the size of the budget, or 0 if there is none.
func (b *Budget) Limit() int64 {
	if b == nil {
		return 0
	}
	return b.limit
}

// Used is the bytes that are held for one use.
func (b *Budget) Used(use Use) int64 {
	if b == nil {
		return 0
	}
	return b.used[use].Load()
}

// Total is the bytes that are held for all uses.
func (b *Budget) Total() (total int64) {
	for use := range Uses {
		total += b.Used(use)
	}
	return total
}

// Spent reports whether all of the limit is in use.
func (b *Budget) Spent() bool { return b != nil && b.Total() >= b.limit }

// Tight reports whether half of the limit is in use, so that nothing optional should grow.
func (b *Budget) Tight() bool { return b != nil && b.Total() >= b.limit/2 }

// Evictions counts the readers that have been evicted.
func (b *Budget) Evictions() int64 { return b.evictions.Load() }

// Admits reports whether there is room for something that can wait. It takes none.
func (b *Budget) Admits(use Use, size int) bool {
	if b == nil {
		return true
	}
	mark := b.limit
	if size > Small {
		mark = b.highMark()
	}
	if b.Total() < mark || b.guarantees(use, size) {
		return true
	}
	b.wanted.Store(true)
	return false
}

// admitsBelow is Admits for a block that cannot wait long, and so may fill the budget up to a higher mark.
func (b *Budget) admitsBelow(mark int64, use Use, size int) bool {
	total := b.Total()
	if total >= b.highMark() {
		b.urgent.Store(true)
	}
	return total < mark || b.guarantees(use, size)
}

func (b *Budget) highMark() int64   { return b.limit / 4 * 3 }
func (b *Budget) urgentMark() int64 { return b.limit / 8 * 7 }

// guarantees reports whether a block fits in what each use may always have: one large block, and an eighth of the limit in small ones.
func (b *Budget) guarantees(use Use, size int) bool {
	large := b.large[use].Load()
	if size > Small {
		if large > 0 {
			b.queued[use].Store(true)
		}
		return large == 0
	}
	return b.used[use].Load()-large < b.limit/8
}

func (b *Budget) signalFreed() {
	select {
	case b.freed <- struct{}{}:
	default:
	}
}
