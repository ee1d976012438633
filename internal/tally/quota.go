package tally

import "sync/atomic"

// Quota is a limited amount, such as a number of connections, that goroutines take from and give back. Taking never blocks.
type Quota struct {
	// Limit is set before the first use.
	Limit int64
	taken atomic.Int64
}

// Take takes all of the amount, or reports false and takes none.
func (q *Quota) Take(amount int) bool { return q.TakeWithin(q.Limit, amount) }

// TakeWithin is Take with another limit than the quota's own.
func (q *Quota) TakeWithin(limit int64, amount int) bool {
	for taken := q.taken.Load(); taken+int64(amount) <= limit; taken = q.taken.Load() {
		if q.taken.CompareAndSwap(taken, taken+int64(amount)) {
			return true
		}
	}
	return false
}

// Free gives back what was taken.
func (q *Quota) Free(amount int) { q.taken.Add(-int64(amount)) }

// Taken is the part that is in use.
func (q *Quota) Taken() int { return int(q.taken.Load()) }
