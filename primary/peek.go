package primary

import (
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// One look takes a turn no longer than these allow. It has one batch at least.
const (
	lookBytes    = 1 << 20
	lookBatches  = 1024
	lookMessages = 8192
)

// Sight is a stored message that was looked at. Its bytes never change, so it may leave the loop.
type Sight struct {
	Offset  uint64
	Time    int64
	Encoded []byte
	// Failures and Reason are those that it has for the app of the look.
	Failures uint32
	Reason   string
}

// Look returns the first messages of a range, and the offset from which the next look goes on. They are those that
// the queue keeps or, with an app, those that are unsettled or dead for it. If the first is not in memory, Look returns
// none and reports that it will call wake when it is worth looking again.
func (p *Partition) Look(queue *replica.Queue, app *replica.App, dead bool, within wire.Range, wake func()) (sights []Sight, next uint64, waiting bool) {
	var batches []replica.Batch
	var wanted []wire.Ranges
	next = within.First
	// What a queue keeps may have to be asked of each of its apps.
	most := max(lookBatches/(1+len(queue.Apps)/16), 1)
	for bytes, messages := 0, 0; len(batches) < most && bytes < lookBytes && messages < lookMessages; {
		batch, own := nextWanted(queue, app, dead, wire.Range{First: next, End: within.End})
		if batch == nil {
			next = within.End
			break
		}
		batches, wanted = append(batches, *batch), append(wanted, own)
		next, bytes, messages = min(batch.Offsets().End, within.End), bytes+batch.Bytes(), messages+own.Len()
	}
	warm, waiting := p.InMemory(batches, wake)
	for i, batch := range warm {
		opened := p.open(&batch, new(work.Unlimited()))
		for offset, encoded := range opened.Parcel.Messages(wanted[i]) {
			sights = append(sights, sightOf(app, offset, p.state.Date(opened.PieceAt(offset).Time), encoded))
		}
	}
	if len(warm) < len(batches) {
		next = max(batches[len(warm)].Offset, within.First)
	}
	return sights, next, waiting
}

// nextWanted leaps over the batches in which an app has nothing.
func nextWanted(queue *replica.Queue, app *replica.App, dead bool, within wire.Range) (*replica.Batch, wire.Ranges) {
	among := queue.Kept
	if app != nil {
		set := app.Unsettled()
		if dead {
			set = &app.Dead
		}
		first := set.First(1, within)
		if len(first) == 0 {
			return nil, nil
		}
		within.First, among = first[0].First, func(r wire.Range) wire.Ranges { return set.Among(wire.Ranges{r}) }
	}
	batch := queue.BatchAt(within.First)
	if batch == nil || max(batch.Offset, within.First) >= within.End {
		return nil, nil
	}
	return batch, among(wire.Range{First: max(batch.Offset, within.First), End: min(batch.Offsets().End, within.End)})
}

func sightOf(app *replica.App, offset uint64, stored int64, encoded []byte) Sight {
	sight := Sight{Offset: offset, Time: stored, Encoded: encoded}
	if app != nil && !app.Untried() {
		sight.Failures, sight.Reason = app.Retry(offset).Failures, app.Reason(offset)
	}
	return sight
}
