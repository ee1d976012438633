package admin

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/internal/consensus"
	"github.com/ramify-mq/ramify/internal/loop"
	"github.com/ramify-mq/ramify/internal/wire"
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
func (d *Desk) primaryOf(partition wire.PartitionID) func(context.Context, wire.Call) (json.RawMessage, error) {
	return func(ctx context.Context, call wire.Call) (json.RawMessage, error) {
		for _, node := range d.candidates(partition) {
			if answer, err := d.callNode(ctx, node, call); err == nil || wire.Final(err) {
				return answer, err
			}
		}
		return nil, loop.ErrNotPrimary
	}
}

func (d *Desk) callNode(ctx context.Context, node wire.NodeID, call wire.Call) (json.RawMessage, error) {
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

func (d *Desk) candidates(partition wire.PartitionID) (nodes []wire.NodeID) {
	add := func(node wire.NodeID) {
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
	if partition == wire.TopologyPartition {
		for _, node := range d.Host.Linked() {
			add(node)
		}
	}
	return nodes
}

// inMember runs look in the loop of a group, if this node has a copy of it.
func (d *Desk) inMember(partition wire.PartitionID, look func(*consensus.Member)) error {
	visit := func(member *consensus.Member) {
		if member != nil {
			look(member)
		}
	}
	if partition == wire.TopologyPartition {
		return d.Host.InTopology(func(t *loop.Topology) { visit(t.Member()) })
	}
	return d.Host.InPartition(partition, func(p *loop.Partition) { visit(p.Member()) })
}
