package admin

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
)

// A consumer's ID leads to its queue's primary, from where a kick goes down the whole tree.
const consumerIDFormat = "%d-%d-%s"

func consumerID(queue model.Queue, mark string) string {
	if mark == "" {
		return ""
	}
	return fmt.Sprintf(consumerIDFormat, queue.Partition, queue.ID, mark)
}

type kickRequest struct {
	model.Location
	Mark     string        `json:"mark"`
	Patience time.Duration `json:"patience_ns"`
}

func (s treeService) kick(ctx context.Context, id wire.Named) (struct{}, error) {
	request := kickRequest{Patience: treePatience}
	if _, err := fmt.Sscanf(id.Name, consumerIDFormat, &request.Partition, &request.ID, &request.Mark); err != nil {
		return struct{}{}, model.Errorf(model.CodeInvalid, "%.100q is not a consumer's ID: see \"ramify consumer ls QUEUE\"", id.Name)
	}
	var kicked bool
	var err error
	if _, known := s.proc.View().Partition(request.Partition); known && request.Partition != model.TopologyPartition {
		kicked, err = rpc.Ask[bool](ctx, s.Calls.PrimaryOf(request.Partition), methodKickTop, request)
	}
	if err == nil && !kicked {
		err = model.Errorf(model.CodeNotFound, "there is no consumer %.100s: an ID ends when its consumer reconnects, so see \"ramify consumer ls QUEUE\" again", id.Name)
	}
	return struct{}{}, err
}

func (s treeService) kickHere(ctx context.Context, request kickRequest) (bool, error) {
	if err := s.Loops.LookInPrimary(ctx, request.Partition, func(*loop.Partition) {}); err != nil {
		return false, err
	}
	return s.kickBelow(ctx, request)
}

// kickBelow looks for the consumer at this hop, and then at all below it. It fails only if the consumer was not found and some hop did not answer.
func (s treeService) kickBelow(ctx context.Context, request kickRequest) (bool, error) {
	var kicked bool
	var hops []loop.ChildView
	err := s.Loops.InPartition(request.Partition, func(p *loop.Partition) {
		kicked = p.Kick(request.ID, request.Mark)
		if !kicked {
			hops = slices.DeleteFunc(p.Children(request.ID), func(child loop.ChildView) bool { return !child.IsHop })
		}
	})
	if err != nil || kicked {
		return kicked, err
	}
	ctx, cancel := context.WithTimeout(ctx, request.Patience)
	defer cancel()
	request.Patience -= hopAllowance
	var silent atomic.Bool
	found := process.Each(hops, func(hop loop.ChildView) bool {
		found, err := rpc.Ask[bool](ctx, hop.Link.Call, methodKickBelow, request)
		if err != nil {
			silent.Store(true)
		}
		return found
	})
	kicked = slices.Contains(found, true)
	if !kicked && silent.Load() {
		return false, model.Errorf(model.CodeUnavailable, "a hop of the consumer's queue did not answer")
	}
	return kicked, nil
}
