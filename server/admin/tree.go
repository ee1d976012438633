package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/auth"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
	"github.com/ramify-mq/ramify/stream"
)

// Each hop gives its children less time than it has, so that a silent one costs the tree only its own branch.
const (
	treePatience = calls.NodePatience * 3 / 4
	hopAllowance = treePatience / (wire.MaxHops + 2)
)

type describeRequest struct {
	Queue    model.Queue   `json:"queue"`
	Patience time.Duration `json:"patience_ns"`
	// Active has those of the exclusive consumers below that are active, which only the primary knows.
	Active []wire.ConsumerID `json:"active,omitempty"`
}

func (s treeService) tree(ctx context.Context, named wire.Named) (client.Hop, error) {
	queue, err := s.Calls.FindQueue(ctx, named.Name)
	if err != nil {
		return client.Hop{}, err
	}
	return rpc.Ask[client.Hop](ctx, s.Calls.PrimaryOf(queue.Partition), methodDescribeTop, queue)
}

func (s treeService) treeHere(ctx context.Context, queue model.Queue) (client.Hop, error) {
	hop, err := s.describe(ctx, describeRequest{Queue: queue, Patience: treePatience})
	if err == nil && hop.Role != "primary" {
		err = loop.ErrNotPrimary
	}
	return hop, err
}

// describe is this process's hop of a queue, and all that is below it.
func (s treeService) describe(ctx context.Context, request describeRequest) (client.Hop, error) {
	hop := client.Hop{Name: s.proc.Self.Name, Role: "proxy"}
	var children []loop.ChildView
	var readers stream.View
	err := s.Loops.InPartition(request.Queue.Partition, func(p *loop.Partition) {
		readers = p.Stream(request.Queue.ID)
		children = p.Children(request.Queue.ID)
		switch {
		case p.Primary() != nil:
			hop.Role = "primary"
			request.Active = p.Primary().ActiveConsumers(request.Queue.ID)
		case p.Member() != nil:
			hop.Role = "replica"
		case s.proc.IsNode():
			hop.Role = "node"
		}
	})
	if err != nil {
		return hop, err
	}
	ctx, cancel := context.WithTimeout(ctx, request.Patience)
	defer cancel()
	request.Patience -= hopAllowance

	hop.Children = make([]client.Hop, len(children))
	var asking sync.WaitGroup
	for i, child := range children {
		below := &hop.Children[i]
		request := request.narrowTo(child)
		*below = childHop(request, child)
		if !child.IsHop {
			continue
		}
		asking.Go(func() {
			if answer, err := rpc.Ask[client.Hop](ctx, child.Link.Call, methodDescribe, request); err != nil {
				below.Error = "it did not answer: " + err.Error()
			} else {
				below.Role, below.Children = answer.Role, answer.Children
				below.Cache, below.Delays = answer.Cache, answer.Delays
			}
		})
	}
	asking.Wait()
	if request.Queue.Domain.Mode.Followed() {
		hop.Cache = &client.HopCache{Bytes: int64(readers.CacheBytes), Hits: readers.Hits, Misses: readers.Misses}
		hop.Delays = ownDelays(readers.Delays, hop.Children)
	}
	slices.SortStableFunc(hop.Children, func(a, b client.Hop) int { return cmp.Compare(a.Name, b.Name) })
	return hop, nil
}

func (r describeRequest) narrowTo(child loop.ChildView) describeRequest {
	active := r.Active
	r.Active = nil
	for _, g := range child.Groups {
		if slices.Contains(active, g.Interest.ConsumerID) {
			r.Active = append(r.Active, g.Interest.ConsumerID)
		}
	}
	return r
}

func childHop(request describeRequest, child loop.ChildView) client.Hop {
	queue, counted := request.Queue, child.Counters
	hop := client.Hop{Name: child.Who.Name, Role: string(child.Who.Role), Link: &client.Link{
		Transport: child.Link.Transport(), Deliveries: counted.Deliveries, Bodies: counted.Bodies, Bytes: counted.Bytes, Dropped: counted.Dropped,
		DeliveriesPerSecond: child.LastSecond.Deliveries, BytesPerSecond: child.LastSecond.Bytes}}
	if !child.IsHop {
		hop.Role = string(auth.RoleClient)
	}
	for _, g := range child.Groups {
		hop.Groups = append(hop.Groups, client.Group{ID: consumerID(queue, g.Mark), App: g.Interest.App, Topic: g.Interest.Topic, Filter: g.Interest.Filter,
			Priority: int(g.Interest.Priority), Dead: g.Interest.Dead, Consumers: g.Consumers, Held: g.Held, Oldest: g.Oldest,
			Behind: g.Behind, Coherent: g.Coherent,
			Full: g.Full && queue.Domain.Mode != model.Broadcast, Active: slices.Contains(request.Active, g.Interest.ConsumerID)})
	}
	return hop
}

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
