package httpdoor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/doorway"
	"github.com/ramify-mq/ramify/server/door/jsonform"
)

type receipt struct {
	Offset      *uint64   `json:"offset,omitempty"`
	Time        time.Time `json:"time"`
	Duplicate   bool      `json:"duplicate,omitempty"`
	Subscribers *int      `json:"subscribers,omitempty"`
}

func receiptOf(r client.Receipt) receipt {
	if r.Broadcast {
		return receipt{Time: r.Time.UTC(), Subscribers: &r.Subscribers}
	}
	return receipt{Offset: &r.Offset, Time: r.Time.UTC(), Duplicate: r.Duplicate}
}

func (g *Gateway) put(x *exchange) error {
	messages, err := g.readMessages(x)
	if err != nil {
		return err
	}
	ctx, cancel := g.patience()
	defer cancel()
	for {
		p, fresh, err := g.borrowProducer(ctx, x)
		if err != nil {
			return err
		}
		outcome := putAll(ctx, p, messages)
		g.returnProducer(x, p, outcome.Error == nil || doorway.Resume(p))
		// The queue may have been removed while a spare producer lay here, and is then made anew.
		if fresh || outcome.Error == nil || outcome.Error.Code != codeNotFound || len(outcome.Receipts) > 0 {
			g.answer(x, outcome)
			return nil
		}
	}
}

// readMessages reads them all before any is put, so that a malformed request stores nothing.
func (g *Gateway) readMessages(x *exchange) ([]client.Message, error) {
	body, err := g.readBody(x, maxPutBytes)
	if err != nil {
		return nil, err
	}
	objects, err := jsonform.SplitList(body, maxPutMessages)
	if errors.Is(err, jsonform.ErrTooMany) {
		return nil, refuse(codeTooLarge, "the request has more than %d messages, which is the limit", maxPutMessages)
	} else if err != nil {
		return nil, cmp.Or(checkJSON(body), error(refuse(codeInvalid, "the request cannot be read: %v", err)))
	}
	messages := make([]client.Message, len(objects))
	for i, object := range objects {
		if object[0] != '{' {
			return nil, refuse(codeInvalid, `messages[%d] must be an object such as {"body":"..."}, not %.40s`, i, object)
		}
		if messages[i], err = jsonform.ParseMessage(object); err != nil {
			return nil, refuse(codeInvalid, "messages[%d]: %v", i, err)
		}
		if err := g.charge(x, budget.PropBytes*len(messages[i].Props)); err != nil {
			return nil, err
		}
	}
	return messages, nil
}

// putAll needs a producer that stops at a failure. Then the messages are stored ones, unknown ones and refused ones, in that order.
func putAll(ctx context.Context, p *client.Producer, messages []client.Message) answer {
	var failure error
	pending := make([]client.Pending, 0, len(messages))
	for _, m := range messages {
		put, err := p.PutAsync(ctx, m)
		failure = err
		if err != nil {
			break
		}
		pending = append(pending, put)
	}
	outcome := answer{Receipts: make([]receipt, 0, len(pending))}
	for i, put := range pending {
		stored, err := put.Wait(ctx)
		switch first := i == len(outcome.Receipts); {
		case first && err == nil:
			outcome.Receipts = append(outcome.Receipts, receiptOf(stored))
			continue
		case first:
			failure = err
		}
		if err == nil || errors.Is(err, client.ErrOutcomeUnknown) {
			outcome.Unknown = i + 1 - len(outcome.Receipts)
		}
	}
	if failure != nil {
		cause := problemOf(failure)
		outcome.Error = refuse(cause.Code, "messages[%d]: %s", len(outcome.Receipts), cause.Message)
		if outcome.Unknown > 0 {
			outcome.Error.Code = codeUnknown
		}
	}
	return outcome
}
