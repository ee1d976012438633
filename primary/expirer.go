package primary

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// expiriesAtOnce bounds the queues whose expiries are read and proposed together.
const expiriesAtOnce = 64

// expirer deletes the entries of state queues whose TTL has ended. It goes on while a disk is full, since it frees the oldest batches.
type expirer struct {
	partition *Partition
	// due has the queues that the sweep has found with a TTL and entries.
	due dueQueues
	// oldest has, for some queues, a time before which no live entry was stored. The state knows only when a pack began,
	// so without this a pack would be read in every sweep. Each thorough sweep clears it.
	oldest map[model.QueueID]int64
	// reading is set while expiries are being made outside the loop. After that, unapplied counts those that are being committed.
	reading   bool
	unapplied int
}

// expiry is the work on one queue.
type expiry struct {
	run replica.Run
	// before is the time by which a message must have been stored.
	before int64
	// These are the results of replica.EncodeExpiry.
	entry      []byte
	oldestLeft int64
}

// consider lists a queue if it may have entries to expire.
func (x *expirer) consider(q *replica.Queue) {
	if q != nil && q.Domain.TTL > 0 && q.Entries() > 0 {
		x.due.add(q.ID)
	}
}

// flush starts on the next queues, once the last expiries are applied.
func (x *expirer) flush(budget *work.Budget) (unfinished bool) {
	if x.due.empty() || x.reading || x.unapplied > 0 {
		return false
	}
	var expiries []expiry
	var indexes []uint64
	for bytes, more := 0, true; more; more = !x.due.empty() && bytes < packingBytes && len(expiries) < expiriesAtOnce && !budget.Spent() {
		e := x.next()
		budget.Spend(work.Items(4 + 4*len(e.run.Batches)))
		if len(e.run.Batches) > 0 {
			expiries = append(expiries, e)
		}
		for _, b := range e.run.Batches {
			indexes = append(indexes, b.Index)
			bytes += b.Bytes()
		}
	}
	if len(expiries) == 0 {
		return !x.due.empty()
	}
	x.makeEntries(expiries, indexes)
	return false
}

// next takes the first queue that is due, and finds what it may have to expire.
func (x *expirer) next() expiry {
	p := x.partition
	id := x.due.take()
	q := p.state.Queue(id)
	if q == nil || q.Domain.TTL == 0 {
		return expiry{}
	}
	before := p.time.Add(-q.Domain.TTL).UnixNano()
	if x.oldest[id] >= before {
		return expiry{}
	}
	return expiry{run: q.Expiring(before), before: before}
}

// makeEntries encodes the expiries outside the loop, and then proposes them.
func (x *expirer) makeEntries(expiries []expiry, indexes []uint64) {
	p := x.partition
	now := p.time
	x.reading = true
	p.log.Process(indexes, func(entries map[uint64][]byte) (err error) {
		for i := 0; i < len(expiries) && err == nil; i++ {
			if e := &expiries[i]; hasAll(entries, e.run) {
				e.entry, e.oldestLeft, err = replica.EncodeExpiry(now, e.run, entries, e.before)
			}
		}
		return err
	}, func() {
		if p.closed {
			return
		}
		x.reading = false
		for _, e := range expiries {
			if e.oldestLeft != 0 {
				x.oldest[e.run.Queue] = e.oldestLeft
			} else if e.entry != nil && e.run.Full {
				// It has more that are too old, and those must not wait for the next sweep.
				x.consider(p.state.Queue(e.run.Queue))
			}
			if e.entry != nil {
				x.unapplied++
				p.log.Propose(e.entry)
			}
		}
	})
}

// hasAll reports whether the entries of all of a run's batches have been read. One that is gone was dropped or packed meanwhile.
func hasAll(entries map[uint64][]byte, run replica.Run) bool {
	return !slices.ContainsFunc(run.Batches, func(b replica.Batch) bool { return entries[b.Index] == nil })
}
