package client

import (
	"context"
	"time"
)

// Receipt says that a message is stored: synced on a majority of its queue's copies. For a broadcast it says
// that the message was sent.
type Receipt struct {
	_ keyed

	// Offset is the message's place in its queue, from 0. A broadcast has none.
	Offset uint64
	Time   time.Time
	// Subscribers counts, for a broadcast, those in the whole tree whose filters matched.
	Subscribers int
	// Broadcast says that the message was sent, and not stored.
	Broadcast bool
	// Duplicate says that the queue remembered the message's ID, and did not store it again.
	// Offset is then that of the first message with the ID.
	Duplicate bool
}

// Pending is a put whose outcome is yet to come. It may be copied, waited for any number of times, or dropped.
// The one that PutAsync returns with an error is not to be used.
type Pending struct {
	batch    *batch
	position int
}

// Wait blocks until the put's outcome is known. If ctx ends first the put goes on, and the error is ErrOutcomeUnknown.
func (p Pending) Wait(ctx context.Context) (Receipt, error) {
	b := p.batch
	select {
	case <-b.done:
	default:
		select {
		case <-b.done:
		case <-ctx.Done():
			return Receipt{}, unknown(ctx.Err(), "no receipt came: %v", inPlainWords(ctx.Err()))
		}
	}
	if b.err != nil && p.position >= b.receipt.Count {
		return Receipt{}, b.err
	}
	receipt := Receipt{Time: time.Unix(0, b.receipt.Time)}
	if p.position < len(b.receipt.Matched) {
		receipt.Subscribers, receipt.Broadcast = b.receipt.Matched[p.position], true
	} else {
		receipt.Offset, receipt.Duplicate = b.receipt.OffsetAt(p.position)
	}
	return receipt, nil
}

// Done is closed when Wait would no longer block.
func (p Pending) Done() <-chan struct{} { return p.batch.done }
