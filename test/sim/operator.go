package sim

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/test/support/history"
	"github.com/ramify-mq/ramify/topology"
)

// chore is something that an operator does to a stored queue.
type chore func(*world, *queue)

var chores = []chore{
	atPrimary((*desk).seek), atPrimary((*desk).seek),
	atPrimary(func(d *desk) { d.order(replica.OpPurge, (*history.Ledger).Purged) }),
	atPrimary(func(d *desk) { d.order(replica.OpPurgeDead, (*history.Ledger).PurgedDead) }),
	atPrimary(func(d *desk) { d.order(replica.OpRedrive, (*history.Ledger).Redriven) }),
	atPrimary((*desk).addOrRemoveApp),
	atPrimary((*desk).limitLag),
	atPrimary((*desk).removeQueue),
	(*world).changeSettings, (*world).changeSettings,
}

// hireOperator draws a part of all the chores, or none, since a run with few kinds goes deeper into each.
func (w *world) hireOperator(q *queue) {
	var own []chore
	for _, i := range w.Perm(len(chores))[:pick(w, 0, 2, 4, len(chores))] {
		own = append(own, chores[i])
	}
	if len(own) > 0 {
		w.keepOperating(q.Name, own, pick(w, 200*ms, 800*ms))
	}
	if q.Domain.IdleDelete > 0 && w.oneIn(4) {
		if !w.oneIn(4) {
			q.ids, q.Domain.Retain, q.Domain.RetainBytes = 0, 0, 0
		}
		w.after(w.between(time.Second, stormLength/2), func() { w.sendClientsAway(w.queueNamed(q.Name)) })
	}
}

func (w *world) keepOperating(name string, own []chore, every time.Duration) {
	w.after(w.between(ms, 2*every), func() {
		if !w.calm {
			pick(w, own...)(w, w.queueNamed(name))
			w.keepOperating(name, own, every)
		}
	})
}

// desk is an operator's call in the loop of a primary, which may have been deposed. It does what package admin would.
type desk struct {
	*server
	primary *primary.Partition
	queue   *queue
	state   *replica.Queue
}

func atPrimary(do func(*desk)) chore {
	return func(w *world, q *queue) {
		s := w.leader(q.Partition)
		if s == nil {
			return
		}
		p := s.partition(q.Partition)
		p.post(func() {
			if primary := p.loop.Primary(); primary != nil && primary.State().Queue(q.ID) != nil {
				do(&desk{s, primary, q, primary.State().Queue(q.ID)})
			}
		})
	}
}

func (d *desk) submit(op replica.Op) {
	op.Queue = d.queue.ID
	d.log("OPERATOR at %s: %+v", d.name, op)
	d.primary.Submit(op, func(bool) {})
}

// submitAndRepeat sometimes submits again later, as for a caller who has had no answer.
func (d *desk) submitAndRepeat(op replica.Op) {
	d.submit(op)
	if d.oneIn(3) {
		d.world.after(d.spell()/4, func() { atPrimary(func(d *desk) { d.submit(op) })(d.world, d.queue) })
	}
}

// someApp may be nil.
func (d *desk) someApp() *replica.App { return d.state.AppNamed(pick(d.world, d.queue.apps...).name) }

func (d *desk) somewhere() (offset uint64, ok bool) {
	position := pick(d.world, model.Position{}, model.Position{Now: true}, model.Position{Ago: d.between(ms, 2000*ms)},
		model.Position{Offset: new(d.state.Next - min(d.state.Next, d.Uint64N(30)))})
	offset, refusal, _ := d.primary.Locate(d.state, position, nil)
	return offset, refusal == nil
}

func (d *desk) seek() {
	app := d.someApp()
	from, ok := d.somewhere()
	if app == nil || !ok {
		return
	}
	op := replica.Op{Kind: replica.OpSeek, App: app.ID, Generation: app.Generation, From: from}
	d.submitAndRepeat(op)
}

// order is a purge or a redrive, as the operator meant it.
type order struct {
	record  func(l *history.Ledger, app string, through uint64)
	app     string
	through uint64
	done    bool
}

func (d *desk) order(kind replica.OpKind, record func(*history.Ledger, string, uint64)) {
	o := &order{record: record, through: d.state.Next}
	op := replica.Op{Kind: kind, Through: o.through, Change: wire.ChangeID(len(d.orders) + 1)}
	if app := d.someApp(); app != nil && d.oneIn(2) {
		o.app, op.App = app.Name, app.ID
	}
	d.orders = append(d.orders, o)
	d.submitAndRepeat(op)
}

// happened is told once for each app.
func (o *order) happened(l *history.Ledger) {
	if !o.done {
		o.done = true
		o.record(l, o.app, o.through)
	}
}

func (d *desk) someLag() time.Duration { return pick(d.world, 0, 0, 500*ms, 2000*ms) }

func (d *desk) addOrRemoveApp() {
	a := pick(d.world, d.queue.apps...)
	switch from, ok := d.somewhere(); {
	case d.queue.Domain.Mode != model.Fanout:
	case d.state.AppNamed(a.name) != nil:
		d.submit(replica.Op{Kind: replica.OpUnregister, App: d.state.AppNamed(a.name).ID})
	case ok:
		d.submit(replica.Op{Kind: replica.OpRegister, Name: a.name, Filter: a.selection.expression, From: from, MaxLag: new(d.someLag())})
	}
}

func (d *desk) limitLag() {
	if app := d.someApp(); app != nil {
		d.submit(replica.Op{Kind: replica.OpRegister, Name: app.Name, Filter: app.Filter, MaxLag: new(d.someLag())})
	}
}

func (d *desk) removeQueue() {
	if d.oneIn(3) {
		d.submit(replica.Op{Kind: replica.OpDelete})
	}
}

func (w *world) changeSettings(q *queue) {
	if leader := w.leader(model.TopologyPartition); leader != nil {
		domain := q.latestDomain(leader.view)
		pick(w, settingDraws...)(w, &domain)
		w.log("OPERATOR asks for %+v", domain)
		w.propose(nil, topology.Command{PutDomain: &domain}, func(*server, topology.Result) {})
	}
}

// sendClientsAway leaves a queue unused for about as long as it takes to be found idle. The operator may clear it.
func (w *world) sendClientsAway(q *queue) {
	absence := w.between(1500*ms, 5000*ms)
	for _, c := range w.clients {
		if c.queue == q {
			c.after(w.between(0, 100*ms), func() { c.leave(absence) })
		}
	}
	w.after(200*ms, func() { atPrimary((*desk).clear)(w, q) })
}

func (d *desk) clear() {
	if !d.oneIn(3) {
		d.order(replica.OpPurge, (*history.Ledger).Purged)
		d.order(replica.OpPurgeDead, (*history.Ledger).PurgedDead)
	}
	for _, app := range d.state.Apps {
		if d.queue.Domain.Mode == model.Fanout && !d.oneIn(4) {
			d.submit(replica.Op{Kind: replica.OpUnregister, App: app.ID})
		}
	}
}
