package admin

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/topology"
)

// Propose has the topology's leader apply a command. After an error with CodeUnavailable it may still take effect.
func (d *Desk) Propose(ctx context.Context, command topology.Command) (topology.Result, error) {
	return Ask[topology.Result](ctx, d.primaryOf(model.TopologyPartition), methodPropose, command)
}

// proposeHere refuses a later version's command, which would be logged without the fields that this one does not know.
func (d *Desk) proposeHere(ctx context.Context, entry json.RawMessage) (topology.Result, error) {
	command, err := topology.DecodeCommand(entry)
	if err != nil {
		return topology.Result{}, model.Errorf(model.CodeVersion, "node %s: %v", d.Self.Name, err)
	}
	if err := d.checkNewQueue(ctx, command.OpenQueue); err != nil {
		return topology.Result{}, err
	}
	before := d.Host.View()
	applied := make(chan topology.Result, 1)
	err = d.Host.InTopology(func(t *loop.Topology) { t.Propose(command, func(r topology.Result) { applied <- r }) })
	if err != nil {
		return topology.Result{}, err
	}
	select {
	case result := <-applied:
		if result.Error != nil {
			return result, result.Error
		}
		d.revokeDeparted(ctx, before, command)
		return result, nil
	case <-ctx.Done():
		return topology.Result{}, ctx.Err()
	}
}

// checkNewQueue refuses a whole name that only a queue which already exists may have. It runs on the topology's leader.
func (d *Desk) checkNewQueue(ctx context.Context, name string) error {
	_, ownName, _ := strings.Cut(name, "/")
	refusal := model.CheckNewName("queue", ownName)
	if refusal == nil {
		return nil
	}
	latest, err := d.latestTopology(ctx)
	if err != nil {
		return err
	}
	if _, exists := latest.Queue(name); exists {
		return nil
	}
	return refusal
}

// lookUp asks the topology's leader, so that the answer has every change that was confirmed before.
type lookUp struct {
	Queue string `json:"queue,omitempty"`
	// Limit asks for so many of the queues whose names come after Queue.
	Limit int `json:"limit,omitempty"`
	// The view that comes back has no revocations and no domain but these, since either list may be megabytes.
	Domain     string `json:"domain,omitempty"`
	AllDomains bool   `json:"all_domains,omitempty"`
}

type lookedUp struct {
	View   *model.View   `json:"view"`
	Queues []model.Queue `json:"queues"`
	// QueuesOf counts the queues of each of the view's domains.
	QueuesOf []int `json:"queues_of"`
}

func (d *Desk) lookUp(ctx context.Context, question lookUp) (lookedUp, error) {
	return Ask[lookedUp](ctx, d.primaryOf(model.TopologyPartition), methodLookUp, question)
}

func (d *Desk) lookUpHere(ctx context.Context, question lookUp) (answer lookedUp, err error) {
	latest, err := d.latestTopology(ctx)
	if err != nil {
		return answer, err
	}
	answer.View = question.narrow(*latest.View)
	for _, domain := range answer.View.Domains {
		answer.QueuesOf = append(answer.QueuesOf, latest.QueuesOf(domain.Name))
	}
	if question.Limit > 0 {
		answer.Queues = latest.QueuesAfter(question.Queue, question.Limit)
	} else if queue, ok := latest.Queue(question.Queue); ok {
		answer.Queues = []model.Queue{queue}
	}
	return answer, nil
}

func (question lookUp) narrow(view model.View) *model.View {
	if domain, exists := view.Domain(question.Domain); exists {
		view.Domains = []model.Domain{domain}
	} else if !question.AllDomains {
		view.Domains = nil
	}
	view.Revoked = nil
	return &view
}

// OpenQueue finds the queue that an Open names, and makes it if it is new.
func (d *Desk) OpenQueue(ctx context.Context, open wire.Open) (model.Queue, error) {
	if d.Authority != nil {
		return d.openQueue(ctx, open)
	}
	return Ask[model.Queue](ctx, d.upward, methodOpenQueue, open)
}

// openQueue needs no majority of the topology for a queue that this node knows.
func (d *Desk) openQueue(ctx context.Context, open wire.Open) (queue model.Queue, err error) {
	name, _, err := model.ParseQueueName(open.Queue)
	if err != nil {
		return queue, err
	}
	queue, known := d.knownQueue(name)
	if known {
		return queue, nil
	}
	if open.Again {
		queue, err = d.findQueue(ctx, name)
		if model.Final(err) {
			err = model.Errorf(model.CodeNotFound, "queue %s has been removed", name)
		}
		return queue, err
	}
	result, err := d.Propose(ctx, topology.Command{OpenQueue: name})
	return result.Queue, err
}

// knownQueue asks this node's copy of the topology, which may be behind.
func (d *Desk) knownQueue(name string) (queue model.Queue, known bool) {
	_ = d.Host.InTopology(func(t *loop.Topology) {
		state, _ := t.State()
		queue, known = state.Queue(name)
	})
	return queue, known
}

// proposeNamed makes a method of a command that names one domain or node.
func proposeNamed(of string, command func(name string) topology.Command) func(*Desk, context.Context, Caller, wire.Named) (struct{}, error) {
	return func(d *Desk, ctx context.Context, caller Caller, named wire.Named) (struct{}, error) {
		err := model.CheckName(of, named.Name)
		if err == nil {
			c := command(named.Name)
			c.Change = caller.change
			_, err = d.Propose(ctx, c)
		}
		return struct{}{}, err
	}
}

var (
	removeDomain   = proposeNamed("domain", func(name string) topology.Command { return topology.Command{RemoveDomain: name} })
	drainNode      = proposeNamed("node", func(name string) topology.Command { return topology.Command{DrainNode: name} })
	proposeRemoval = proposeNamed("node", func(name string) topology.Command { return topology.Command{RemoveNode: name} })
)
