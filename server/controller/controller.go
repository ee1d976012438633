// Package controller is the work of the topology's leader: it applies the commands that nodes propose, and in the background
// finishes removals and hands partitions the queues that they have missed (queues.go), revokes the tokens of former nodes
// (former_nodes.go) and enforces the quotas of domains (quotas.go). Every node runs a controller, and each job may be repeated,
// so a new leader simply carries on. Start with Controller.Start.
package controller

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/runner"
	"github.com/ramify-mq/ramify/topology"
)

const (
	methodAdopt        = "partition.adopt"
	methodBacklogBytes = "partition.backlog"
	methodSetFull      = "partition.full"
	methodEnforce      = "topology.weigh"
)

// queuesInBatch bounds the queues of one call between nodes, and so of one entry of the topology's log.
const queuesInBatch = 2000

// Controller is safe to share.
type Controller struct {
	proc   *process.Process
	loops  *runner.Loops
	calls  *calls.Router
	quotas *quotaController
	// adopted is the queue up to which none is a stray. It belongs to adoptStrays.
	adopted model.QueueID
	// swept is the members at the time when no former one had a token left. It belongs to revokeFormerNodes.
	swept []model.Node
}

// New makes a controller that does nothing by itself until Start.
func New(proc *process.Process, loops *runner.Loops, router *calls.Router) *Controller {
	return &Controller{proc: proc, loops: loops, calls: router, quotas: newQuotaController(loops, router.PrimaryOf)}
}

// Methods has the calls that controllers answer.
func (c *Controller) Methods() rpc.Methods {
	return rpc.Methods{
		calls.MethodPropose: rpc.Typed(c.proposeHere),
		methodAdopt:         rpc.Typed(c.adoptHere),
		methodEnforce:       rpc.Plain(c.quotas.enforce),
		methodBacklogBytes:  rpc.Typed(c.backlogBytesHere),
		methodSetFull:       rpc.Typed(c.setFullHere),
	}
}

// Start runs each job in a goroutine of its own, so that one which waits for a partition holds up no other.
func (c *Controller) Start() {
	ctx := c.proc.Context()
	c.proc.Every(time.Second, func() { c.finishRemovals(ctx) })
	c.proc.Every(time.Second, func() { c.forgetRetired(ctx) })
	c.proc.Every(time.Second, func() { _, _ = c.quotas.enforce(ctx) })
	c.proc.Every(time.Second, func() { c.revokeFormerNodes(ctx) })
	c.proc.Every(30*time.Second, func() { c.adoptStrays(ctx) })
}

// submitAll calls done when the last of the operations is applied.
func submitAll(p *loop.Partition, ops []replica.Op, done func(error)) {
	if len(ops) == 0 {
		done(nil)
		return
	}
	last := len(ops) - 1
	for _, op := range ops[:last] {
		p.Primary().Submit(op, func(bool) {})
	}
	p.Primary().Submit(ops[last], runner.AsPrimary(done))
}

// proposeHere logs a command and returns its result. It refuses a later version's command, which would be logged without
// the fields that this one does not know.
func (c *Controller) proposeHere(ctx context.Context, entry json.RawMessage) (topology.Result, error) {
	command, err := topology.DecodeCommand(entry)
	if err != nil {
		return topology.Result{}, model.Errorf(model.CodeVersion, "node %s: %v", c.proc.Self.Name, err)
	}
	if err := c.checkNewQueue(ctx, command.OpenQueue); err != nil {
		return topology.Result{}, err
	}
	before := c.proc.View()
	result, err := runner.Await(ctx, c.loops.Topology, func(t *loop.Topology, done func(topology.Result)) { t.Propose(command, done) })
	switch {
	case result.Error != nil:
		return result, result.Error
	case err == nil && (command.RemoveNode != "" || command.Join != nil):
		c.revokeDeparted(ctx, before)
	}
	return result, err
}

// checkNewQueue refuses a whole name that only a queue which already exists may have.
func (c *Controller) checkNewQueue(ctx context.Context, name string) error {
	_, ownName, _ := strings.Cut(name, "/")
	refusal := model.CheckNewName("queue", ownName)
	if refusal == nil {
		return nil
	}
	latest, err := c.loops.LatestTopology(ctx)
	if err != nil {
		return err
	}
	if _, exists := latest.Queue(name); exists {
		return nil
	}
	return refusal
}
