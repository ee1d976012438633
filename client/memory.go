package client

import (
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
)

// accounts is where a door's client charges its buffers. In a user's client it is empty, and nothing is counted.
type accounts struct {
	budget           *budget.Budget
	puts, deliveries *budget.Account
}

// useBudget is for a client that runs inside a server.
func (c *Client) useBudget(memory *budget.Budget) {
	c.memory = accounts{budget: memory, puts: memory.Account(budget.DoorsIn), deliveries: memory.Account(budget.DoorsOut)}
	c.dialer.Memory.Copies = c.memory.deliveries
	// A batch cache would spend memory to spare a link that crosses no network. Nothing fits on this one.
	c.dialer.Hello.BatchCacheBytes = 1
}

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
	defer a.client.memory.deliveries.Drop(block)
	return a.handle(d)
}

// charge counts the bytes that a message has added to a batch. A large one is the last of its batch.
func (b *batch) charge(account *budget.Account, size int) {
	if account != nil && size > budget.Small && b.large == nil {
		b.large = budget.NewBlock(size)
		account.Hold(b.large)
	} else {
		account.Add(size)
	}
}

func (b *batch) release(account *budget.Account) {
	account.Release(len(b.data) - b.large.Size())
	account.Drop(b.large)
}

// charge counts a slab until the last of its deliveries has been released.
func (s *slab) charge(size int) {
	if account := s.consumer.attachment.client.memory.deliveries; account != nil {
		s.memory = budget.NewBlock(size)
		for i := range s.deliveries {
			s.deliveries[i].charged = true
		}
		s.charged = len(s.deliveries)
		account.Hold(s.memory)
	}
}

// release ends the client's charge for a delivery. It may be called again.
func (d *Delivery) release() {
	if !d.charged {
		return
	}
	d.charged = false
	d.slab.charged--
	if d.slab.charged == 0 {
		d.slab.consumer.attachment.client.memory.deliveries.Drop(d.slab.memory)
	}
}
