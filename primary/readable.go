package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/replica"
)

// LocateReadable is Locate for a peek, which also reaches the dead letters that a purge has put out of reach of a seek.
func (p *Partition) LocateReadable(queue *replica.Queue, position model.Position, wake func()) (offset uint64, refusal *model.Error, waiting bool) {
	if position == (model.Position{}) {
		return queue.FirstReadable(0), nil, false
	}
	if at := position.Offset; at != nil && *at < queue.Next && queue.FirstReadable(*at) == *at {
		return *at, nil, false
	}
	return p.Locate(queue, position, wake)
}

// BacklogAge is the age of the oldest message that some app has yet to settle, or 0 if there is none.
func (p *Partition) BacklogAge(queue *replica.Queue, packs replica.Packs) (age time.Duration) {
	for _, app := range queue.Holders() {
		age = max(age, p.AppAge(queue, app, packs))
	}
	return age
}

// AppAge is BacklogAge for one app.
func (p *Partition) AppAge(queue *replica.Queue, app *replica.App, packs replica.Packs) time.Duration {
	if app.Unsettled().Empty() {
		return 0
	}
	return p.Age(queue, app, queue.Oldest(app, packs), packs)
}

// OldestToExplain is the oldest of an app's unsettled messages, of which it must have some. If that is with a consumer, it is
// the one with the lowest offset instead, since only that one's holder can be found in the tree.
func (p *Partition) OldestToExplain(queue *replica.Queue, state *replica.App) uint64 {
	oldest := queue.Oldest(state, NoPacks)
	if a := p.served(queue.ID, state); a == nil || a.waiting.Has(oldest) || a.delays.messages.Has(oldest) {
		return oldest
	}
	return state.Unsettled().Min()
}
