package leaf

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
)

// fullOfBodies is the size of its bodies, uncompressed, at which a batch is full whatever its own size.
// It leaves room for the largest message.
const fullOfBodies = wire.MaxBatchBytes - wire.MaxBodyBytes

// Batch is the messages that a producer sends in one put.
type Batch struct {
	// Tag is for the producer's owner.
	Tag any
	// Count is the number of messages.
	Count int
	// Receipt and Err are the outcome, and never change once the batch has finished.
	// The first Receipt.Count messages are stored even if there is an error.
	Receipt wire.Receipt
	Err     error

	data []byte
	// bodyBytes is the size of the bodies before compression.
	bodyBytes int
	// sealed says that the batch takes no more messages.
	sealed bool
	// seq is 0 until the batch is first sent under the producer's present ID.
	seq uint64
	// deadline is when the producer gives up.
	deadline time.Duration
}

// Size is the bytes of the encoded messages. They are freed once the owner has been told the outcome.
func (b *Batch) Size() int { return len(b.data) }

// append encodes a message onto the batch, and seals the batch if it is full.
func (b *Batch) append(m *wire.Message, maxBytes int) {
	b.data = m.Append(b.data)
	b.Count++
	b.bodyBytes += m.BodySize()
	b.sealed = b.Count == wire.MaxBatchMessages || len(b.data) >= maxBytes || b.bodyBytes >= fullOfBodies
}

// sentBatch is one sending of a batch, which a receipt answers.
type sentBatch struct {
	producer *Producer
	batch    *Batch
	// resends is the producer's count at the time.
	resends uint64
}
