package primary

import (
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// These bound one peek, so that it fits in a turn. It has at least one batch.
const (
	peekBytes    = 1 << 20
	peekBatches  = 1024
	peekMessages = 8192
)

// Peeked is a stored message that Peek has found. Its bytes never change, so it may leave the loop.
type Peeked struct {
	Offset  uint64
	Time    int64
	Encoded []byte
	// Failures and Reason are those that it has for the app of the choice.
	Failures uint32
	Reason   string
}

// Peek returns the first chosen messages of a range, and the offset at which the next peek goes on. If the first
// is not in memory, Peek returns none, reports that it is waiting, and calls wake when it is worth asking again.
func (p *Partition) Peek(queue *replica.Queue, choice Choice, within wire.Range, wake func()) (found []Peeked, next uint64, waiting bool) {
	var batches []replica.Batch
	var wanted []wire.Ranges
	next = within.First
	// To find what a queue keeps of a batch may take a look at each of its apps.
	most := max(peekBatches/(1+len(queue.Apps)/16), 1)
	for looks, bytes, messages := 0, 0, 0; looks < most && bytes < peekBytes && messages < peekMessages; looks++ {
		batch, own := p.nextWanted(queue, choice, wire.Range{First: next, End: within.End})
		if batch == nil {
			next = within.End
			break
		}
		next = min(batch.Offsets().End, within.End)
		messages += batch.Offsets().Len()
		if len(own) > 0 {
			batches = append(batches, *batch)
			wanted = append(wanted, own)
			bytes += batch.Bytes()
		}
	}
	warm, waiting := p.InMemory(batches, wake)
	for i, batch := range warm {
		opened := p.batches.open(&batch, new(work.Unlimited()))
		for offset, encoded := range opened.Parcel.Messages(wanted[i]) {
			m := Peeked{Offset: offset, Time: p.state.Date(opened.PieceAt(offset).Time), Encoded: encoded}
			if app := choice.App; app != nil && !app.Untried() {
				m.Failures, m.Reason = app.Retry(offset).Failures, app.Reason(offset)
			}
			found = append(found, m)
		}
	}
	if len(warm) < len(batches) {
		next = max(batches[len(warm)].Offset, within.First)
	}
	return found, next, waiting
}

// nextWanted finds the next batch to peek at, and the chosen messages in it, which may be none.
func (p *Partition) nextWanted(queue *replica.Queue, choice Choice, within wire.Range) (*replica.Batch, wire.Ranges) {
	first, found := choice.next(queue, within.First)
	batch := queue.BatchAt(first)
	if !found || batch == nil || max(batch.Offset, first) >= within.End {
		return nil, nil
	}
	return batch, choice.among(queue, wire.Range{First: max(batch.Offset, first), End: min(batch.Offsets().End, within.End)}, p.time.UnixNano())
}
