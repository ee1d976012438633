package link

import (
	"context"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// freeFrameBytes is the largest frame that is read without a charge. A connection's own buffers are as large.
const freeFrameBytes = 64 << 10

var (
	errNoRoomToRead  = model.Errorf(model.CodeLimit, "frames that are still arriving have taken all the memory that --memory allows for them")
	errStalledUpload = model.Errorf(model.CodeLimit, "a frame arrived too slowly, and others needed its memory")
)

// Memory says where a link charges its buffers. The zero value charges nothing.
type Memory struct {
	// Budget is charged for frames while they are read.
	Budget *budget.Budget
	// Evict ends the link, without blocking, when others need the memory of a frame that it is reading. It is nil
	// for a link that is never ended for memory, and whose far end is trusted to send what it announces.
	Evict func(reason error)
	// Unsent is charged for frames until they are written.
	Unsent *budget.Account
	// DropBacklog, if it is more than the usual, is the backlog at which broadcasts to the link are dropped.
	DropBacklog int
	// Copies replaces Budget at a client that runs inside its server's process.
	// Such a link waits for room before it reads a frame, since many of these clients may be sent the same message at once.
	Copies *budget.Account
}

// Memory is the account of the link's unsent frames, or nil.
func (l *Link) Memory() *budget.Account { return l.memory.Unsent }

// DropBacklog is [Memory.DropBacklog].
func (l *Link) DropBacklog() int { return l.memory.DropBacklog }

// BatchCacheBytes is the size of the far end's batch cache for each partition. It is valid once an accepted link is admitted.
func (l *Link) BatchCacheBytes() int { return l.batchCacheBytes }

// AwaitRoom holds a block in Memory.Copies, for the caller to drop. It is for a Handler, and blocks until there is room
// or the link ends. Nothing is read meanwhile, and the far end is not blamed for that.
func (l *Link) AwaitRoom(block *budget.Block) error {
	for {
		l.watch.read.Store(true)
		ctx, cancel := context.WithTimeout(context.Background(), MinTimeout/2)
		err := l.memory.Copies.Await(ctx, block)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-l.failed:
			return l.err
		default:
		}
	}
}

// frameCharge is the charge for the frame that one lane is reading. The zero value charges nothing.
type frameCharge struct {
	link    *Link
	account *budget.Account
	block   *budget.Block
}

// grow charges a larger buffer for a frame that has arrived in part, and returns the size to allocate. A link to another process
// never waits here, since its heartbeats or Raft messages may be behind the frame. Credit keeps honest senders within the budget.
func (c *frameCharge) grow(arrived, whole int) (size int, err error) {
	if c.link == nil || whole <= freeFrameBytes {
		return whole, nil
	}
	memory, size := &c.link.memory, whole
	switch {
	case memory.Copies != nil:
		block := budget.NewBlock(whole)
		if err := c.link.AwaitRoom(block); err != nil {
			return 0, err
		}
		c.account, c.block = memory.Copies, block
		return whole, nil
	case memory.Budget == nil:
		return whole, nil
	case memory.Evict == nil:
		c.account = memory.Budget.Account(budget.Receiving)
	default:
		if c.account == nil {
			c.account = memory.Budget.Upload(func() { memory.Evict(errStalledUpload) })
		}
		if !c.account.MakeRoom(whole, max(memory.Budget.Limit(), wire.MaxDataFrame)) {
			memory.Evict(errNoRoomToRead)
			return 0, errNoRoomToRead
		}
		size = budget.NextSize(arrived, whole)
	}
	c.account.Drop(c.block)
	c.block = budget.NewBlock(size)
	c.account.Hold(c.block)
	return size, nil
}

// end gives the charge back when the frame is complete. Whoever keeps the frame then charges it to an account of its own.
func (c *frameCharge) end() {
	if c.account != nil {
		c.account.Drop(c.block)
		c.account.Close()
		c.account, c.block = nil, nil
	}
}

// unsentCharge is the charge for the frames in one of a writer's encoders.
type unsentCharge struct {
	bytes  int
	blocks []*budget.Block
}

// add charges a queued frame of size bytes. The payload that it borrows is charged once, however many links send it.
func (c *unsentCharge) add(account *budget.Account, f wire.Frame, size, borrowed int) {
	if account == nil {
		return
	}
	if _, _, memory := wire.PayloadOf(f); borrowed > 0 && memory != nil {
		account.Hold(memory)
		c.blocks = append(c.blocks, memory)
		size -= borrowed
	}
	account.Add(size)
	c.bytes += size
}

func (c *unsentCharge) release(account *budget.Account) {
	// A longer list was made by a burst, and is not kept.
	const keptBlocks = 256
	account.Release(c.bytes)
	for _, block := range c.blocks {
		account.Drop(block)
	}
	clear(c.blocks)
	c.bytes, c.blocks = 0, c.blocks[:0]
	if cap(c.blocks) > keptBlocks {
		c.blocks = nil
	}
}
