package primary

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// ratePeriod is the time over which a queue's rate of puts is averaged.
const ratePeriod = 10 * time.Second

// putRates counts each queue's messages in the present period and the one before. It costs one addition for each batch,
// needs no timer, and has nothing about a queue that is idle. The zero value is ready.
type putRates struct {
	// began is when the present period did.
	began           time.Time
	present, before map[model.QueueID]int
}

func (r *putRates) add(now time.Time, queue model.QueueID, messages int) {
	r.advance(now)
	r.present[queue] += messages
}

// perSecond averages over the last ratePeriod, as if the messages of the period before had come evenly.
func (r *putRates) perSecond(now time.Time, queue model.QueueID) float64 {
	r.advance(now)
	overlap := 1 - now.Sub(r.began).Seconds()/ratePeriod.Seconds()
	return (float64(r.present[queue]) + overlap*float64(r.before[queue])) / ratePeriod.Seconds()
}

// advance moves on to the period that now is in.
func (r *putRates) advance(now time.Time) {
	switch elapsed := now.Sub(r.began); {
	case r.present == nil || elapsed >= 2*ratePeriod:
		*r = putRates{began: now, present: map[model.QueueID]int{}}
	case elapsed >= ratePeriod:
		*r = putRates{began: r.began.Add(ratePeriod), present: map[model.QueueID]int{}, before: r.present}
	}
}

// PutRate is the messages that a queue has lately stored or broadcast in a second. It counts only those of this term.
func (p *Partition) PutRate(queue model.QueueID) float64 { return p.putRates.perSecond(p.now, queue) }
