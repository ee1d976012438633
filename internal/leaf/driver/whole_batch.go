package driver

import (
	"context"
	"errors"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// PutBatch is PutAsync for messages that must make exactly one batch, since the caller counts the batches. It takes all or none.
// If one message is the cause of its error, that is a MessageError.
func (p *Producer) PutBatch(ctx context.Context, messages []Message, compress bool) (PendingBatch, error) {
	encoded := make([]wire.Message, len(messages))
	size := 0
	for i := range messages {
		encoded[i] = messages[i].beginEncoding(compress)
		size += len(messages[i].Body)
	}
	a := p.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	if err := p.awaitRoom(ctx, size); err != nil {
		return PendingBatch{}, err
	}
	for i := range encoded {
		m := &encoded[i]
		if err := p.finishEncoding(&messages[i], m, nil); err != nil {
			return PendingBatch{}, &MessageError{i, err}
		}
		const lengths = 32
		size += len(m.Topic) + len(m.Key) + len(m.ID) + len(m.ReplyTo) + len(m.Props) + len(m.Extension) + lengths
	}
	if size > wire.MaxBatchBytes {
		return PendingBatch{}, leaf.Refusal(model.CodeTooLarge, "the messages of one put have more than %d MiB, which is the limit", wire.MaxBatchBytes>>20)
	}
	p.memory.charged = 0
	pending := p.track(p.core.AddBatch(encoded), 0)
	p.core.Send()
	return PendingBatch{pending.batch}, nil
}

// PendingBatch is a batch whose outcome is yet to come.
type PendingBatch struct{ batch *leaf.Batch }

// Done is closed when the outcome is known. The other methods may be called only then.
func (p PendingBatch) Done() <-chan struct{} { return doneOf(p.batch) }

// Outcome has a receipt for each of the first messages that are stored, and the error of the others, if there are any.
func (p PendingBatch) Outcome() (receipts []Receipt, err error) {
	for position := range p.batch.Count {
		receipt, err := Pending{p.batch, position}.outcome()
		if err != nil {
			return receipts, err
		}
		receipts = append(receipts, receipt)
	}
	return receipts, nil
}

// Judged reports whether the error is the primary's own word on this batch, which holds for every copy that was ever sent.
func (p PendingBatch) Judged() bool {
	return p.batch.Receipt.Outcome == wire.Refused || errors.Is(p.batch.Err, leaf.ErrForgotten)
}
