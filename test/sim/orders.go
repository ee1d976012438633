package sim

import (
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/test/support/history"
)

// order is a purge, a redrive or a retry, as the operator meant it, or a primary's word that messages are due.
type order struct {
	record   func(l *history.Ledger, app string, messages wire.Ranges)
	app      string
	messages wire.Ranges
	// through is set for an order about all the messages below it.
	through uint64
	done    bool
}

// orderKinds has, for each kind of an operator's order, how a ledger is told of it and what its messages are counted as.
var orderKinds = map[replica.OpKind]struct {
	record  func(*history.Ledger, string, wire.Ranges)
	counted string
}{
	replica.OpPurge:          {(*history.Ledger).Purged, "messages purged"},
	replica.OpPurgeDead:      {(*history.Ledger).PurgedDead, "dead letters purged"},
	replica.OpRedrive:        {(*history.Ledger).Redriven, "dead letters redriven"},
	replica.OpPurgeNamed:     {(*history.Ledger).Purged, "messages purged by name"},
	replica.OpPurgeDeadNamed: {(*history.Ledger).PurgedDead, "dead letters purged by name"},
	replica.OpRedriveNamed:   {(*history.Ledger).Redriven, "dead letters redriven by name"},
	replica.OpRetry:          {(*history.Ledger).Retried, "scheduled messages retried"},
}

// happened tells the ledger of the order once, although the log has an operation for each app.
func (o *order) happened(l *history.Ledger) {
	if !o.done {
		o.done = true
		o.record(l, o.app, o.messages)
	}
}

// order submits an operation on some messages, as often for one app as for all.
func (call *adminCall) order(op replica.Op, messages wire.Ranges) {
	o := &order{record: orderKinds[op.Kind].record, messages: messages, through: op.Through}
	if app := call.someApp(); app != nil && call.oneIn(2) {
		o.app, op.App = app.Name, app.ID
	}
	call.orders = append(call.orders, o)
	op.Change = wire.ChangeID(len(call.orders))
	call.submitAndRepeat(op)
}

// orderForAll is an order about all the messages that have been stored.
func orderForAll(kind replica.OpKind) chore {
	return atPrimary(func(call *adminCall) { call.orderForAll(kind) })
}

func (call *adminCall) orderForAll(kind replica.OpKind) {
	call.order(replica.Op{Kind: kind, Through: call.state.Next}, offsets.Below(call.state.Next))
}

// namedChores are the orders about single messages.
var namedChores = []chore{
	orderForSome(replica.OpPurgeNamed), orderForSome(replica.OpPurgeDeadNamed), orderForSome(replica.OpRedriveNamed),
	orderForSome(replica.OpRetry), orderForSome(replica.OpRetry),
}

// orderForSome names some of the messages that the order is good for, and a few others, which it must leave as they are.
func orderForSome(kind replica.OpKind) chore {
	return atPrimary(func(call *adminCall) {
		if call.primary.State().Level() < model.Level5 || call.state.Next == 0 {
			return
		}
		var named wire.Ranges
		for offset := range call.candidates(kind).Offsets {
			if call.oneIn(2) {
				named = named.Add(offset)
			}
		}
		for range call.IntN(3) {
			named = named.Union(wire.RangesOf(call.state.Next - 1 - call.Uint64N(min(call.state.Next, 20))))
		}
		call.order(replica.Op{Kind: kind, Offsets: named}, named)
	})
}

// retrySoon orders a retry while the delay of a message that has just been released may still last.
func (w *world) retrySoon(q *queue) {
	w.after(w.between(ms, 200*ms), func() { orderForSome(replica.OpRetry)(w, q) })
}

// candidates returns the messages that an order would change for one of the queue's holders.
func (call *adminCall) candidates(kind replica.OpKind) wire.Ranges {
	app := pick(call.world, call.state.Holders()...)
	switch kind {
	case replica.OpPurgeNamed:
		return pick(call.world, app.Unsettled(), app.Scheduled()).All()
	case replica.OpRetry:
		return app.Delayed(app.Unsettled().All(), call.primary.Time().UnixNano()).Union(app.Scheduled().All())
	}
	return app.Dead.All()
}
