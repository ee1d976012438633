package primary

import (
	"maps"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// maxWithheld bounds a partition's withheld receipts. Beyond it they keep their credit, and so stop further puts.
const maxWithheld = 1 << 18

// withheldReceipts has the receipts that wait until every voting copy has synced their batch, in a domain that asks for that.
// Later receipts of the same queue wait behind them, since a queue's receipts keep their order.
type withheldReceipts struct {
	byQueue map[model.QueueID][]withheld
	count   int
}

type withheld struct {
	ticket  routing.Ticket
	receipt *wire.Receipt
	index   uint64
}

// confirmsAll reports whether a queue's receipts wait for every copy. A new setting counts before it is committed,
// so that no put which comes after it escapes it.
func (p *Partition) confirmsAll(id model.QueueID) bool {
	q := p.roots[id]
	return q != nil && p.settings.latest(q.domain()).ConfirmAll
}

// answer sends a receipt, or withholds it. Every put that is applied comes through here, and most are answered at once.
func (w *withheldReceipts) answer(ticket routing.Ticket, applied replica.Applied, confirmAll bool) {
	if !confirmAll && len(w.byQueue[applied.Queue]) == 0 {
		ticket.Answer(*applied.Receipt)
		return
	}
	w.count++
	if w.count <= maxWithheld {
		ticket.Repay()
	}
	w.byQueue[applied.Queue] = append(w.byQueue[applied.Queue], withheld{ticket, applied.Receipt, applied.Index})
}

func (w *withheldReceipts) release(p *Partition) {
	if w.count == 0 {
		return
	}
	synced := p.log.SyncedByAll()
	for _, id := range slices.Sorted(maps.Keys(w.byQueue)) {
		waiting := w.byQueue[id]
		confirmAll := p.confirmsAll(id)
		for ; len(waiting) > 0 && (waiting[0].index <= synced || !confirmAll); waiting = waiting[1:] {
			waiting[0].ticket.Answer(*waiting[0].receipt)
			w.count--
		}
		w.byQueue[id] = waiting
		if len(waiting) == 0 {
			delete(w.byQueue, id)
		}
	}
}

func (w *withheldReceipts) cancel() {
	for _, waiting := range w.byQueue {
		for _, one := range waiting {
			one.ticket.Cancel()
		}
	}
	clear(w.byQueue)
	w.count = 0
}
