package door

import (
	"context"

	"github.com/ramify-mq/ramify/internal/budget"
)

// Charge is the part of the memory budget that one request or command holds. It grows as the input arrives,
// so a length that is merely announced costs nothing. It is not safe to share.
type Charge struct {
	Account *budget.Account
	block   *budget.Block
}

// Size is the bytes that are charged.
func (c *Charge) Size() int { return c.block.Size() }

// Resize reports whether the budget has room for a new size. If it has none, nothing is charged any more.
func (c *Charge) Resize(size int) bool {
	// The old charge goes first, or an input that is alone would be in its own way.
	c.Release()
	block := budget.NewBlock(size)
	if !c.Account.TryHold(block) {
		return false
	}
	c.block = block
	return true
}

// Await follows a Resize that has failed. It blocks until there is room for size, or reports false when ctx ends.
// held is the memory that the input has already, which is counted meanwhile.
func (c *Charge) Await(ctx context.Context, size, held int) bool {
	c.Account.Add(held)
	defer c.Account.Release(held)
	block := budget.NewBlock(size)
	if c.Account.Await(ctx, block) != nil {
		return false
	}
	c.block = block
	return true
}

// Release gives the memory back. It may be called again.
func (c *Charge) Release() {
	c.Account.Drop(c.block)
	c.block = nil
}

// Write writes to a user in portions of at most so many bytes, and tells the account of what waits for that user
// after each one. The budget can thus tell a user that is slowly taking a large message from one that has stopped reading.
func Write(write func([]byte) (int, error), unsent *budget.Account, bytes []byte, portion int) (written int, err error) {
	for written < len(bytes) {
		size := unsent.Portion(min(len(bytes)-written, portion))
		n, err := write(bytes[written:][:size])
		written += n
		if err != nil {
			return written, err
		}
		unsent.Moved()
	}
	return written, nil
}
