package admin

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/consensus"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
)

// nodePatience is how long one node has to answer before the next is asked.
const nodePatience = 2 * time.Second

// Ask makes a call whose request and answer are JSON.
func Ask[Answer, Request any](ctx context.Context, send func(context.Context, wire.Call) (json.RawMessage, error), method string, request Request) (answer Answer, err error) {
	body, err := json.Marshal(request)
	if err == nil {
		body, err = send(ctx, wire.Call{Method: method, Body: body})
	}
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer, err
}

// primaryOf sends a call to the leader of a group. It tries each node that may be that, once.
func (d *Desk) primaryOf(partition model.PartitionID) func(context.Context, wire.Call) (json.RawMessage, error) {
	return func(ctx context.Context, call wire.Call) (json.RawMessage, error) {
		for _, node := range d.candidates(partition) {
			if answer, err := d.callNode(ctx, node, call); err == nil || model.Final(err) {
				return answer, err
			}
		}
		return nil, loop.ErrNotPrimary
	}
}

// node sends a call to one node.
func (d *Desk) node(id model.NodeID) func(context.Context, wire.Call) (json.RawMessage, error) {
	return func(ctx context.Context, call wire.Call) (json.RawMessage, error) { return d.callNode(ctx, id, call) }
}

func (d *Desk) callNode(ctx context.Context, node model.NodeID, call wire.Call) (json.RawMessage, error) {
	ctx, cancel := context.WithTimeout(ctx, nodePatience)
	defer cancel()
	if node == d.Self.ID {
		return methods[call.Method].run(ctx, d, Caller{}, call.Body)
	}
	if link := d.Host.Node(node); link != nil {
		return link.Call(ctx, call)
	}
	return nil, loop.ErrNotPrimary
}

func (d *Desk) candidates(partition model.PartitionID) (nodes []model.NodeID) {
	add := func(node model.NodeID) {
		if node != 0 && !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	_ = d.inMember(partition, func(member *consensus.Member) { add(member.Leader().Node()) })
	if p, ok := d.Host.View().Partition(partition); ok {
		add(p.Primary)
		for _, id := range p.All() {
			add(id.Node())
		}
	}
	// This node's view may be far behind, or it may have none.
	if partition == model.TopologyPartition {
		for _, node := range d.Host.Linked() {
			add(node)
		}
	}
	return nodes
}

// primaryOfNamed is primaryOf for a partition that a caller has named, and that this node may not have heard of.
func (d *Desk) primaryOfNamed(id model.PartitionID) func(context.Context, wire.Call) (json.RawMessage, error) {
	if _, known := d.Host.View().Partition(id); !known || id == model.TopologyPartition {
		return func(context.Context, wire.Call) (json.RawMessage, error) { return nil, loop.ErrNotPrimary }
	}
	return d.primaryOf(id)
}

// eachPartition calls visit for all the partitions that hold queues at once, and waits for it.
func eachPartition(view *model.View, visit func(model.PartitionID)) {
	var visiting sync.WaitGroup
	for _, p := range view.Partitions {
		if p.ID != model.TopologyPartition {
			visiting.Go(func() { visit(p.ID) })
		}
	}
	visiting.Wait()
}
