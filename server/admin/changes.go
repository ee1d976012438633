package admin

import (
	"context"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/loop"
)

// queueChange is a wire.Aim on its way to a primary, with what is to be done to it.
type queueChange struct {
	wire.Aim
	Kind   replica.OpKind `json:"kind"`
	Change wire.ChangeID  `json:"change,omitempty"`
}

var changeKinds = []replica.OpKind{replica.OpPurge, replica.OpPurgeDead, replica.OpRedrive, replica.OpSeek, replica.OpUnregister, replica.OpDelete}

// changeQueue makes the method that logs one kind of operation.
func changeQueue(kind replica.OpKind) handler {
	return typedFor(func(d *Desk, ctx context.Context, caller Caller, target wire.Aim) (struct{}, error) {
		change := queueChange{target, kind, caller.change}
		if kind == replica.OpPurge && target.Dead {
			change.Kind = replica.OpPurgeDead
		}
		return d.askToChange(ctx, change)
	})
}

func (d *Desk) askToChange(ctx context.Context, change queueChange) (struct{}, error) {
	return Ask[struct{}](ctx, d.primaryOfNamed(change.Partition), methodChange, change)
}

// changeHere logs even what can have no effect, since only a commit shows that the state which says so is the latest.
func (d *Desk) changeHere(ctx context.Context, c queueChange) (struct{}, error) {
	if !slices.Contains(changeKinds, c.Kind) {
		return struct{}{}, model.Errorf(model.CodeVersion, "node %s does not know the change of kind %d: upgrade it", d.Self.Name, c.Kind)
	}
	return struct{}{}, d.tryInPrimary(ctx, c.Partition, func(p *loop.Partition, wake func(), done func(error)) {
		op := replica.Op{Kind: c.Kind, Queue: c.ID, App: replica.AppID(c.App), Generation: c.Generation, Through: c.Through, Change: c.Change}
		switch refusal, waiting := completeChange(p.Primary(), &op, c.To, wake); {
		case refusal != nil:
			done(refusal)
		case !waiting:
			p.Primary().Submit(op, asPrimary(done))
		}
	})
}

// completeChange passes what is aimed at a queue, an app or a generation that is gone: that is a repeat, or as good as one.
func completeChange(p *primary.Partition, op *replica.Op, to model.Position, wake func()) (refusal *model.Error, waiting bool) {
	queue := p.State().Queue(op.Queue)
	if queue == nil {
		return nil, false
	}
	switch app := queue.App(op.App); {
	case app == nil:
	case op.Kind == replica.OpSeek && app.Generation == op.Generation && !queue.Seeking(app):
		op.From, refusal, waiting = p.Locate(queue, to, wake)
	case op.Kind == replica.OpUnregister && queue.Domain.Mode != model.Fanout:
		refusal = model.Errorf(model.CodeInvalid, "%s is a priority queue, whose one app cannot be removed: purge or remove the queue", queue.Name)
	case op.Kind == replica.OpUnregister && slices.Contains(queue.Domain.Apps, app.Name):
		refusal = model.Errorf(model.CodeConflict, "domain %s registers app %s in every queue: take it out of the domain's --apps first",
			queue.Domain.Name, app.Name)
	}
	return refusal, waiting
}
