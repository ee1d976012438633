package replica

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/work"
)

// The primary uses this file to find what has expired or lain idle. Nothing here changes the state: that takes an entry in the log.

// Chores returns the operations that time has made due for a queue. Old message IDs count only if thorough is set.
func (s *State) Chores(q *Queue, now time.Time, thorough bool, packs Packs) (ops []Op) {
	for _, app := range q.Holders() {
		for _, dead := range []bool{false, true} {
			if op, found := s.Overdue(q, app, dead, now, packs); found {
				ops = append(ops, op)
			}
		}
	}
	if at := now.UnixNano(); q.historyIsDue(at) || q.deleteIsDue(at) || q.producers.mayBeOverdue(at) ||
		thorough && q.ids.anyUntil(at-int64(q.Domain.Dedup)) {
		ops = append(ops, Op{Kind: OpSweep, Queue: q.ID})
	}
	return ops
}

// ChoresWork estimates the cost of Chores, and of the operations that it may return.
func (q *Queue) ChoresWork() work.Units {
	items := 2 + len(q.Apps)
	if q.Domain.TTL > 0 || q.Domain.DeadTTL > 0 {
		items *= 10
	}
	return work.Items(items + len(q.producers.shards)/32)
}

func (q *Queue) historyIsDue(now int64) bool {
	if q.history.bytes == 0 {
		return false
	}
	oldest := q.batches.firstSettled(0)
	return oldest != nil && q.retentionEnded(oldest, now)
}

// Ages reports whether time alone can expire some of the queue's messages or history.
func (q *Queue) Ages() bool {
	limited := func(app *App) bool { return app.MaxLag > 0 }
	return q.Messages > 0 && (q.Domain.TTL > 0 || q.Domain.DeadTTL > 0 || q.history.bytes > 0 || q.entries != nil && q.entries.deleteBytes > 0 ||
		slices.ContainsFunc(q.Apps, limited))
}

// Disposable reports whether nothing but its users keeps the queue from being deleted: it is a reply queue,
// or it has no message, no ID to remember and no app that anybody registered.
func (q *Queue) Disposable() bool {
	return q.Messages == 0 && len(q.ids.order) == 0 && !q.Busy() && (q.Domain.Mode != model.Fanout || len(q.Apps) == 0) || model.IsReplyQueue(q.Name)
}
