package admin

import (
	"cmp"
	"context"
	"strings"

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
