package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/net/transport"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/calls"
	"github.com/ramify-mq/ramify/server/mesh"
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

// clockTolerance is how far a node's clock may be from the others' without a warning.
const clockTolerance = 3 * time.Second

// clockOffset is how far a node's clock is ahead of this one's, give or take the doubt.
type clockOffset struct {
	node         model.Node
	ahead, doubt time.Duration
}

// clockOffsets asks every node. One that does not answer is left out.
func (s *healthService) clockOffsets(ctx context.Context, view *model.View) []clockOffset {
	// Only the monotonic clock is read from here on, so a step meanwhile changes nothing.
	wall, began := s.WallClock().Round(0), time.Now()
	offsets := process.Each(view.Nodes, func(node model.Node) clockOffset {
		asked := time.Since(began)
		showed, _, err := mesh.ReadClock(ctx, s.Calls.Node(node.ID))
		if err != nil {
			return clockOffset{}
		}
		doubt := (time.Since(began) - asked) / 2
		return clockOffset{node, showed.Sub(wall.Add(asked + doubt)), doubt}
	})
	return slices.DeleteFunc(offsets, func(o clockOffset) bool { return o.node.ID == 0 })
}

func wrongClocks(offsets []clockOffset) (warnings []client.Warning) {
	if len(offsets) == 0 {
		return nil
	}
	median := mesh.Median(offsets, func(a, b clockOffset) int { return cmp.Compare(a.ahead, b.ahead) })
	for _, o := range offsets {
		off := o.ahead - median.ahead
		if off.Abs() <= clockTolerance+o.doubt+median.doubt {
			continue
		}
		direction, than, remedy := "ahead of", "the median of the nodes", "set that host's clock, and keep it right with NTP"
		if off < 0 {
			direction = "behind"
		}
		if len(offsets) == 2 {
			than, remedy = "that of "+median.node.Name, "set whichever is wrong, and keep both right with NTP"
		}
		warnings = append(warnings, client.Warning{Kind: client.WarnWrongClock, Remedy: remedy,
			Detail: fmt.Sprintf("the clock of node %s is %s %s %s", o.node.Name, roughly(off.Abs()), direction, than)})
	}
	return warnings
}
