package admin

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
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
	var kicked, silent atomic.Bool
	var children []loop.ChildView
	err := s.Loops.InPartition(request.Partition, func(p *loop.Partition) {
		kicked.Store(p.Kick(request.ID, request.Mark))
		if !kicked.Load() {
			children = p.Children(request.ID)
		}
	})
	if err != nil {
		return false, err
	}
	ctx, cancel := context.WithTimeout(ctx, request.Patience)
	defer cancel()
	request.Patience -= hopAllowance
	var asking sync.WaitGroup
	for _, child := range children {
		if child.IsHop {
			asking.Go(func() {
				if found, err := rpc.Ask[bool](ctx, child.Link.Call, methodKickBelow, request); found {
					kicked.Store(true)
				} else if err != nil {
					silent.Store(true)
				}
			})
		}
	}
	asking.Wait()
	if !kicked.Load() && silent.Load() {
		return false, model.Errorf(model.CodeUnavailable, "a hop of the consumer's queue did not answer")
	}
	return kicked.Load(), nil
}
