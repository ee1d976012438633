package controller

import (
	"context"
	"encoding/json"
	"strings"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/runner"
	"github.com/ramify-mq/ramify/topology"
)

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
