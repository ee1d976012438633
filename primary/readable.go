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
func (p *Partition) BacklogAge(queue *replica.Queue, packs replica.Packs) time.Duration {
	if app, oldest := queue.FirstUnsettled(); app != nil {
		return p.Age(queue, app, oldest, packs)
	}
	return 0
}
