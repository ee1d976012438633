package sim

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

// habits is how a queue's clients behave during the faults. The zero value is plain messages, and consumers that stay as they are.
type habits struct {
	// keys and ids are the numbers of different ones that producers choose from.
	keys, ids int
	urgent    bool
	// stubborn is that some messages are released every time, and poisonings how many more crashes some others will cause.
	stubborn   bool
	poisonings int
	// restless consumers change their priority and filter, and pause.
	restless bool
}

// settingDraws each draw one thing about a domain. Their times fit into a run.
var settingDraws = []func(*world, *model.Domain){
	func(w *world, d *model.Domain) { d.MaxAttempts = pick(w, 0, 1, 2, 3, 5) },
	func(w *world, d *model.Domain) { d.RetryDelay = pick(w, 0, 20*time.Microsecond, 2*ms) },
	func(w *world, d *model.Domain) { d.AckTimeout = pick(w, 0, 500*ms, time.Minute) },
	func(w *world, d *model.Domain) { d.Ordered = !d.Ordered },
	func(w *world, d *model.Domain) { d.Exclusive = !d.Exclusive },
	func(w *world, d *model.Domain) { d.Spill = !d.Spill },
	func(w *world, d *model.Domain) { d.TTL = pick(w, 0, 300*ms, 2000*ms) },
	func(w *world, d *model.Domain) { d.MaxMessages = pick[int64](w, 0, 5, 30) },
	func(w *world, d *model.Domain) { d.Dedup = pick(w, 0, 200*ms, 2000*ms, time.Minute) },
	func(w *world, d *model.Domain) {
		d.Retain, d.RetainBytes = pick(w, 0, 0, 2000*ms, time.Hour), pick[int64](w, 0, 0, 4<<10)
	},
}

func (w *world) drawSettings(q *queue) {
	for _, draw := range settingDraws {
		if w.oneIn(3) {
			draw(w, &q.Domain)
		}
	}
	q.Domain.ConfirmAll = w.oneIn(6)
	q.Domain.IdleDelete = pick(w, 0, 300*ms, 1000*ms)
	*q.habits = habits{keys: pick(w, 1, 3, 20), ids: pick(w, 0, 0, 10, 100), urgent: w.oneIn(2), stubborn: w.oneIn(2),
		poisonings: pick(w, 0, 0, 12), restless: w.oneIn(2)}
	w.log("%s has %+v, and %+v", q.Name, q.Domain, *q.habits)
}
