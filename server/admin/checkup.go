package admin

import (
	"context"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
)

// checkup has the clocks of its nodes against that of its own Stopwatch.
type checkup struct {
	Nodes []client.NodeCheckup `json:"nodes"`
	wire.Stopwatch
}

func (d *Desk) checkup(ctx context.Context) (checkup, error) {
	nodes := d.Host.View().Nodes
	if len(nodes) == 0 {
		return checkup{}, d.errNoView()
	}
	all := checkup{make([]client.NodeCheckup, len(nodes)), wire.Stopwatch{Began: time.Now()}}
	var asking sync.WaitGroup
	for i, node := range nodes {
		asking.Go(func() {
			asked, found := time.Now(), &all.Nodes[i]
			if own, err := Ask[checkup](ctx, d.node(node.ID), methodCheckup, struct{}{}); err != nil || len(own.Nodes) != 1 {
				found.Error = "node " + d.Self.Name + " gets no answer from it"
			} else {
				*found = own.Nodes[0]
				found.ClockAhead, found.ClockDoubt = own.Against(asked, time.Now())
			}
			found.Name, found.Addr = node.Name, node.Addr
		})
	}
	asking.Wait()
	all.Ended = time.Now()
	return all, nil
}

func (d *Desk) checkupHere(ctx context.Context) (checkup, error) {
	began := time.Now()
	own := client.NodeCheckup{FreeBytes: d.Host.Disk().Free, SocketBuffer: transport.BufferLimit()}
	ctx, cancel := context.WithTimeout(ctx, nodePatience*3/4)
	defer cancel()
	var err error
	if own.SyncTime, err = d.Host.SyncTime(ctx); err != nil {
		own.DiskError = err.Error()
	}
	return checkup{[]client.NodeCheckup{own}, wire.Stopwatch{Began: began, Ended: time.Now()}}, nil
}
