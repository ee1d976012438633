// Package controller is the work of the topology's leader: it applies the commands that nodes propose (proposals.go), and in the
// background finishes removals (removals.go), hands partitions the queues that they have missed (strays.go), revokes the tokens
// of former nodes (former_nodes.go) and enforces the quotas of domains (quotas.go). Every node runs a controller, and each job
// may be repeated, so a new leader simply carries on. Start with Controller.Start.
package controller

import (
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/replica"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/server/runner"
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
