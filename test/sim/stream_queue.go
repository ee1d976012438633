package sim

import (
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/test/support/history"
)

// entrySelections use only the topic and the key, as a state queue demands.
var entrySelections = []selection{
	{}, {},
	{topic: "t.1", matches: func(m history.Message) bool { return m.Number%3 == 1 }},
	{expression: `$topic != "t.0"`, matches: func(m history.Message) bool { return m.Number%3 != 0 }},
}

// streamDraws is settingDraws for a stream or a state queue.
var streamDraws = []func(*world, *model.Domain){
	func(w *world, d *model.Domain) { d.Dedup = pick(w, 0, 200*ms, time.Minute) },
	func(w *world, d *model.Domain) { d.Retain = pick(w, 200*ms, 1500*ms, time.Hour) },
	func(w *world, d *model.Domain) { d.RetainBytes = pick[int64](w, 0, 1<<10, 8<<10) },
	func(w *world, d *model.Domain) {
		if d.Mode == model.State {
			d.TTL = pick(w, 0, 300*ms, 2000*ms)
		}
	},
	func(w *world, d *model.Domain) {
		if d.Mode == model.State {
			d.MaxMessages = pick[int64](w, 0, 0, 8)
		}
	},
}

// streamChores is chores for a stream or a state queue.
var streamChores = []chore{
	atPrimary((*adminCall).purgeStream),
	atPrimary((*adminCall).removeQueue),
	redraw(streamDraws),
}

// addStreamWorkload adds a stream or a state queue with its clients, as soon as the cluster's level has those modes.
func (w *world) addStreamWorkload() {
	if w.calm {
		return
	}
	if top := w.leader(model.TopologyPartition); top == nil || top.view.Level < model.Level3 {
		w.after(lookEvery, w.addStreamWorkload)
		return
	}
	q := w.addQueue(pick(w, model.Stream, model.State, model.State))
	for _, draw := range streamDraws {
		if w.oneIn(2) {
			draw(w, &q.Domain)
		}
	}
	*q.habits = habits{keys: pick(w, 1, 3, 20), ids: pick(w, 0, 0, 100), deletes: q.Domain.Mode == model.State, awaits: true,
		bulky: w.oneIn(4)}
	w.log("%s has %+v, and %+v", q.Name, q.Domain, *q.habits)
	for _, own := range streamChores {
		if w.oneIn(3) {
			w.keepOperating(q.Name, []chore{own}, 2*time.Second)
		}
	}
	clients := []*client{w.addClient(q), w.addClient(q), w.addClient(q), w.addClient(q)}
	for _, c := range clients[:2] {
		c.addProducer().keepPutting()
	}
	// Some come late, to a queue with a past and to hops that have not followed it.
	for range 4 + w.IntN(3) {
		w.after(w.between(0, pick(w, 0, stormLength)), func() {
			present := slices.DeleteFunc(slices.Clone(w.clients), func(c *client) bool { return c.queue.Name != q.Name })
			if len(present) > 0 {
				c := pick(w, present...)
				c.after(0, func() { c.addReader(w.planReader(q)) })
			}
		})
	}
}

func (call *adminCall) purgeStream() {
	call.orders = append(call.orders, &order{through: call.state.Next})
	call.submitAndRepeat(replica.Op{Kind: replica.OpPurge, Through: call.state.Next, Change: wire.ChangeID(len(call.orders))})
}

func traitsOf(encoded []byte) history.Traits {
	var m wire.Message
	m.Decode(encoded)
	return history.Traits{Topic: string(m.Topic), Key: string(m.Key), ID: string(m.ID), Urgent: m.Urgent, Delete: m.Deletes(), Size: len(encoded),
		Schedule: m.Schedule()}
}

// readStreamOp is readOp for a stream or a state queue.
func (w *witness) readStreamOp(q *queue, op replica.Op) {
	switch op.Kind {
	case replica.OpDeclare:
		if w.state.Level() < model.Level3 {
			w.history.Report(breach, "%s is declared at level %d", q.Name, w.state.Level())
		}
		q.log.Configured(op.Declared.Domain)
	case replica.OpPurge:
		// A repeat of the order must not begin another generation.
		if o := w.orders[op.Change-1]; !o.done {
			o.done = true
			w.counts["streams purged"]++
			q.log.Purged(o.through)
		}
	case replica.OpDelete:
		w.counts["streams removed"]++
		q.log.Deleted()
		q.remake(w.world)
	}
}

// readMessages tells a log what a put or an expiry has stored.
func (w *witness) readMessages(q *queue, applied replica.Applied) {
	stored := wire.Ranges{applied.Stored}
	parcel, _ := wire.NewParcel(stored, applied.Messages)
	for offset, encoded := range parcel.Messages(stored) {
		traits := traitsOf(encoded)
		w.log("LOG %d: %s has %+v at offset %d", w.last, q.Name, traits, offset)
		if applied.Expiry {
			w.counts["entries expired"]++
			q.log.Expired(offset, traits, w.time)
		} else {
			q.log.Stored(decodeMessage(encoded), offset, traits, w.time)
		}
	}
}

// auditStreams follows each entry, since a put can also discard messages.
func (w *witness) auditStreams() {
	for _, q := range w.queues {
		state := w.state.Queue(q.ID)
		if state == nil || q.log == nil {
			continue
		}
		q.log.Floored(state.Floor())
		q.log.Changing = state.Busy()
		if !state.Busy() {
			q.log.Audit(state.Generation, state.Kept(offsets.Everything), w.time)
		}
	}
}
