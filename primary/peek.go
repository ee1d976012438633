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
	// Failures and Reason are those that it has for the app that Peek was given.
	Failures uint32
	Reason   string
}

// Peek returns the first messages of a range, and the offset at which the next peek goes on. They are those that
// the queue keeps or, with an app, those that are unsettled or dead for it. If the first is not in memory, Peek returns
// none, reports that it is waiting, and calls wake when it is worth asking again.
func (p *Partition) Peek(queue *replica.Queue, app *replica.App, dead bool, within wire.Range, wake func()) (found []Peeked, next uint64, waiting bool) {
	var batches []replica.Batch
	var wanted []wire.Ranges
	next = within.First
	// To find what a queue keeps of a batch may take a look at each of its apps.
	most := max(peekBatches/(1+len(queue.Apps)/16), 1)
	for bytes, messages := 0, 0; len(batches) < most && bytes < peekBytes && messages < peekMessages; {
		batch, own := nextWanted(queue, app, dead, wire.Range{First: next, End: within.End})
		if batch == nil {
			next = within.End
			break
		}
		batches = append(batches, *batch)
		wanted = append(wanted, own)
		next = min(batch.Offsets().End, within.End)
		bytes += batch.Bytes()
		messages += own.Len()
	}
	warm, waiting := p.InMemory(batches, wake)
	for i, batch := range warm {
		opened := p.batches.open(&batch, new(work.Unlimited()))
		for offset, encoded := range opened.Parcel.Messages(wanted[i]) {
			m := Peeked{Offset: offset, Time: p.state.Date(opened.PieceAt(offset).Time), Encoded: encoded}
			if app != nil && !app.Untried() {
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

// nextWanted finds the next batch to peek at, and the wanted messages in it. It skips the batches in which an app has nothing.
func nextWanted(queue *replica.Queue, app *replica.App, dead bool, within wire.Range) (*replica.Batch, wire.Ranges) {
	among := queue.Readable
	if app != nil {
		set := app.Unsettled()
		if dead {
			set = &app.Dead
		}
		first := set.First(1, within)
		if len(first) == 0 {
			return nil, nil
		}
		within.First = first[0].First
		among = func(r wire.Range) wire.Ranges { return set.Among(wire.Ranges{r}) }
	}
	batch := queue.BatchAt(within.First)
	if batch == nil || max(batch.Offset, within.First) >= within.End {
		return nil, nil
	}
	return batch, among(wire.Range{First: max(batch.Offset, within.First), End: min(batch.Offsets().End, within.End)})
}
