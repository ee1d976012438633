package driver

import (
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
)

// growth is the memory that a message needs when it is decoded, beside its encoded bytes.
func growth(encoded []byte) (size int) {
	var m wire.Message
	m.Decode(encoded)
	if m.Compressed {
		size = max(m.BodySize(), 0)
	}
	for range m.Props.All() {
		size += budget.PropBytes
	}
	if len(m.ID) > 0 {
		size += maxTrailBytes + len(m.Extension.Get(wire.TagShownID))
	}
	return size + len(m.Topic) + len(m.Key) + len(m.ID) + len(m.Props)
}

// isForSubscribers reports whether a frame has messages that are decoded as they arrive.
func isForSubscribers(frame wire.ChannelFrame) bool {
	_, isSpan := frame.(*wire.Span)
	d, isDelivery := frame.(*wire.Deliver)
	return isSpan || isDelivery && d.Index == 0
}

// handleWithinBudget waits for room to decode a subscriber's messages, which may be a thousand times as large as their frame.
// It must wait outside the attachment's mutex, which subscribers need to give their memory back.
func (a *attachment) handleWithinBudget(l *link.Link, frame wire.ChannelFrame) error {
	size := 0
	parcel, carried, _ := wire.PayloadOf(frame)
	for _, encoded := range parcel.Messages(carried) {
		size += growth(encoded)
	}
	if size <= budget.Small {
		return a.handle(frame)
	}
	block := budget.NewBlock(size)
	if err := l.AwaitRoom(block); err != nil {
		return err
	}
	defer a.conn.deliveries.Drop(block)
	return a.handle(frame)
}

// putMemory charges an account for a producer's batches, until they have their outcome.
type putMemory struct {
	account *budget.Account
	// charged is how much of the newest batch has been charged.
	charged int
	// large has the block for a batch's large message, which the budget counts apart from small ones.
	large map[*leaf.Batch]*budget.Block
}

// charge counts the message that has just been added to a batch.
func (m *putMemory) charge(b *leaf.Batch) {
	if m.account == nil {
		return
	}
	if b.Count == 1 {
		m.charged = 0
	}
	size := b.Size() - m.charged
	m.charged = b.Size()
	if size <= budget.Small || m.large[b] != nil {
		m.account.Add(size)
		return
	}
	if m.large == nil {
		m.large = map[*leaf.Batch]*budget.Block{}
	}
	m.large[b] = budget.NewBlock(size)
	m.account.Hold(m.large[b])
}

func (m *putMemory) release(b *leaf.Batch) {
	large := m.large[b]
	delete(m.large, b)
	m.account.Release(b.Size() - large.Size())
	m.account.Drop(large)
}
