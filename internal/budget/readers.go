package budget

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// ReviewEvery is the budget's unit of time. It counts reviews and reads no clock, so a stall of this process
	// is not blamed on a reader.
	ReviewEvery = 100 * time.Millisecond
	// A reader that has taken nothing for stalledReviews may be evicted. hurriedReviews are enough when broadcasts
	// are about to be lost to readers that keep up.
	stalledReviews = 20
	hurriedReviews = 3
	// slowReviews is the lag from which a reader counts as slow, even while it holds nothing.
	slowReviews = 10
	// worthEvicting is the least that a reader must hold to be evicted. Its connection alone costs about as much.
	worthEvicting = 64 << 10
	// watchedWrite is the size of the writes to a reader that may soon be evicted, which must be seen to make progress.
	watchedWrite = 16 << 10
)

// reader is the part of an Account that follows how fast the far end reads what is held for it.
type reader struct {
	reviewed bool
	evict    func()
	moved    atomic.Bool
	excused  atomic.Bool
	closed   atomic.Bool
	// lag counts the reviews for which the same bytes have waited. With nothing waiting it falls as fast as it rose.
	// idle counts those for which nothing at all was taken.
	lag, idle atomic.Int64
	// mark and busy belong to Review. The reader has caught up when it has released all that was added up to mark.
	mark int64
	busy bool
}

// Reader opens an account for data that waits until a peer reads it. It must be closed. The budget calls evict to end a stalled reader,
// which must then give everything back soon, without blocking. With a nil evict the reader is never ended.
func (b *Budget) Reader(use Use, evict func()) *Account { return b.Account(use).register(evict) }

func (a *Account) register(evict func()) *Account {
	if a != nil {
		b := a.budget
		a.reviewed = true
		a.evict = evict
		b.mu.Lock()
		defer b.mu.Unlock()
		b.readers[a] = struct{}{}
	}
	return a
}

// Close ends the reviews of a reader, and its waiting. It does nothing to another account.
func (a *Account) Close() {
	if a != nil && a.reviewed {
		a.closed.Store(true)
		a.budget.mu.Lock()
		defer a.budget.mu.Unlock()
		delete(a.budget.readers, a)
	}
}

// Watch says whether a reader is reviewed. Reviews visit every reader, so one of a crowd is watched only while something waits for it.
func (a *Account) Watch(watched bool) {
	if a == nil {
		return
	}
	b := a.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	if watched && !a.closed.Load() {
		b.readers[a] = struct{}{}
		return
	}
	delete(b.readers, a)
	a.busy = false
	a.lag.Store(0)
	a.idle.Store(0)
}

// Moved says that the reader has taken some bytes, even if that has freed none yet.
func (a *Account) Moved() {
	if a != nil && !a.moved.Load() {
		a.moved.Store(true)
	}
}

// Portion returns how much of size to write before the next call of Moved.
// Progress shows only when a write ends, so a reader that risks eviction gets short writes.
func (a *Account) Portion(size int) int {
	if size > watchedWrite && a != nil && a.evict != nil && (a.lag.Load() > 0 || a.budget.Tight()) {
		return watchedWrite
	}
	return size
}

// Excuse says whether the account's data is held up by this process and not by its reader. If so, the reader is not judged slow.
func (a *Account) Excuse(excused bool) {
	if a != nil {
		a.excused.Store(excused)
	}
}

// Behind reports whether a block should be kept from a reader because memory is tight, the reader does not keep up,
// and it would have more than its share.
func (a *Account) Behind(block *Block) bool {
	if a == nil || a.lag.Load() == 0 && a.idle.Load() == 0 {
		return false
	}
	holding := a.Holding()
	return holding > 0 && holding+int64(block.Size()) > a.budget.share.Load() && a.budget.Tight()
}

func (a *Account) wasSlow() bool { return a.lag.Load() >= slowReviews }

// waiter is a call of WhenAdmits that has not been answered.
type waiter struct {
	account *Account
	block   *Block
	notify  func()
}

// WhenAdmits calls notify once, from the goroutine of Run, when the account Admits the block. Waiters are told
// in the order in which they came, and another may take the room first. After Close, notify is not called.
func (a *Account) WhenAdmits(block *Block, notify func()) {
	b := a.budget
	b.mu.Lock()
	b.waiters = append(b.waiters, waiter{a, block, notify})
	b.mu.Unlock()
	// The room may have come since the caller looked.
	b.signalFreed()
}

// Run reviews the readers and tells the waiters, until ctx ends.
func (b *Budget) Run(ctx context.Context) {
	ticker := time.NewTicker(ReviewEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			b.Review()
		case <-b.freed:
			b.tellWaiters()
		case <-ctx.Done():
			return
		}
	}
}

// Review is one step of Run: it notes which readers are behind, evicts some if it must, and tells the waiters.
func (b *Budget) Review() {
	patience := b.patience()
	var stalled []candidate
	var behind int64
	b.mu.Lock()
	for a := range b.readers {
		if a.review() {
			behind++
		}
		tooSlow, holding := a.reviewPace(), a.Holding()
		if patience > 0 && a.evict != nil && (tooSlow || a.idle.Load() >= patience) && holding >= worthEvicting {
			stalled = append(stalled, candidate{account: a, holding: holding})
		}
	}
	b.mu.Unlock()
	b.share.Store(b.limit / 2 / max(behind, 1))
	b.evictSome(stalled)
	b.tellWaiters()
}

// patience is the number of idle reviews after which a reader is evicted now, or 0 if nobody needs its room.
func (b *Budget) patience() int64 {
	wanted, urgent := b.wanted.Swap(false), b.urgent.Swap(false)
	switch {
	case urgent && b.Total() >= b.urgentMark():
		return hurriedReviews
	case urgent || wanted:
		return stalledReviews
	}
	return 0
}

// review updates the reader's lag and idle counts, and reports whether it is behind.
func (a *Account) review() bool {
	released := a.released.Load()
	added := a.added.Load()
	excused := a.excused.Load()
	switch {
	case excused:
		a.mark = released
		a.lag.Store(0)
	case released < a.mark:
		a.lag.Add(1)
	case added > a.mark:
		a.mark = added
		a.lag.Store(0)
	case a.lag.Load() > 0:
		a.lag.Add(-1)
	}
	wasBusy, moved := a.busy, a.moved.Swap(false)
	a.busy = added > released && !excused
	if wasBusy && a.busy && !moved {
		a.idle.Add(1)
	} else {
		a.idle.Store(0)
	}
	return a.busy && (a.lag.Load() > 0 || a.idle.Load() > 0)
}

// candidate is an account that may be evicted, with a copy of its counters, which must not change during a sort.
type candidate struct {
	account       *Account
	holding, lead int64
}

// evictSome evicts stalled readers, largest first, until it expects to be an eighth of the limit below the high mark.
// Shared blocks may free less than that, and the next review then goes on.
//
// Readers that together hold less than an eighth of the excess are not its cause, and are spared.
// The exception is a reader that may hold the large block behind which others of its use are waiting.
func (b *Budget) evictSome(stalled []candidate) {
	var queued [Uses]bool
	for use := range Uses {
		queued[use] = b.queued[use].Swap(false)
	}
	var left int64
	for _, c := range stalled {
		left += c.holding
	}
	slices.SortFunc(stalled, func(x, y candidate) int { return cmp.Compare(y.holding, x.holding) })
	excess := b.Total() - (b.highMark() - b.limit/8)
	for _, c := range stalled {
		if excess <= 0 {
			return
		}
		if left >= min(excess, b.limit)/8 || c.holding > Small && queued[c.account.use] {
			excess -= c.holding
			c.account.evictNow()
		}
		left -= c.holding
	}
}

func (a *Account) evictNow() {
	if !a.closed.Swap(true) {
		a.Close()
		a.budget.evictions.Add(1)
		a.evict()
	}
}

func (b *Budget) tellWaiters() {
	var due []func()
	b.mu.Lock()
	b.waiters = slices.DeleteFunc(b.waiters, func(w waiter) bool {
		if w.account.closed.Load() {
			return true
		}
		admitted := w.account.Admits(w.block)
		if admitted {
			due = append(due, w.notify)
		}
		return admitted
	})
	b.mu.Unlock()
	for _, notify := range due {
		notify()
	}
}
