package admin

import (
	"context"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/loop"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/routing/filter"
	"github.com/ramify-mq/ramify/topology"
)

// registration is a wire.NewApp on its way to the primary of its queue.
type registration struct {
	wire.NewApp
	Declared wire.Queue `json:"declared"`
}

// addApp makes no queue for an app that its domain would refuse.
func (d *Desk) addApp(ctx context.Context, app wire.NewApp) (added bool, err error) {
	name, domainName, err := wire.ParseQueueName(app.Queue)
	if err != nil {
		return false, err
	}
	found, err := d.lookUp(ctx, lookUp{Queue: name})
	if err != nil {
		return false, err
	}
	if domain, exists := found.View.Domain(domainName); exists {
		if err := checkNewApp(app, name, &domain); err != nil {
			return false, err
		}
	}
	if len(found.Queues) == 0 {
		made, err := d.Propose(ctx, topology.Command{OpenQueue: name})
		if err != nil {
			return false, err
		}
		found.Queues = append(found.Queues, made.Queue)
	}
	queue := found.Queues[0]
	return Ask[bool](ctx, d.primaryOfNamed(queue.Partition), methodRegister, registration{app, queue})
}

func checkNewApp(app wire.NewApp, queue string, domain *wire.Domain) error {
	_, badFilter := filter.Compile("", app.Filter)
	switch badName := wire.CheckName("app", app.App); {
	case badName != nil:
		return badName
	case badFilter != nil:
		return wire.Errorf(wire.CodeBadFilter, "app filter: %v", badFilter)
	case app.MaxLag != nil && (*app.MaxLag < 0 || *app.MaxLag > maxTimeSetting):
		return wire.Errorf(wire.CodeInvalid, "--max-lag is from 0 to %s", wire.FormatDuration(maxTimeSetting))
	case domain.Mode == wire.Broadcast:
		return wire.Errorf(wire.CodeInvalid, "%s is a broadcast queue, which stores nothing and has no apps", queue)
	case domain.Mode == wire.Priority && (app.App != wire.DefaultApp || app.Filter != ""):
		return wire.Errorf(wire.CodeInvalid, "%s is a priority queue, whose one app is %s and has no filter: use a fan-out queue", queue, wire.DefaultApp)
	case !domain.Allows(app.App):
		return wire.Errorf(wire.CodeForbidden, "domain %s allows only the apps %s: add %s to its --apps",
			domain.Name, strings.Join(domain.Apps, ", "), app.App)
	}
	return nil
}

// registerHere takes steps until the state is as it was asked to be, since a consumer may register the same name in between.
func (d *Desk) registerHere(ctx context.Context, r registration) (added bool, err error) {
	next := replica.Op{Kind: replica.OpDeclare, Declared: &r.Declared}
	for next.Kind != 0 {
		added = added || next.Kind == replica.OpRegister
		err := d.inPrimary(ctx, r.Declared.Partition, func(p *loop.Partition, done func(error)) {
			next.Queue = r.Declared.ID
			state := p.Primary().State()
			p.Primary().Submit(next, asPrimary(func(err error) {
				if err == nil {
					next, err = r.nextStep(state.Queue(r.Declared.ID))
				}
				done(err)
			}))
		})
		if err != nil {
			return false, err
		}
	}
	return added, nil
}

// nextStep has no kind when nothing is left to do.
func (r *registration) nextStep(queue *replica.Queue) (op replica.Op, err error) {
	if queue == nil {
		return op, wire.Errorf(wire.CodeUnavailable, "queue %s has just been removed", r.Declared.Name)
	}
	if r.MaxLag != nil {
		op.Wait = *r.MaxLag
	}
	switch app := queue.AppNamed(r.App); {
	case app == nil && len(queue.Apps) >= replica.MaxApps:
		return op, wire.Errorf(wire.CodeLimit, "queue %s has %d apps, which is the limit", queue.Name, replica.MaxApps)
	case app == nil:
		from, refusal := queue.Locate(r.From, time.Now())
		if refusal != nil {
			return op, refusal
		}
		op.Kind, op.Name, op.Filter, op.From = replica.OpRegister, r.App, r.Filter, from
	case r.Filter != "" && r.Filter != app.Filter:
		return op, wire.Errorf(wire.CodeConflict, "app %s of %s was registered with the filter %q, not %q: remove it first, or use another name",
			app.Name, queue.Name, app.Filter, r.Filter)
	case r.MaxLag != nil && *r.MaxLag != app.MaxLag:
		op.Kind, op.App = replica.OpLimitLag, app.ID
	}
	return op, nil
}
