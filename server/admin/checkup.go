package admin

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/process"
)

// checkup is what "ramify doctor" learns of the nodes. Their clocks are given relative to the one that its Stopwatch was read from.
type checkup struct {
	Nodes []client.NodeCheckup `json:"nodes"`
	wire.Stopwatch
}

func (s *healthService) checkup(ctx context.Context) (checkup, error) {
	view := s.proc.View()
	if len(view.Nodes) == 0 {
		return checkup{}, s.proc.ErrNoView()
	}
	began := time.Now()
	nodes := process.Each(view.Nodes, func(node model.Node) (found client.NodeCheckup) {
		asked := time.Now()
		if own, err := rpc.Ask[checkup](ctx, s.Calls.Node(node.ID), methodCheckup, struct{}{}); err != nil || len(own.Nodes) != 1 {
			found.Error = "node " + s.proc.Self.Name + " gets no answer from it"
		} else {
			found = own.Nodes[0]
			found.ClockAhead, found.ClockDoubt = own.Against(asked, time.Now())
		}
		found.Name, found.Addr = node.Name, node.Addr
		return found
	})
	return checkup{nodes, wire.Stopwatch{Began: began, Ended: time.Now()}}, nil
}

func (s *healthService) checkupHere(ctx context.Context) (checkup, error) {
	began := time.Now()
	own := client.NodeCheckup{FreeBytes: s.Disk.Free(), SocketBuffer: transport.BufferLimit()}
	ctx, cancel := context.WithTimeout(ctx, calls.NodePatience*3/4)
	defer cancel()
	var err error
	if own.SyncTime, err = s.Disk.SyncTime(ctx); err != nil {
		own.DiskError = err.Error()
	}
	return checkup{[]client.NodeCheckup{own}, wire.Stopwatch{Began: began, Ended: time.Now()}}, nil
}
