package client

import (
	"context"

	"github.com/ramify-mq/ramify/internal/wire"
)

// putTogether is doorway.PutTogether.
func (p *Producer) putTogether(ctx context.Context, messages []Message) ([]Pending, error) {
	encoded, size := make([]wire.Message, len(messages)), 0
	for i, m := range messages {
		props, err := m.Props.encode(nil)
		if err != nil {
			return nil, err
		}
		encoded[i] = wire.Message{Topic: []byte(m.Topic), Props: props, Body: m.Body}
		size += len(m.Body)
	}
	a := p.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := p.awaitRoom(ctx, size); err != nil {
		return nil, err
	}
	for i := range encoded {
		if err := wire.CheckMessage(&a.queue.Domain, &encoded[i]); err != nil {
			return nil, publicError(err)
		}
	}
	pending := make([]Pending, len(encoded))
	p.outbox.seal()
	for i := range encoded {
		pending[i] = p.add(&encoded[i], fullOfBodies)
	}
	p.outbox.seal()
	p.send()
	return pending, nil
}
