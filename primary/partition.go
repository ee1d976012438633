// Package primary is the root of the trees of one partition's queues: it admits puts, chooses consumers,
// and logs their verdicts. It exists for one term of leadership, and rebuilds all that it knows from
// the replicated state and from what its children report.
//
// It is a part of the broker and no API for other programs.
package primary

import (
	"maps"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

const (
	sweepEvery = time.Minute
	// parsedBytes bounds the batches whose message boundaries are kept from one turn to the next.
	parsedBytes = 4 << 20
)

// Log is the partition's log, seen from its leader.
type Log interface {
	// Propose appends an entry. Entries are applied in the order of these calls, or the leadership ends.
	Propose(entry []byte)
	// Entry returns an applied entry that is in memory.
	Entry(index uint64) (term uint64, data []byte, ok bool)
	// Await reads entries into memory, and then calls wake.
	Await(indexes []uint64, wake func())
	// WhenStillLeading calls done, in order, when it is known whether this was still the leader at the call.
	WhenStillLeading(done func(leading bool))
	// SyncedByAll is the last entry that every voting copy has on its disk.
	SyncedByAll() uint64
}

// Partition is the primary of a partition.
type Partition struct {
	log   Log
	state *replica.State
	// refusal says why no put can be stored now, or nil.
	refusal func() *wire.Error
	since   time.Time
	queues  map[wire.QueueID]*storedQueue

	// tickets has the puts that are proposed and not yet applied, in order.
	tickets  []routing.Ticket
	withheld withheldReceipts

	// Operations go into the log in rounds, one entry each and one at a time,
	// so that all which arrive while a round is being committed share the next entry.
	ops                         []replica.Op
	proposedRound, appliedRound uint64
	submitted                   []submission

	parsed      map[uint64]*routing.Source
	parsedBytes int
	nextSweep   time.Time
}

// New starts a term. The state must have every entry of the terms before it.
func New(now time.Time, log Log, state *replica.State, refusal func() *wire.Error) *Partition {
	return &Partition{log: log, state: state, refusal: refusal, since: now, nextSweep: now.Add(sweepEvery),
		queues: map[wire.QueueID]*storedQueue{}, parsed: map[uint64]*routing.Source{}}
}

// Open makes the root of a queue's tree.
func (p *Partition) Open(now time.Time, queue wire.Queue, slot routing.Slot) routing.Hop {
	if queue.Domain.Mode == wire.Broadcast {
		return newBroadcastQueue(p.log, queue, slot)
	}
	q := newStoredQueue(now, p, queue, slot)
	p.queues[queue.ID] = q
	return q
}

// SetDomains brings the open queues to their domains' latest settings.
func (p *Partition) SetDomains(view *wire.View) {
	for _, id := range slices.Sorted(maps.Keys(p.queues)) {
		q := p.queues[id]
		q.declare(view.Refresh(q.declared))
	}
}

// add queues an operation, and returns the round that it will be in.
func (p *Partition) add(op replica.Op) (round uint64) {
	p.ops = append(p.ops, op)
	return p.proposedRound + 1
}

// Applied takes the result of each entry of this term.
func (p *Partition) Applied(now time.Time, applied replica.Applied) {
	if applied.Receipt != nil {
		p.withheld.answer(p.tickets[0], applied, p.confirmsAll(applied.Queue))
		p.tickets[0], p.tickets = routing.Ticket{}, p.tickets[1:]
		if q := p.queues[applied.Queue]; q != nil {
			q.stored(applied.Stored)
		}
		return
	}
	p.appliedRound++
	for _, op := range applied.Ops {
		if q := p.queues[op.Queue]; q != nil {
			q.applied(now, op)
		}
	}
	p.answerSubmitted(false)
}

// confirmsAll does not wait for a new setting to be committed, so that none of the puts after it escapes it.
func (p *Partition) confirmsAll(id wire.QueueID) bool {
	if q := p.queues[id]; q != nil {
		return q.declared.Domain.ConfirmAll
	}
	return false
}

// Flush proposes the next round. It comes after the flushes of the queues.
func (p *Partition) Flush(now time.Time) {
	p.withheld.release(p)
	sweep := now.After(p.nextSweep)
	if sweep {
		if p.nextSweep = now.Add(sweepEvery); p.state.NeedsSweep(now) {
			p.add(replica.Op{Kind: replica.OpSweep})
		}
	}
	if len(p.ops) > 0 && p.appliedRound == p.proposedRound {
		p.log.Propose(replica.EncodeOps(now, p.ops))
		p.ops, p.proposedRound = nil, p.proposedRound+1
	}
	if sweep || p.parsedBytes > parsedBytes {
		clear(p.parsed)
		p.parsedBytes = 0
	}
}

// Close ends the term. The puts in flight may yet be stored by the next primary, which their resends will find out.
func (p *Partition) Close() {
	for _, ticket := range p.tickets {
		ticket.Cancel()
	}
	p.tickets = nil
	p.withheld.cancel()
	p.answerSubmitted(true)
}

// source returns a batch if it is in memory.
func (p *Partition) source(batch *replica.Batch) *routing.Source {
	if source := p.parsed[batch.Index]; source != nil {
		return source
	}
	term, entry, ok := p.log.Entry(batch.Index)
	if !ok {
		return nil
	}
	messages, _ := replica.BatchOf(entry)
	parcel, err := wire.NewParcel(wire.Ranges{batch.Offsets()}, messages)
	if err != nil {
		panic("an entry that was checked and stored is not the batch that the state says")
	}
	source := &routing.Source{Index: batch.Index, Term: term, Time: batch.Time, Batch: batch.Offsets(), Parcel: parcel}
	p.parsed[batch.Index] = source
	p.parsedBytes += len(entry) + 256
	return source
}
