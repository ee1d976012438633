package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing"
)

// AppCensus counts an app's messages and consumers.
type AppCensus struct {
	// Lag is all that is unsettled. Beside the three parts that follow, it includes the messages whose verdicts are being committed.
	Lag, Ready, Held, Delayed int
	Dead, Consumers           int
}

// Census counts the apps of a stored queue, in their order. The state is nil if the queue has never been opened here.
func (p *Partition) Census(id model.QueueID) (state *replica.Queue, apps []AppCensus) {
	state = p.state.Queue(id)
	if state == nil {
		return nil, nil
	}
	for _, s := range state.Apps {
		census := AppCensus{Lag: s.Unsettled().Len(), Dead: s.Dead.Len()}
		if a := p.served(id, s); a != nil {
			a.count(&census)
		} else {
			census.Delayed, _ = delayedAt(p.time, s)
			census.Ready = census.Lag - census.Delayed
		}
		apps = append(apps, census)
	}
	return state, apps
}

// served finds the app that delivers for a state's. It returns nil if the queue is not open,
// or was opened in the middle of an operation and is waiting for its end.
func (p *Partition) served(id model.QueueID, state *replica.App) *app {
	if q := p.queues[id]; q != nil {
		return q.appsByID[state.ID]
	}
	return nil
}

// delayedAt counts the messages that the state says are delayed, and returns when the first is due.
func delayedAt(now time.Time, state *replica.App) (delayed int, next time.Time) {
	for run := range state.Retries(wire.Ranges{offsets.Everything}) {
		if run.Value.Due > now.UnixNano() {
			delayed += run.Len()
			next = routing.Sooner(next, time.Unix(0, run.Value.Due))
		}
	}
	return delayed, next
}

func (a *app) count(census *AppCensus) {
	a.catchUp()
	census.Ready, census.Delayed = a.waiting.Len(), a.delays.messages.Len()
	census.Consumers, census.Held = a.routes.count()
	// In the middle of a seek, the messages that it has skipped are still in the waiting set.
	census.Ready = min(census.Ready, census.Lag)
}
