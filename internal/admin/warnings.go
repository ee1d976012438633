package admin

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/loop"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// An app counts as abandoned when it has no consumer and a message that is so old.
	abandonedAfter = 5 * time.Minute
	// maxAbandoned bounds the apps that one partition names, which are those with the longest lag.
	maxAbandoned = 5
	littleDisk   = 1 << 30
)

// Disk is the room under a node's data directory.
type Disk struct {
	Free int64 `json:"free"`
	// Full says that puts are refused.
	Full bool `json:"full"`
}

func (d *Desk) diskHere(context.Context) (Disk, error) { return d.Host.Disk(), nil }

// disks asks every node. One that does not answer is left out.
func (d *Desk) disks(ctx context.Context, view *wire.View) map[string]Disk {
	disks := map[string]Disk{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, node := range view.Nodes {
		asking.Go(func() {
			if disk, err := Ask[Disk](ctx, d.node(node.ID), methodDisk, struct{}{}); err == nil {
				mu.Lock()
				defer mu.Unlock()
				disks[node.Name] = disk
			}
		})
	}
	asking.Wait()
	return disks
}

func abandonedApps(p *loop.Partition, now time.Time) (warnings []client.Warning) {
	type abandoned struct {
		queue, app string
		mode       wire.Mode
		lag        int
		age        time.Duration
	}
	var found []abandoned
	for q := range p.Primary().State().All() {
		for _, app := range q.Apps {
			if app.Unsettled.Empty() || p.Primary().Attended(q.ID, app) {
				continue
			}
			if age := now.Sub(time.Unix(0, q.BatchAt(app.Unsettled.Min()).Time)); age >= abandonedAfter {
				found = append(found, abandoned{q.Name, app.Name, q.Domain.Mode, app.Unsettled.Len(), age})
			}
		}
	}
	slices.SortFunc(found, func(a, b abandoned) int {
		return cmp.Or(b.lag-a.lag, cmp.Compare(a.queue, b.queue), cmp.Compare(a.app, b.app))
	})
	for _, a := range found[:min(len(found), maxAbandoned)] {
		remedy := fmt.Sprintf("start a consumer, or run \"ramify queue purge %s\"", a.queue)
		if a.mode == wire.Fanout {
			remedy = fmt.Sprintf("start a consumer, bound it with \"ramify app add %[1]s %[2]s --max-lag 24h\", or run \"ramify app rm %[1]s %[2]s\"", a.queue, a.app)
		}
		warnings = append(warnings, client.Warning{Kind: client.WarnAbandonedApp, Remedy: remedy, Detail: fmt.Sprintf(
			"app %s of %s has no consumer, and a lag of %s whose oldest message is %s old", a.app, a.queue, humanize.Comma(int64(a.lag)), roughly(a.age))})
	}
	return warnings
}

// clusterWarnings has one warning for each node and trouble, and none for a partition's copy on a node that is down.
func clusterWarnings(status *client.Status, disks map[string]Disk) (warnings []client.Warning) {
	warn := func(kind, remedy, format string, args ...any) {
		warnings = append(warnings, client.Warning{Kind: kind, Detail: fmt.Sprintf(format, args...), Remedy: remedy})
	}
	leaderless, lagging, behind := 0, map[string]int{}, map[string]uint64{}
	for _, p := range append(slices.Clone(status.Partitions), status.Topology) {
		if p.Primary == "" {
			leaderless++
		}
		for _, c := range p.Copies {
			if p.Primary != "" && !c.CaughtUp {
				lagging[c.Node], behind[c.Node] = lagging[c.Node]+1, behind[c.Node]+c.Behind
			}
		}
	}
	if leaderless > 0 {
		warn(client.WarnNoPrimary, "start the nodes that are down or, if they are gone for good, see \"ramify recover --help\"",
			"%d of the partitions have no primary, which needs most of their copies", leaderless)
	}
	for _, node := range status.Nodes {
		if !node.Up && status.Topology.Primary == "" {
			warn(client.WarnNodeDown, "start it", "node %s cannot be reached", node.Name)
		} else if !node.Up {
			warn(client.WarnNodeDown, fmt.Sprintf("start it or, if it is gone for good, add a node and run \"ramify node drain %s\"", node.Name),
				"node %s cannot be reached", node.Name)
		} else if lagging[node.Name] > 0 {
			warn(client.WarnLaggingCopy, "wait if it is new or has just started; otherwise run \"ramify doctor\" on its host, for its disk and network",
				"node %s lags in %d of its copies, by %s entries in all", node.Name, lagging[node.Name], humanize.Comma(int64(behind[node.Name])))
		}
		const makeRoom = "consume or purge queues, lower --retain-bytes, or make room on that disk"
		switch disk, known := disks[node.Name]; {
		case disk.Full:
			warn(client.WarnLittleDisk, makeRoom, "the disk of node %s is full, so puts are refused", node.Name)
		case known && disk.Free < littleDisk:
			warn(client.WarnLittleDisk, makeRoom, "the disk of node %s has only %s free", node.Name, humanize.IBytes(uint64(disk.Free)))
		}
	}
	return warnings
}

// oldNodes names the nodes that keep the cluster from the level of this one.
func (d *Desk) oldNodes(view *wire.View) (warnings []client.Warning) {
	for _, node := range view.Nodes {
		if level := d.Host.LevelOf(node.ID); level != 0 && level < wire.LatestLevel {
			warnings = append(warnings, client.Warning{Kind: client.WarnOldNode, Remedy: "restart it with the release that " + d.Self.Name + " runs",
				Detail: fmt.Sprintf("node %s runs an earlier release, which keeps the cluster at level %d of %d", node.Name, level, wire.LatestLevel)})
		}
	}
	return warnings
}
