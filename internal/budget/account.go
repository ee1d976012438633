package budget

import (
	"context"
	"sync/atomic"
	"time"
)

// RetryEvery is how often to look for room again, for a caller that polls and does not use WhenAdmits.
const RetryEvery = 5 * time.Millisecond

// Block is a piece of memory that is charged once, for as long as any account holds it. Its holders all have one Use.
// A nil Block is empty.
type Block struct {
	size    int64
	holders atomic.Int64
}

// NewBlock makes a block, which costs nothing until it is held.
func NewBlock(size int) *Block { return &Block{size: int64(size)} }

// Size is the block's bytes.
func (b *Block) Size() int {
	if b == nil {
		return 0
	}
	return int(b.size)
}

// Held reports whether an account holds the block, so that another holder would cost nothing.
func (b *Block) Held() bool { return b != nil && b.holders.Load() > 0 }

// Account counts the memory that one holder, such as a link, has charged to a budget.
// Its owner must give back all that it has added or held, even after Close.
type Account struct {
	budget *Budget
	use    Use
	// added and released are running totals. They count a shared block in full, since each holder alone keeps it alive.
	added, released atomic.Int64
	reader
	upload
}

// Account opens a plain account. Unlike a Reader it is never judged slow or evicted, and needs no Close.
func (b *Budget) Account(use Use) *Account {
	if b == nil {
		return nil
	}
	return &Account{budget: b, use: use}
}

// Sibling opens a plain account for the same use in the same budget.
func (a *Account) Sibling() *Account { return a.budget.Account(a.use) }

// Holding is the bytes that the account keeps alive.
func (a *Account) Holding() int64 {
	if a == nil {
		return 0
	}
	released := a.released.Load()
	return a.added.Load() - released
}

// Add charges bytes that are the account's alone, whether or not there is room. They may be released in any portions.
func (a *Account) Add(size int) {
	if a != nil && size != 0 {
		a.added.Add(int64(size))
		a.budget.used[a.use].Add(int64(size))
	}
}

// Release undoes Add.
func (a *Account) Release(size int) {
	if a != nil && size != 0 {
		a.released.Add(int64(size))
		a.budget.used[a.use].Add(-int64(size))
	}
}

// Hold charges a block, whether or not there is room. It reports whether the block had no other holder.
func (a *Account) Hold(block *Block) (first bool) {
	if a == nil || block == nil {
		return false
	}
	a.added.Add(block.size)
	if block.holders.Add(1) > 1 {
		return false
	}
	a.budget.used[a.use].Add(block.size)
	if block.size > Small {
		a.budget.large[a.use].Add(block.size)
	}
	return true
}

// Drop undoes one Hold. It reports whether the block has no holder left.
func (a *Account) Drop(block *Block) (last bool) {
	if a == nil || block == nil {
		return false
	}
	a.released.Add(block.size)
	if block.holders.Add(-1) > 0 {
		return false
	}
	a.budget.used[a.use].Add(-block.size)
	if block.size > Small {
		a.budget.large[a.use].Add(-block.size)
		a.budget.signalFreed()
	}
	return true
}

// Admits reports whether the account should be given a block that can wait, such as a stored message. It takes nothing.
// A reader that was slow of late leaves the second half of the budget to the others, even if it holds nothing now.
func (a *Account) Admits(block *Block) bool {
	switch {
	case a == nil:
		return true
	case a.Behind(block):
		return false
	case block.Held():
		return true
	case block.Size() > Small && a.wasSlow() && a.budget.Tight():
		return a.budget.guarantees(a.use, block.Size())
	}
	return a.budget.Admits(a.use, block.Size())
}

// Accepts reports whether the account should be given a block that is lost to it otherwise, such as a broadcast.
// The last eighth of the limit is for those that hold little. It takes nothing.
func (a *Account) Accepts(block *Block) bool {
	switch {
	case a == nil:
		return true
	case a.Holding() > Small:
		return a.fitsBelow(a.budget.urgentMark(), block)
	}
	return a.fits(block)
}

// fits reports whether there is room for a block that is in the process already, and so may use all of the limit.
func (a *Account) fits(block *Block) bool { return a.fitsBelow(a.budget.limit, block) }

func (a *Account) fitsBelow(mark int64, block *Block) bool {
	return !a.Behind(block) && (block.Held() || a.budget.admitsBelow(mark, a.use, block.Size()))
}

// TryHold holds a block if the account Admits it.
func (a *Account) TryHold(block *Block) bool { return a.holdIf(block, (*Account).Admits) }

// Await holds a block as soon as it fits. It returns the error of ctx if that ends first.
func (a *Account) Await(ctx context.Context, block *Block) error {
	for !a.holdIf(block, (*Account).fits) {
		select {
		case <-time.After(RetryEvery):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (a *Account) holdIf(block *Block, hasRoom func(*Account, *Block) bool) bool {
	if a == nil {
		return true
	}
	a.budget.taking.Lock()
	defer a.budget.taking.Unlock()
	if !hasRoom(a, block) {
		return false
	}
	a.Hold(block)
	return true
}
