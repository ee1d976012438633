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

// handleWithinBudget waits for room to decode a broadcast, which may be a thousand times as large as its frame.
// It must wait outside the attachment's mutex, which subscribers need to give their memory back.
func (a *attachment) handleWithinBudget(l *link.Link, d *wire.Deliver) error {
	size := 0
	for _, encoded := range d.Parcel.Messages(d.Carried) {
		size += growth(encoded)
	}
	if size <= budget.Small {
		return a.handle(d)
	}
	block := budget.NewBlock(size)
	if err := l.AwaitRoom(block); err != nil {
		return err
	}
	defer a.conn.deliveries.Drop(block)
	return a.handle(d)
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
