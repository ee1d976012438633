package calls

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/topology"
)

// The methods that this package calls.
const (
	MethodPropose = "topology.propose"
	MethodChange  = "partition.change"
	methodLookUp  = "topology.look"
)

// Propose has the topology's leader apply a command. After an error with CodeUnavailable it may still take effect.
func (r *Router) Propose(ctx context.Context, command topology.Command) (topology.Result, error) {
	return rpc.Ask[topology.Result](ctx, r.PrimaryOf(model.TopologyPartition), MethodPropose, command)
}

// Insist proposes a command until the topology has applied or refused it, or the process stops.
func (r *Router) Insist(command topology.Command) (topology.Result, error) {
	propose := func(ctx context.Context) (topology.Result, error) {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		return r.Propose(ctx, command)
	}
	return link.Retry(r.proc.Context(), propose, func(err error) bool { return !model.Final(err) })
}

// QueueChange is an operation on a queue, on its way to that queue's primary.
type QueueChange struct {
	wire.Aim
	Kind   replica.OpKind `json:"kind"`
	Change wire.ChangeID  `json:"change,omitempty"`
	// EndLeases, in place of a Kind, readies a stream or a state queue for its removal.
	EndLeases bool `json:"end_leases,omitempty"`
}

// ChangeQueue returns when the primary has applied the change.
func (r *Router) ChangeQueue(ctx context.Context, change QueueChange) error {
	return rpc.Tell(ctx, r.PrimaryOfNamed(change.Partition), MethodChange, change)
}

// Query is a question to the topology's leader.
type Query struct {
	Queue string `json:"queue,omitempty"`
	// Limit asks for so many of the queues whose names come after Queue.
	Limit int `json:"limit,omitempty"`
	// The view that comes back has no revocations and no domain but these, since either list may be megabytes.
	Domain     string `json:"domain,omitempty"`
	AllDomains bool   `json:"all_domains,omitempty"`
	// Issuers keeps the issuers in that view.
	Issuers bool `json:"issuers,omitempty"`
}

// Found answers a Query.
type Found struct {
	View   *model.View   `json:"view"`
	Queues []model.Queue `json:"queues"`
	// QueuesOf counts the queues of each of the view's domains.
	QueuesOf []int `json:"queues_of"`
}

// LookUp asks the topology's leader, so that the answer has every change that was confirmed before.
func (r *Router) LookUp(ctx context.Context, query Query) (Found, error) {
	return rpc.Ask[Found](ctx, r.PrimaryOf(model.TopologyPartition), methodLookUp, query)
}

func (r *Router) lookUpHere(ctx context.Context, query Query) (found Found, err error) {
	latest, err := r.loops.LatestTopology(ctx)
	if err != nil {
		return found, err
	}
	found.View = query.narrow(*latest.View)
	for _, domain := range found.View.Domains {
		found.QueuesOf = append(found.QueuesOf, latest.QueuesOf(domain.Name))
	}
	if query.Limit > 0 {
		found.Queues = latest.QueuesAfter(query.Queue, query.Limit)
	} else if queue, ok := latest.Queue(query.Queue); ok {
		found.Queues = []model.Queue{queue}
	}
	return found, nil
}

func (query Query) narrow(view model.View) *model.View {
	if domain, exists := view.Domain(query.Domain); exists {
		view.Domains = []model.Domain{domain}
	} else if !query.AllDomains {
		view.Domains = nil
	}
	if !query.Issuers {
		view.Issuers = nil
	}
	view.Revoked = nil
	return &view
}

// FindQueue asks the topology's leader for a queue that exists.
func (r *Router) FindQueue(ctx context.Context, name string) (model.Queue, error) {
	name, _, err := model.ParseQueueName(name)
	if err != nil {
		return model.Queue{}, err
	}
	found, err := r.LookUp(ctx, Query{Queue: name})
	if err != nil {
		return model.Queue{}, err
	}
	if len(found.Queues) == 0 {
		return model.Queue{}, model.Errorf(model.CodeNotFound, "there is no queue %s: a queue is made by its first put or get", name)
	}
	return found.Queues[0], nil
}

// KnownQueue asks this node's copy of the topology, which may be behind.
func (r *Router) KnownQueue(name string) (queue model.Queue, known bool) {
	_ = r.loops.InTopology(func(state *topology.State, _ bool) { queue, known = state.Queue(name) })
	return queue, known
}

// OpenQueue finds the queue that an Open names, and makes it if it is new.
func (r *Router) OpenQueue(ctx context.Context, open wire.Open) (model.Queue, error) {
	if r.proc.IsNode() {
		return r.openQueueHere(ctx, open)
	}
	return rpc.Ask[model.Queue](ctx, r.Upward, wire.MethodOpenQueue, open)
}

// openQueueHere needs no majority of the topology for a queue that this node knows.
func (r *Router) openQueueHere(ctx context.Context, open wire.Open) (model.Queue, error) {
	name, _, err := model.ParseQueueName(open.Queue)
	if err != nil {
		return model.Queue{}, err
	}
	if queue, known := r.KnownQueue(name); known {
		return queue, nil
	}
	if open.Again {
		queue, err := r.FindQueue(ctx, name)
		if model.Final(err) {
			err = model.Errorf(model.CodeNotFound, "queue %s has been removed", name)
		}
		return queue, err
	}
	result, err := r.Propose(ctx, topology.Command{OpenQueue: name})
	return result.Queue, err
}
