package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
)

// AppCensus counts an app's messages and consumers.
type AppCensus struct {
	Name, Filter string
	// Lag is all that is unsettled. Beside the three parts, it has the messages whose verdicts are being committed.
	Lag, Ready, Held, Delayed int
	Consumers                 int
}

// Census counts the apps of a stored queue. The state is nil if the queue has never been opened here.
func (p *Partition) Census(now time.Time, id wire.QueueID) (state *replica.Queue, apps []AppCensus) {
	if state = p.state.Queue(id); state == nil {
		return nil, nil
	}
	q := p.queues[id]
	for i, s := range state.Apps {
		census := AppCensus{Name: s.Name, Filter: s.Filter, Lag: s.Unsettled.Len()}
		for _, retry := range s.Retries {
			if retry.Due > now.UnixNano() {
				census.Delayed++
			}
		}
		if census.Ready = census.Lag - census.Delayed; q != nil {
			q.apps[i].count(&census)
		}
		apps = append(apps, census)
	}
	return state, apps
}

func (a *app) count(census *AppCensus) {
	census.Ready = a.waiting.Len()
	for _, l := range a.lanes {
		census.Consumers += l.class.Consumers
		for _, g := range l.class.Groups() {
			census.Held += g.Held()
		}
	}
}
