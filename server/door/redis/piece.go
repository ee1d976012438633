package redis

import (
	"bufio"
	"cmp"
	"context"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
)

// piece is bytes, or else a command whose reply is yet to come: a PUBLISH or a question.
type piece struct {
	bytes reply
	// shared is nil if no other piece has the bytes.
	shared  *budget.Block
	publish driver.Pending
	// subscribersHere is the reply to that PUBLISH if it is stored, since only a broadcast's receipt has a count.
	subscribersHere int
	question        *question
}

func (p piece) cost() int {
	if p.question != nil {
		return p.question.size + pieceCost
	}
	return len(p.bytes) + pieceCost
}

func (p piece) ownCost() int {
	if p.shared != nil {
		return pieceCost
	}
	return p.cost()
}

// isEmpty is true for a command that has sent its reply itself, or has ended the connection.
func (p piece) isEmpty() bool {
	return p.bytes == nil && p.question == nil && p.publish == driver.Pending{}
}

// await returns a piece's bytes, or the outage that leaves it without any. Before it waits, it flushes what came earlier.
func (p piece) await(ctx context.Context, w *bufio.Writer) (answer reply, outage error) {
	if p.bytes != nil {
		return p.bytes, nil
	}
	var err error
	if q := p.question; q != nil {
		if !isDone(q.done) {
			_ = w.Flush()
		}
		<-q.done
		answer, err = q.reply, q.err
	} else {
		if !isDone(p.publish.Done()) {
			_ = w.Flush()
		}
		var receipt driver.Receipt
		receipt, err = p.publish.Wait(ctx)
		answer = reply(w.AvailableBuffer()).number(cmp.Or(receipt.Subscribers, p.subscribersHere))
	}
	if err != nil && !isOutage(err) {
		return failureOf(err), nil
	}
	return answer, err
}
