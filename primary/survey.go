package primary

import (
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
	"github.com/ramify-mq/ramify/stream"
)

// surveyStep is the queues and apps that a survey looks at between two pauses.
const surveyStep = 128

// Survey adds the partition's queues to the counts for metrics. Its work grows with the queues and apps, and not with their messages.
// It calls pause at intervals. Other turns may run during that call, which reports whether to go on.
func (p *Partition) Survey(survey *tally.Survey, pause func() bool) {
	work := 0
	goOn := func(done int) bool {
		work += done
		if work < surveyStep {
			return true
		}
		work = 0
		return pause()
	}
	for _, root := range p.roots {
		survey.Of(root.domain().Name).Consumers += Consumers(root)
		if !goOn(1) {
			return
		}
	}
	for rest := p.state.Queues(); len(rest) > 0; {
		queue := rest[0]
		p.surveyQueue(survey, queue)
		if !goOn(1 + len(queue.Apps)) {
			return
		}
		rest = p.state.QueuesFrom(queue.ID + 1)
	}
}

func (p *Partition) surveyQueue(survey *tally.Survey, queue *replica.Queue) {
	domain := survey.Of(queue.Domain.Name)
	domain.Add(tally.Stock{Queues: 1, Bytes: queue.Bytes})
	for _, state := range queue.Holders() {
		stock := p.stockOf(queue, state)
		if !model.IsReplyQueue(queue.Name) {
			survey.Consider(tally.App{Queue: queue.Name, Name: state.Name, Stock: stock})
		}
		// The domain's consumers are counted already.
		stock.Consumers = 0
		domain.Add(stock)
	}
}

func (p *Partition) stockOf(queue *replica.Queue, state *replica.App) tally.Stock {
	stock := tally.Stock{Backlog: state.Unsettled().Len(), Scheduled: state.Scheduled().Len(), Dead: state.Dead.Len()}
	stock.Oldest = p.AppAge(queue, state, NoPacks)
	if a := p.served(queue.ID, state); a != nil {
		stock.Consumers, stock.Held = a.routes.count()
	}
	return stock
}

// count adds what an entry did to the traffic counters. It goes by the result, so a resent put or a repeated ack counts once.
func (p *Partition) count(applied *replica.Applied) {
	if queue := p.state.Queue(applied.Queue); applied.Receipt != nil && queue != nil {
		traffic := p.book.Of(queue.Domain.Name)
		if applied.Stored.Len() > 0 {
			p.putRates.add(p.now, queue.ID, applied.Stored.Len())
			traffic.Put += uint64(applied.Stored.Len())
			traffic.PutBytes += uint64(applied.Bytes)
		}
		if applied.Receipt.Outcome == wire.Refused {
			traffic.Refused += uint64(max(applied.Offered-applied.Receipt.Count, 0))
		}
	}
	if applied.Expiry && applied.Stored.Len() > 0 {
		p.book.Of(p.state.Queue(applied.Queue).Domain.Name).Expired += uint64(applied.Stored.Len())
	}
	for i := range applied.Ops {
		if queue := p.state.Queue(applied.Ops[i].Queue); queue != nil {
			countOp(p.book.Of(queue.Domain.Name), &applied.Ops[i])
		}
	}
}

func countOp(traffic *tally.Traffic, op *replica.Op) {
	messages := uint64(op.Offsets.Len() + op.Dead.Len())
	switch op.Kind {
	case replica.OpSettle:
		traffic.Acked += messages
	case replica.OpExpire, replica.OpExpireAged:
		traffic.Expired += messages
	case replica.OpFail:
		traffic.Dead += uint64(op.Dead.Len())
		switch op.Cause {
		case replica.Released:
			traffic.Released += messages
		case replica.Rejected:
			traffic.Rejected += messages
		case replica.Crashed:
			traffic.Crashed += messages
		}
	}
}

// Consumers counts the consumers or subscribers in the whole tree below a hop.
func Consumers(hop routing.Hop) int {
	if readers := stream.Of(hop); readers != nil {
		return readers.Subscribers()
	}
	return hop.Router().Consumers()
}
