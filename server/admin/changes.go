package admin

import (
	"context"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/runner"
)

var changeKinds = []replica.OpKind{replica.OpPurge, replica.OpPurgeDead, replica.OpRedrive, replica.OpSeek, replica.OpUnregister, replica.OpDelete}

// change makes the method that logs one kind of operation.
func (s queueService) change(kind replica.OpKind) func(context.Context, rpc.Origin, wire.Aim) (struct{}, error) {
	return func(ctx context.Context, origin rpc.Origin, target wire.Aim) (struct{}, error) {
		change := calls.QueueChange{Aim: target, Kind: kind, Change: origin.Change}
		if kind == replica.OpPurge && target.Dead {
			change.Kind = replica.OpPurgeDead
		}
		return struct{}{}, s.Calls.ChangeQueue(ctx, change)
	}
}

func (s queueService) remove(ctx context.Context, target wire.Aim) (struct{}, error) {
	return struct{}{}, s.Controller.RemoveQueue(ctx, target)
}

// removeReplyQueue is the one removal that a client may ask for. The secret is its right to.
// It takes no ID from the caller, since that could be any queue's.
func (s queueService) removeReplyQueue(ctx context.Context, origin rpc.Origin, named wire.OwnReplyQueue) (struct{}, error) {
	if !model.IsReplyQueue(named.Name) {
		return struct{}{}, model.Errorf(model.CodeForbidden, "%.300q is not a reply queue, so only an admin may remove it", named.Name)
	}
	if refusal := origin.RefuseGet(named.Name, named.Secret); refusal != nil {
		return struct{}{}, refusal
	}
	queue, err := s.Calls.FindQueue(ctx, named.Name)
	if err != nil {
		return struct{}{}, err
	}
	return s.remove(ctx, wire.Aim{Location: model.Location{ID: queue.ID, Partition: queue.Partition}, Name: queue.Name})
}

// changeHere logs even what can have no effect, since only a commit shows that the state which says so is the latest.
func (s queueService) changeHere(ctx context.Context, c calls.QueueChange) (struct{}, error) {
	if !slices.Contains(changeKinds, c.Kind) {
		return struct{}{}, model.Errorf(model.CodeVersion, "node %s does not know the change of kind %d: upgrade it", s.proc.Self.Name, c.Kind)
	}
	return struct{}{}, s.Loops.TryInPrimary(ctx, c.Partition, func(p *loop.Partition, wake func(), done func(error)) {
		op := replica.Op{Kind: c.Kind, Queue: c.ID, App: replica.AppID(c.App), Generation: c.Generation, Through: c.Through, Change: c.Change}
		switch refusal, waiting := completeChange(p.Primary(), &op, c.To, wake); {
		case refusal != nil:
			done(refusal)
		case !waiting:
			p.Primary().Submit(op, runner.AsPrimary(done))
		}
	})
}

// completeChange checks an operation, and fills in where a seek leads. It accepts one that is aimed at a queue, an app
// or a generation that is gone, since that is a retry, or has no more effect than one.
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
