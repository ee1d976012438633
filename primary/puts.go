package primary

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

const (
	// maxSparedBytes bounds the deletes that one term logs while a disk stays full. They come out of the disk's reserve.
	maxSparedBytes = 1 << 20
	// putEntryBytes is about what the entry of a put takes beside its batch.
	putEntryBytes = 64
)

// puts takes the puts to stored queues through the log, and answers them. The credit for puts bounds how many it has.
type puts struct {
	partition *Partition
	// waiting has the puts that are held back while a disk is making room, in order.
	waiting []checkedPut
	// tickets has the puts that are proposed and not yet applied, in order.
	tickets  []routing.Ticket
	withheld withheldReceipts
	// fullDomains names the domains whose queues, in all partitions together, hold more than they may.
	fullDomains []string
	// sparedBytes is the size of the deletes that have been logged since a disk became full.
	sparedBytes int
}

type checkedPut struct {
	queue  *replica.Queue
	put    replica.Put
	ticket routing.Ticket
}

func (q *storedQueue) Put(_ time.Time, put *wire.Put, ticket routing.Ticket) error {
	return q.partition.puts.check(q.state, put, ticket)
}

// check checks a batch and proposes it. It proposes even one that must be refused, since only the order of the log
// can tell whether it is a repeat of a batch that was stored. The queue is nil if it is not open yet.
func (ps *puts) check(q *replica.Queue, put *wire.Put, ticket routing.Ticket) error {
	plain, err := false, wire.ErrMalformed
	if q != nil {
		plain, err = wire.CheckBatch(&q.Domain, put.Batch, put.Count)
	}
	if errors.Is(err, wire.ErrMalformed) {
		ticket.Cancel()
		return err
	}
	entry := replica.Put{Queue: q.ID, Producer: put.Producer, Seq: put.Seq, Count: put.Count,
		Marked: !plain, Refusal: model.AsError(err), Batch: put.Batch}
	if p := ps.partition; entry.Marked && entry.Refusal == nil {
		entry.Refusal = wire.CheckSchedules(put.Batch, p.state.Level(), p.date())
	}
	ps.add(checkedPut{q, entry, ticket})
	return nil
}

func (ps *puts) add(c checkedPut) {
	if len(ps.waiting) > 0 || ps.partition.host.MakingRoom() {
		ps.waiting = append(ps.waiting, c)
	} else {
		ps.propose(c)
	}
}

func (ps *puts) propose(c checkedPut) {
	p := ps.partition
	var shared *replica.NoRoom
	if c.put.Refusal == nil && !ps.spares(c) {
		shared = ps.sharedLimit(c.queue)
		c.put.Refusal = shared.Refusal()
	}
	// A full domain refuses only what makes a state queue grow, and that is known when the batch is applied.
	onlyGrowth := shared != nil && shared.Limit == replica.WholeDomainLimit && c.queue.Domain.Mode == model.State
	if c.put.Refusal != nil && !onlyGrowth || p.state.Decided(c.queue, c.put.Producer, c.put.Seq) {
		c.put.Batch = nil
	}
	ps.tickets = append(ps.tickets, c.ticket)
	p.log.Propose(replica.EncodePut(p.time, c.put))
}

// spares reports whether a put is let past a full disk: it has only deletes, and is within what those may take meanwhile.
func (ps *puts) spares(c checkedPut) bool {
	if _, full := ps.partition.host.FullDisk(); !full {
		ps.sparedBytes = 0
		return false
	}
	bytes := ps.sparedBytes + len(c.put.Batch) + putEntryBytes
	if c.queue.Domain.Mode != model.State || bytes > maxSparedBytes {
		return false
	}
	var m wire.Message
	for rest := c.put.Batch; len(rest) > 0; {
		rest, _ = m.Decode(rest)
		if !m.Deletes() {
			return false
		}
	}
	ps.sparedBytes = bytes
	return true
}

// flush sends the withheld receipts that are due, and proposes the waiting puts once the disk has room.
func (ps *puts) flush(budget *work.Budget) (unfinished bool) {
	ps.withheld.release(ps.partition)
	if len(ps.waiting) == 0 || ps.partition.host.MakingRoom() {
		return false
	}
	for more := true; more; more = len(ps.waiting) > 0 && !budget.Spent() {
		ps.propose(ps.waiting[0])
		budget.Spend(work.Microsecond + work.Units(len(ps.waiting[0].put.Batch)/4))
		ps.waiting[0] = checkedPut{}
		ps.waiting = ps.waiting[1:]
	}
	return len(ps.waiting) > 0
}

// applied answers the oldest put that was proposed, and wakes its queue, whose next Flush delivers the new messages.
func (ps *puts) applied(applied replica.Applied) {
	p := ps.partition
	ps.withheld.answer(ps.tickets[0], applied, p.confirmsAll(applied.Queue))
	ps.tickets[0] = routing.Ticket{}
	ps.tickets = ps.tickets[1:]
	if q := p.queues[applied.Queue]; q != nil {
		q.Wake()
	}
}

func (ps *puts) cancel() {
	for _, c := range ps.waiting {
		c.ticket.Cancel()
	}
	for _, ticket := range ps.tickets {
		ticket.Cancel()
	}
	ps.waiting, ps.tickets = nil, nil
	ps.withheld.cancel()
}

// sharedLimit returns the limit that stops all puts to a queue and that only a primary can see: that of the queue's
// whole domain, or of a disk. It returns nil if there is none. The queue's own limits are met when a put is applied.
func (ps *puts) sharedLimit(q *replica.Queue) *replica.NoRoom {
	node, diskFull := ps.partition.host.FullDisk()
	// A full domain lets some of a state queue's puts through, so for those the disk comes first.
	if q.Domain.MaxDomainBytes > 0 && slices.Contains(ps.fullDomains, q.Domain.Name) && (!diskFull || q.Domain.Mode != model.State) {
		return q.DomainFull()
	}
	if diskFull {
		return &replica.NoRoom{Limit: replica.DiskLimit, Node: node, Mode: q.Domain.Mode}
	}
	return nil
}

// SetFullDomains names the domains whose queues, in all partitions together, hold more than they may.
func (p *Partition) SetFullDomains(names []string) { p.puts.fullDomains = names }

// NoRoom says why a put to a queue would be refused now, or is nil.
func (p *Partition) NoRoom(q *replica.Queue) *replica.NoRoom {
	return cmp.Or(p.puts.sharedLimit(q), q.Full())
}
