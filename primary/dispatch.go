package primary

import (
	"math"
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// dispatchBytes bounds what one priority of a pool is given in one turn, so that no app or queue keeps the loop to itself.
const dispatchBytes = 1 << 20

// anyPriority is the lowest priority that there is.
const anyPriority = math.MinInt32

// stamper returns what a delivery says of a message with that history.
type stamper func(offset uint64, retry replica.Retry) wire.Stamp

// dispatch gives the messages that are assigned to routes to the groups that have credit, oldest first.
// It serves the routes of the lowest priority given and above. No ordinary message goes while an urgent one could,
// or while an urgent one has yet to be assigned.
func (p *pool) dispatch(lowest int32) {
	if p.routes.hasUrgent() {
		done := p.serve(urgent, lowest)
		p.queue.router.Send(p.queue.partition.now)
		if !done || p.queue.state.Urgent.Max() >= p.routes.assigned {
			return
		}
	}
	p.serve(ordinary, lowest)
}

// serve goes down the priorities, and reports whether every route is now full or empty. If the domain spills, a message
// is assigned at several priorities, so a lower one must wait until the higher ones have taken all that they can.
func (p *pool) serve(urgency urgency, lowest int32) (done bool) {
	done = true
	spills := p.domain().Spill
	for rest := p.routes.list; len(rest) > 0 && rest[0].priority() >= lowest && (done || !spills); {
		equals := 1
		for equals < len(rest) && rest[equals].priority() == rest[0].priority() {
			equals++
		}
		if !p.serveEquals(rest[:equals], urgency) {
			done = false
		}
		rest = rest[equals:]
	}
	return done
}

// serveEquals serves the routes of one priority. It reports false if it has stopped for the budget or for the disk.
func (p *pool) serveEquals(equals []*route, urgency urgency) (done bool) {
	idle := func(r *route) bool { return r.class.Next() == nil || r.ready[urgency].Empty() }
	var takers []*route
	for _, r := range equals {
		if !idle(r) {
			takers = append(takers, r)
		}
	}
	q := p.queue
	// rivals has every route that the same messages may be assigned to.
	rivals := equals
	if q.state.Domain.Spill {
		rivals = p.routes.list
	}
	for bytes := 0; len(takers) > 0; takers = slices.DeleteFunc(takers, idle) {
		if bytes >= dispatchBytes || bytes > 0 && q.Budget().Spent() {
			q.revisit()
			return false
		}
		r, first, weight := nextRoute(takers, urgency)
		ready := &r.ready[urgency]
		g := r.class.Next()
		batch := q.state.BatchAt(first)
		opened := q.partition.batches.open(batch, q.Budget())
		if opened == nil {
			if reserved := g.Reserve(batch.Bytes()); !reserved {
				continue
			}
			q.reads.request(&p.reader, first, q.batchesOf(ready))
			return false
		}
		source := opened.sourceAt(q.partition.state, batch, first)
		share, stamp := p.alike(ready.First(g.Share(ready.Len(), weight), source.Batch))
		given := g.Give(source, share, stamp)
		p.waiting.Remove(given)
		for _, rival := range rivals {
			rival.ready[urgency].Remove(given)
		}
		bytes += source.Parcel.Size(given) + 256
		q.Budget().Spend(2*work.Microsecond + work.Items(len(takers)+len(given)) + work.Units(len(rivals)*(10+given.Len())))
	}
	return true
}

// nextRoute finds the oldest message that can go. Of the routes that want it, it returns the one whose next group
// has been served least, and the weight of them all.
func nextRoute(takers []*route, urgency urgency) (best *route, first uint64, weight int) {
	for _, r := range takers {
		switch oldest := r.ready[urgency].Min(); {
		case best == nil || oldest < first:
			best, first, weight = r, oldest, r.class.Room.Weight
		case oldest == first:
			weight += r.class.Room.Weight
			if r.class.Next().Before(best.class.Next()) {
				best = r
			}
		}
	}
	return best, first, weight
}

// alike returns as many of the first messages as have the same stamp, and that stamp.
func (p *pool) alike(messages wire.Ranges) (alike wire.Ranges, stamp wire.Stamp) {
	if p.state.Untried() {
		return messages, p.stamp(0, replica.Retry{})
	}
	for run := range p.state.Retries(messages) {
		own := p.stamp(run.First, run.Value)
		if len(alike) > 0 && own != stamp {
			break
		}
		alike = alike.Append(run.Range)
		stamp = own
	}
	return alike, stamp
}
