package client

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf/driver"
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

func receiptOf(r driver.Receipt, err error) (Receipt, error) {
	return Receipt{Offset: r.Offset, Time: r.Time, Subscribers: r.Subscribers, Broadcast: r.Broadcast, Duplicate: r.Duplicate}, err
}

// Pending is a put whose outcome is yet to come. It may be copied, waited for any number of times, or dropped.
// The one that PutAsync returns with an error is not to be used.
type Pending struct{ inner driver.Pending }

// Wait blocks until the put's outcome is known. If ctx ends first the put goes on, and the error is ErrOutcomeUnknown.
func (p Pending) Wait(ctx context.Context) (Receipt, error) { return receiptOf(p.inner.Wait(ctx)) }

// Done is closed when Wait would no longer block.
func (p Pending) Done() <-chan struct{} { return p.inner.Done() }
