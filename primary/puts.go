package primary

import (
	"errors"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// puts is those that the partition has taken and not answered. Their credit bounds them.
type puts struct {
	// waiting has those that are held back while a disk is making room, in order.
	waiting []waitingPut
	// tickets has those that are proposed and not yet applied, in order.
	tickets  []routing.Ticket
	withheld withheldReceipts
	// fullDomains names those whose queues, in all partitions together, hold more than they may.
	fullDomains []string
}

type waitingPut struct {
	queue  *replica.Queue
	put    replica.Put
	ticket routing.Ticket
}

// Put proposes every put, even one that cannot be stored: only the log's order can tell a refusal from a repeat.
func (q *storedQueue) Put(_ time.Time, put *wire.Put, ticket routing.Ticket) error {
	plain, err := false, wire.ErrMalformed
	if q.state != nil {
		plain, err = wire.CheckBatch(&q.state.Domain, put.Batch, put.Count)
	}
	if errors.Is(err, wire.ErrMalformed) {
		ticket.Cancel()
		return err
	}
	p, checked := q.partition, waitingPut{q.state, replica.Put{Queue: q.id, Producer: put.Producer, Seq: put.Seq, Count: put.Count,
		Marked: !plain, Refusal: model.AsError(err), Batch: put.Batch}, ticket}
	if len(p.waiting) > 0 || p.host.MakingRoom() {
		p.waiting = append(p.waiting, checked)
	} else {
		p.proposePut(checked)
	}
	return nil
}

func (p *Partition) proposePut(w waitingPut) {
	if w.put.Refusal == nil {
		w.put.Refusal = p.refusalFor(w.queue)
	}
	if w.put.Refusal != nil || p.state.Decided(w.queue, w.put.Producer, w.put.Seq) {
		w.put.Batch = nil
	}
	p.tickets = append(p.tickets, w.ticket)
	p.log.Propose(replica.EncodePut(p.time, w.put))
}

func (p *Partition) proposeWaitingPuts(budget *work.Budget) (unfinished bool) {
	if len(p.waiting) == 0 || p.host.MakingRoom() {
		return false
	}
	for more := true; more; more = len(p.waiting) > 0 && !budget.Spent() {
		p.proposePut(p.waiting[0])
		budget.Spend(work.Microsecond + work.Units(len(p.waiting[0].put.Batch)/4))
		p.waiting[0], p.waiting = waitingPut{}, p.waiting[1:]
	}
	return len(p.waiting) > 0
}

func (p *Partition) answerPut(applied replica.Applied) {
	p.withheld.answer(p.tickets[0], applied, p.confirmsAll(applied.Queue))
	p.tickets[0], p.tickets = routing.Ticket{}, p.tickets[1:]
	if q := p.queues[applied.Queue]; q != nil {
		q.Wake()
	}
}

// confirmsAll does not wait for a new setting to be committed, so that none of the puts after it escapes it.
func (p *Partition) confirmsAll(id model.QueueID) bool {
	q := p.queues[id]
	return q != nil && p.settings.latest(q.domain()).ConfirmAll
}

func (p *Partition) cancelPuts() {
	for _, w := range p.waiting {
		w.ticket.Cancel()
	}
	for _, ticket := range p.tickets {
		ticket.Cancel()
	}
	p.waiting, p.tickets = nil, nil
	p.withheld.cancel()
}
