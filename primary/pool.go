package primary

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// pool is a set of messages that consumers compete for: an app's unsettled messages, or its dead letters.
// Each message is in exactly one place. It is waiting, held by one group, delayed, a latecomer, or named by an operation that is being committed.
type pool struct {
	queue      *storedQueue
	state      *replica.App
	generation uint64
	// members is the set in the replicated state that has the pool's messages.
	members *offsets.Set

	waiting offsets.Set
	delays  delays
	late    latecomers
	// redelivered has the messages that have come back in this term. An earlier holder cannot claim them.
	redelivered offsets.Set
	// tried has the held suspects that a consumer has given to its application.
	tried offsets.Set
	// expiryRound is the last round with an expiry of the pool.
	expiryRound uint64

	routes routeTable
	stamp  stamper
	reader reader
	// All acks of one round share an operation. ackRound is the latest round with one, and ackOp its index there.
	ackRound uint64
	ackOp    int
}

// init makes all the members wait. The parts point at each other, so a pool must not be copied afterwards.
func (p *pool) init(q *storedQueue, state *replica.App, generation uint64, members *offsets.Set, stamp stamper) {
	*p = pool{queue: q, state: state, generation: generation, members: members, stamp: stamp}
	p.waiting.CopyFrom(members)
	p.routes = routeTable{queue: p.queue, waiting: &p.waiting}
}

func (p *pool) domain() *model.Domain { return &p.queue.state.Domain }

// beginFlush pays for a visit to the pool, and takes up what has been read from disk for it.
func (p *pool) beginFlush() {
	p.queue.Budget().Spend(work.Items(2 + 3*len(p.routes.list)))
	p.reader.resume(&p.queue.partition.batches)
}

// putBack makes messages wait again, unless they have been settled meanwhile.
func (p *pool) putBack(returned wire.Ranges) {
	returned = p.members.Among(returned)
	p.waiting.Add(returned)
	p.redelivered.Add(returned)
	p.tried.Remove(returned)
	p.routes.assignLate(returned)
}

// withdraw stops messages from waiting, and returns those that were.
func (p *pool) withdraw(wanted wire.Ranges) wire.Ranges {
	taken := p.waiting.Take(wanted)
	p.routes.unassign(taken)
	return taken
}

// forget drops messages that are no longer members. One of them may be waiting, if another holder gave it back
// while its ack was being committed.
func (p *pool) forget(gone wire.Ranges) {
	p.withdraw(gone)
	p.delays.remove(gone)
	p.late.untested.Remove(gone)
	p.redelivered.Remove(gone)
	p.tried.Remove(gone)
}

// endDelays makes the messages whose delay is over wait again. It returns when the next delay ends, or the zero time.
func (p *pool) endDelays() time.Time {
	partition := p.queue.partition
	if due := p.delays.takeDue(partition.time, p.queue.Budget()); len(due) > 0 {
		// A retry may have ended a delay early, and the message has a later one by now.
		p.putBack(due.Subtract(p.delays.addRetries(p.state, due, partition.time)))
	}
	if len(p.delays.due) == 0 {
		return time.Time{}
	}
	return partition.clock.steady(p.delays.due[0].due)
}

// ack logs that a group is done with messages: those that it held, and stray ones that it did not.
// The work is done either way, so an ack counts even if it comes late, over a new path, or for a message that has died since.
func (p *pool) ack(g *routing.Group, held, stray wire.Ranges) {
	late := p.members.Among(stray)
	heldByOthers := late.Subtract(p.withdraw(late))
	heldByOthers = heldByOthers.Subtract(p.delays.messages.Take(late))
	p.revoke(heldByOthers, g)
	p.logAck(held.Union(p.state.Dead.Among(stray)).Union(p.state.Unsettled().Among(stray)))
}

// claim gives a consumer, on its new path, the messages that it held on an old one, and recalls those that it cannot have.
// A message that this primary has delivered only once is taken from its holder. That holder is either the consumer's
// old path, or somebody who got the message after the consumer did.
func (p *pool) claim(g *routing.Group, claimed wire.Ranges) {
	wanted := claimed.Subtract(g.Holds(claimed))
	won := p.withdraw(wanted)
	p.redelivered.Remove(won)
	others := wanted.Subtract(won)
	revoked := p.revoke(others.Subtract(p.redelivered.Among(others)), g)
	won = won.Union(revoked)
	g.Hold(won)
	g.Recall(wanted.Subtract(won))
}

// revoke takes messages from the groups that hold them, with one exception that may be nil. It returns those that were held.
func (p *pool) revoke(wanted wire.Ranges, except *routing.Group) (taken wire.Ranges) {
	if len(wanted) == 0 {
		return nil
	}
	for _, r := range p.routes.list {
		p.queue.Budget().Spend(work.Items(len(r.class.Groups())))
		for _, g := range r.class.Groups() {
			if g == except {
				continue
			}
			if held := g.Revoke(wanted); len(held) > 0 {
				p.tried.Remove(held)
				taken = taken.Union(held)
			}
		}
	}
	return taken
}

// refuseAll ends the pool's consumers. Whatever their groups hold or say from then on means nothing.
func (p *pool) refuseAll(refusal wire.Refusal) {
	routes := p.routes.list
	p.routes.list = nil
	for _, r := range slices.Backward(routes) {
		for _, g := range r.class.Groups() {
			p.putBack(g.Holds(wire.Ranges{offsets.Everything}))
		}
		p.routes.remove(r)
		r.class.RefuseWith(refusal)
	}
}

// log adds an operation on the pool's generation of its app to the partition's next round.
func (p *pool) log(op replica.Op) {
	op.App, op.Generation = p.state.ID, p.generation
	p.queue.add(op)
}

// logAck adds messages to the app's OpSettle in the next round.
func (p *pool) logAck(done wire.Ranges) {
	rounds := &p.queue.partition.rounds
	switch {
	case len(done) == 0:
	case p.ackRound > rounds.proposed:
		op := &rounds.next[p.ackOp]
		op.Offsets = op.Offsets.Union(done)
	default:
		p.log(replica.Op{Kind: replica.OpSettle, Offsets: done})
		p.ackRound, p.ackOp = p.queue.round, len(rounds.next)-1
	}
}
