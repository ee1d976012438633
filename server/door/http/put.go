package httpdoor

import (
	"cmp"
	"context"
	"errors"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

func (g *Gateway) put(x *exchange) error {
	messages, waitApplied, err := x.readMessages()
	if err != nil {
		return err
	}
	if err := x.token.AdmitPuts(x.queue, messages); err != nil {
		return err
	}
	ctx, cancel := g.patience()
	defer cancel()
	for {
		p, fresh, err := x.token.Borrow(ctx, x.queue, driver.ProducerOptions{StopAtFailure: true})
		if err != nil {
			return err
		}
		put := putAll
		if waitApplied {
			put = putAndWait
		}
		outcome := put(ctx, p, messages)
		p.Return()
		// The queue may have been removed while the producer was idle. A fresh producer then makes it anew.
		if fresh || outcome.Error == nil || outcome.Error.Code != door.CodeNotFound || len(outcome.Receipts) > 0 {
			x.answer(outcome)
			return nil
		}
	}
}

// readMessages reads them all before any is put, so that a malformed request stores nothing.
func (x *exchange) readMessages() (_ []driver.Message, waitApplied bool, _ error) {
	body, err := x.readBody(maxPutBytes)
	if err != nil {
		return nil, false, err
	}
	objects, waitApplied, err := jsonform.SplitList(body, maxPutMessages)
	if errors.Is(err, jsonform.ErrTooMany) {
		return nil, false, door.Refuse(door.CodeTooLarge, "the request has more than %d messages, which is the limit", maxPutMessages)
	}
	if err != nil {
		return nil, false, cmp.Or(checkJSON(body), error(door.Refuse(door.CodeInvalid, "the request cannot be read: %v", err)))
	}
	messages := make([]driver.Message, len(objects))
	for i, object := range objects {
		if object[0] != '{' {
			return nil, false, door.Refuse(door.CodeInvalid, `messages[%d] must be an object such as {"body":"..."}, not %.40s`, i, object)
		}
		messages[i], err = jsonform.ParseMessage(object)
		if err != nil {
			return nil, false, door.Refuse(door.CodeInvalid, "messages[%d]: %v", i, err)
		}
		if err := x.charge(budget.PropBytes * len(messages[i].Props)); err != nil {
			return nil, false, err
		}
	}
	return messages, waitApplied, nil
}

// putAndWait is putAll, and then waits until every coherent subscriber has applied the messages or is no longer live.
func putAndWait(ctx context.Context, p *driver.PooledProducer, messages []driver.Message) answer {
	// A producer that has ended may know the mode of an earlier queue, and putAll reports its end.
	if mode := p.Mode(); !mode.Followed() && p.Err() == nil {
		return answer{Receipts: []door.Receipt{}, Error: door.Refuse(door.CodeWrongMode,
			`only a stream or a state queue has coherent subscribers to wait for, and this is a %s queue: leave "wait_applied" out`, mode)}
	}
	outcome := putAll(ctx, p, messages)
	if outcome.Error != nil {
		return outcome
	}
	if err := p.WaitApplied(ctx); err != nil {
		outcome.Error = door.ProblemOf(err)
	}
	return outcome
}

// putAll puts the messages and waits for their outcomes. Since the producer stops at a failure, the stored messages
// come first, then any whose outcome is unknown, and then the refused ones.
func putAll(ctx context.Context, p *driver.PooledProducer, messages []driver.Message) answer {
	var failure error
	pending := make([]driver.Pending, 0, len(messages))
	for i := range messages {
		put, err := p.PutAsync(ctx, &messages[i])
		if err != nil {
			failure = err
			break
		}
		pending = append(pending, put)
	}
	outcome := answer{Receipts: make([]door.Receipt, 0, len(pending))}
	for i, put := range pending {
		stored, err := put.Wait(ctx)
		switch first := i == len(outcome.Receipts); {
		case first && err == nil:
			outcome.Receipts = append(outcome.Receipts, door.ReceiptOf(stored))
			continue
		case first:
			failure = err
		}
		if err == nil || errors.Is(err, leaf.ErrOutcomeUnknown) {
			outcome.Unknown = i + 1 - len(outcome.Receipts)
		}
	}
	if failure != nil {
		cause := door.ProblemOf(failure)
		outcome.Error = door.Refuse(cause.Code, "messages[%d]: %s", len(outcome.Receipts), cause.Message)
		if outcome.Unknown > 0 {
			outcome.Error.Code = door.CodeUnknown
		}
	}
	return outcome
}
