package sim

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/topology"
)

// chore is something that an operator does to a stored queue.
type chore func(*world, *queue)

var chores = []chore{
	atPrimary((*adminCall).seek), atPrimary((*adminCall).seek),
	orderForAll(replica.OpPurge), orderForAll(replica.OpPurgeDead), orderForAll(replica.OpRedrive),
	atPrimary((*adminCall).addOrRemoveApp),
	atPrimary((*adminCall).limitLag),
	atPrimary((*adminCall).removeQueue),
	redraw(settingDraws), redraw(settingDraws),
}

// hireOperator gives a queue an operator with some of the chores, or none, since a run with few kinds goes deeper into each.
func (w *world) hireOperator(q *queue) {
	var own []chore
	for _, i := range w.Perm(len(chores))[:pick(w, 0, 2, 4, len(chores))] {
		own = append(own, chores[i])
	}
	if len(own) > 0 {
		w.keepOperating(q.Name, own, pick(w, 200*ms, 800*ms))
	}
	if w.oneIn(2) {
		w.keepOperating(q.Name, namedChores, pick(w, 100*ms, 400*ms))
	}
	if q.Domain.IdleDelete > 0 && w.oneIn(4) {
		if !w.oneIn(4) {
			q.ids = 0
			q.Domain.Retain = 0
			q.Domain.RetainBytes = 0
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

// adminCall is an operator's call in the loop of a primary, which may have been deposed. It does what package admin would.
type adminCall struct {
	*server
	primary *primary.Partition
	queue   *queue
	state   *replica.Queue
}

func atPrimary(do func(*adminCall)) chore {
	return func(w *world, q *queue) {
		s := w.leader(q.Partition)
		if s == nil {
			return
		}
		p := s.partition(q.Partition)
		p.post(func() {
			if primary := p.loop.Primary(); primary != nil && primary.State().Queue(q.ID) != nil {
				do(&adminCall{s, primary, q, primary.State().Queue(q.ID)})
			}
		})
	}
}

func (call *adminCall) submit(op replica.Op) {
	op.Queue = call.queue.ID
	call.log("OPERATOR at %s: %+v", call.name, op)
	call.primary.Submit(op, func(bool) {})
}

// submitAndRepeat sometimes submits again later, as for a caller who has had no answer.
func (call *adminCall) submitAndRepeat(op replica.Op) {
	call.submit(op)
	if call.oneIn(3) {
		call.world.after(call.spell()/4, func() { atPrimary(func(call *adminCall) { call.submit(op) })(call.world, call.queue) })
	}
}

// someApp draws one of the queue's apps, and returns nil if that one is not registered.
func (call *adminCall) someApp() *replica.App {
	return call.state.AppNamed(pick(call.world, call.queue.apps...).name)
}

func (call *adminCall) somewhere() (offset uint64, ok bool) {
	position := pick(call.world, model.Position{}, model.Position{Now: true}, model.Position{Ago: call.between(ms, 2000*ms)},
		model.Position{Offset: new(call.state.Next - min(call.state.Next, call.Uint64N(30)))})
	offset, refusal, _ := call.primary.Locate(call.state, position, nil)
	return offset, refusal == nil
}

func (call *adminCall) seek() {
	app := call.someApp()
	from, ok := call.somewhere()
	if app == nil || !ok {
		return
	}
	call.submitAndRepeat(replica.Op{Kind: replica.OpSeek, App: app.ID, Generation: app.Generation, From: from})
}

func (call *adminCall) someLag() time.Duration { return pick(call.world, 0, 0, 500*ms, 2000*ms) }

func (call *adminCall) addOrRemoveApp() {
	a := pick(call.world, call.queue.apps...)
	switch from, ok := call.somewhere(); {
	case call.queue.Domain.Mode != model.Fanout:
	case call.state.AppNamed(a.name) != nil:
		call.submit(replica.Op{Kind: replica.OpUnregister, App: call.state.AppNamed(a.name).ID})
	case ok:
		call.submit(replica.Op{Kind: replica.OpRegister, Name: a.name, Filter: a.selection.expression, From: from, MaxLag: new(call.someLag())})
	}
}

func (call *adminCall) limitLag() {
	if app := call.someApp(); app != nil {
		call.submit(replica.Op{Kind: replica.OpRegister, Name: app.Name, Filter: app.Filter, MaxLag: new(call.someLag())})
	}
}

func (call *adminCall) removeQueue() {
	if call.oneIn(3) {
		call.submit(replica.Op{Kind: replica.OpDelete})
	}
}

// redraw changes one of a domain's settings.
func redraw(draws []func(*world, *model.Domain)) chore {
	return func(w *world, q *queue) {
		if leader := w.leader(model.TopologyPartition); leader != nil {
			domain := q.latestDomain(leader.view)
			pick(w, draws...)(w, &domain)
			// Package admin would refuse this.
			if domain.HasDeadTTL && leader.view.Level < model.Level5 {
				return
			}
			w.log("OPERATOR asks for %+v", domain)
			w.propose(nil, topology.Command{PutDomain: &domain}, func(*server, topology.Result) {})
		}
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
	w.after(200*ms, func() { atPrimary((*adminCall).clear)(w, q) })
}

func (call *adminCall) clear() {
	if !call.oneIn(3) {
		call.orderForAll(replica.OpPurge)
		call.orderForAll(replica.OpPurgeDead)
	}
	for _, app := range call.state.Apps {
		if call.queue.Domain.Mode == model.Fanout && !call.oneIn(4) {
			call.submit(replica.Op{Kind: replica.OpUnregister, App: app.ID})
		}
	}
}
