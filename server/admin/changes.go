package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/settings"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/primary"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/runner"
	"github.com/ramify-mq/ramify/topology"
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
	name, _, _ := strings.Cut(target.Name, "/")
	if domain, _ := s.proc.View().Domain(name); domain.Mode.Followed() {
		if err := s.Calls.ChangeQueue(ctx, calls.QueueChange{Aim: target, EndLeases: true}); err != nil {
			return struct{}{}, err
		}
	}
	return struct{}{}, s.Controller.RemoveQueue(ctx, target)
}

// endLeases returns when no coherent subscriber of a queue is live any more.
func (s queueService) endLeases(ctx context.Context, queue model.Location) error {
	var wait time.Duration
	err := s.Loops.InPrimary(ctx, queue.Partition, func(p *loop.Partition, done func(error)) {
		wait = p.Primary().EndLeases(queue.ID)
		p.Primary().Submit(replica.Op{Kind: replica.OpBarrier}, runner.AsPrimary(done))
	})
	if err != nil {
		return err
	}
	select {
	case <-time.After(wait):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// removeReplyQueue is the one removal that a client may ask for. The secret is its right to.
// It takes no ID from the caller, since that could be any queue's.
func (s queueService) removeReplyQueue(ctx context.Context, origin rpc.Origin, named wire.OwnReplyQueue) (struct{}, error) {
	if !model.IsReplyQueue(named.Name) {
		return struct{}{}, model.Errorf(model.CodeForbidden, "%.300q is not a reply queue, so only an admin may remove it", named.Name)
	}
	if refusal := origin.RefuseConsume(named.Name, named.Secret); refusal != nil {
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
	if c.EndLeases {
		return struct{}{}, s.endLeases(ctx, c.Location)
	}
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
	case queue.Domain.Mode.Followed() && op.Kind != replica.OpPurge && op.Kind != replica.OpDelete:
		refusal = model.NoApps(queue.Name, queue.Domain.Mode)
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

// registration is a wire.NewApp on its way to the primary of its queue.
type registration struct {
	wire.NewApp
	Declared model.Queue   `json:"declared"`
	Change   wire.ChangeID `json:"change,omitempty"`
}

// addApp registers an app, and makes its queue if need be. It checks the app first, so that a refusal leaves no queue behind.
func (s queueService) addApp(ctx context.Context, origin rpc.Origin, app wire.NewApp) (added bool, err error) {
	name, domainName, err := model.ParseQueueName(app.Queue)
	if err != nil {
		return false, err
	}
	found, err := s.Calls.LookUp(ctx, calls.Query{Domain: domainName})
	if err != nil {
		return false, err
	}
	if domain, exists := found.View.Domain(domainName); exists {
		if err := checkNewApp(app, name, &domain); err != nil {
			return false, err
		}
	}
	// A queue that exists is opened too, so that a late copy of this call does not make it again, or reach its successor.
	opened, err := s.Calls.Propose(ctx, topology.Command{OpenQueue: name, Change: origin.Change})
	if err != nil {
		return false, err
	}
	return rpc.Ask[bool](ctx, s.Calls.PrimaryOfNamed(opened.Queue.Partition), methodRegister, registration{app, opened.Queue, origin.Change})
}

func checkNewApp(app wire.NewApp, queue string, domain *model.Domain) error {
	_, badFilter := primary.AppFilter(nil, app.Filter)
	switch badName := model.CheckName("app", app.App); {
	case badName != nil:
		return badName
	case badFilter != nil:
		return badFilter
	case app.MaxLag != nil && (*app.MaxLag < 0 || *app.MaxLag > settings.MaxDuration):
		return model.Errorf(model.CodeInvalid, "--max-lag is from 0 to %s", model.FormatDuration(settings.MaxDuration))
	case domain.Mode == model.Broadcast:
		return model.Errorf(model.CodeInvalid, "%s is a broadcast queue, which stores nothing and has no apps", queue)
	case domain.Mode.Followed():
		return model.NoApps(queue, domain.Mode)
	case domain.Mode == model.Priority && (app.App != model.DefaultApp || app.Filter != ""):
		return model.Errorf(model.CodeInvalid, "%s is a priority queue, whose one app is %s and has no filter: use a fan-out queue", queue, model.DefaultApp)
	case !domain.Allows(app.App):
		return model.Errorf(model.CodeForbidden, "domain %s allows only the apps %s: add %s to its --apps",
			domain.Name, strings.Join(domain.Apps, ", "), app.App)
	}
	return nil
}

// registerHere looks at the state before and after its operation, since a consumer may register the same name in between.
func (s queueService) registerHere(ctx context.Context, r registration) (bool, error) {
	var added, repeated bool
	register := replica.Op{Kind: replica.OpRegister, Name: r.App, MaxLag: r.MaxLag, Change: r.Change}
	err := s.submit(ctx, r.Declared, replica.Op{Kind: replica.OpDeclare, Declared: &r.Declared})
	if err == nil {
		err = s.lookAt(ctx, r.Declared, func(p *primary.Partition, queue *replica.Queue, wake func()) (bool, error) {
			repeated = p.State().Made(r.Change)
			if repeated {
				return false, nil
			}
			from, refusal, waiting := p.Locate(queue, r.From, wake)
			register.From = from
			added = queue.AppNamed(r.App) == nil
			if added && refusal != nil {
				return false, refusal
			}
			if waiting {
				return true, nil
			}
			var badFilter error
			register.Filter, badFilter = primary.AppFilter(queue.AppNamed(r.App), r.Filter)
			return false, cmp.Or(badFilter, conflict(queue, register))
		})
	}
	if err == nil && !repeated {
		err = s.submit(ctx, r.Declared, register)
	}
	if err == nil && !repeated {
		err = s.lookAt(ctx, r.Declared, func(_ *primary.Partition, queue *replica.Queue, _ func()) (bool, error) {
			return false, conflict(queue, register)
		})
	}
	if err != nil {
		return false, err
	}
	return added, nil
}

// submit logs an operation on a queue.
func (s queueService) submit(ctx context.Context, queue model.Queue, op replica.Op) error {
	op.Queue = queue.ID
	return s.Loops.InPrimary(ctx, queue.Partition, func(p *loop.Partition, done func(error)) { p.Primary().Submit(op, runner.AsPrimary(done)) })
}

// lookAt is ReadInPrimary for a queue that has been declared.
func (s queueService) lookAt(ctx context.Context, queue model.Queue, look func(*primary.Partition, *replica.Queue, func()) (waiting bool, err error)) error {
	return s.Loops.ReadInPrimary(ctx, queue.Partition, func(p *loop.Partition, wake func()) (bool, error) {
		state := p.Primary().State().Queue(queue.ID)
		if state == nil {
			return false, model.Errorf(model.CodeUnavailable, "queue %s has just been removed", queue.Name)
		}
		return look(p.Primary(), state, wake)
	})
}

// conflict says why a queue cannot take a registration, or returns nil.
func conflict(queue *replica.Queue, register replica.Op) error {
	switch app := queue.AppNamed(register.Name); {
	case app == nil && len(queue.Apps) >= replica.MaxApps:
		return model.Errorf(model.CodeLimit, "queue %s has %d apps, which is the limit", queue.Name, replica.MaxApps)
	case app == nil:
		return model.CheckNewName("app", register.Name)
	case !app.Accepts(register.Filter):
		return queue.FilterConflict(app, register.Filter)
	}
	return nil
}
