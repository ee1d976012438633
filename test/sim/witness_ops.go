package sim

import (
	"math"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/test/support/history"
)

// readOp tells the ledger which messages an operation has changed, and the ledger demands a cause for each.
// Of an operator's order it tells only that it has happened, and the ledger works out what it should have done.
func (w *witness) readOp(q *queue, op replica.Op, first *watched) {
	l, app, changed := q.ledger, w.appNames[appKey{q.ID, op.App}], op.Offsets.Union(op.Dead)
	if shown := op; w.trace != nil {
		shown.Declared = nil
		w.log("LOG %d: %s %s %+v", w.last, q.Name, app, shown)
	}
	switch op.Kind {
	case replica.OpDeclare:
		w.counts.countIf(op.Declared.Domain.Version > 0, "changes of settings")
		l.Configured(op.Declared.Domain)
		if q.Domain.Mode == model.Priority {
			w.registered(q, replica.Op{Name: model.DefaultApp})
		}
	case replica.OpRegister:
		w.registered(q, op)
	case replica.OpUnregister:
		w.counts["apps removed"]++
		l.Removed(app)
	case replica.OpSeek:
		w.counts["seeks"]++
		l.Sought(history.Era{App: app, Generation: op.Generation}, w.generation(q, op.App), op.From, w.time)
	case replica.OpSettle:
		l.Acked(app, changed)
	case replica.OpFilterOut:
		l.Skipped(app, changed)
	case replica.OpExpire:
		w.counts["messages expired"] += changed.Len()
		l.Expired(app, changed, w.time)
	case replica.OpFail:
		w.counts["messages dead"] += op.Dead.Len()
		w.counts.countIf(op.Cause == replica.Crashed, "crashes charged")
		l.Failed(app, changed, failureOf(op), w.time)
	case replica.OpPurge, replica.OpPurgeDead, replica.OpRedrive:
		w.counts[orderCounts[op.Kind]] += changed.Len()
		w.orders[op.Change-1].happened(l)
	case replica.OpTrim:
		w.counts["histories trimmed"]++
		l.Trimmed()
	case replica.OpDelete:
		w.counts["queues removed"]++
		l.Deleted()
		q.remake(w.world)
	case replica.OpRetire:
		if w.state.Deleted(q.ID) {
			w.counts["queues deleted when idle"]++
			l.Retired(w.time, first.unused(q))
			q.remake(w.world)
		}
	}
}

var orderCounts = map[replica.OpKind]string{
	replica.OpPurge: "messages purged", replica.OpPurgeDead: "dead letters purged", replica.OpRedrive: "dead letters redriven"}

func failureOf(op replica.Op) history.Failure {
	switch op.Cause {
	case replica.Crashed:
		return history.Failure{Verdict: wire.Crash}
	case replica.Rejected:
		return history.Failure{Verdict: wire.Reject, Reason: op.Reason}
	}
	return history.Failure{Verdict: wire.Release, Wait: op.Wait, Reason: op.Reason}
}

// app is nil if the entry has gone on to remove the app, or its queue.
func (w *witness) app(q *queue, name string) *replica.App {
	if state := w.state.Queue(q.ID); state != nil {
		return state.AppNamed(name)
	}
	return nil
}

// generation makes one up for an app that the entry has gone on to remove.
func (w *witness) generation(q *queue, id replica.AppID) uint64 {
	if state := w.state.Queue(q.ID); state != nil && state.App(id) != nil {
		return state.App(id).Generation
	}
	return math.MaxUint64 - uint64(id)
}

func (w *witness) registered(q *queue, op replica.Op) {
	if state := w.app(q, op.Name); state != nil && !q.ledger.Has(op.Name) {
		w.appNames[appKey{q.ID, state.ID}] = op.Name
		q.ledger.Registered(history.Era{App: op.Name, Generation: state.Generation}, q.app(op.Name).selection.matches, op.From, w.time)
	}
	if op.MaxLag != nil && q.ledger.Has(op.Name) {
		q.ledger.LagLimited(op.Name, *op.MaxLag)
	}
}
