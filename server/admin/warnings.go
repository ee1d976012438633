package admin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/server/process"
)

const (
	// maxNamed bounds the warnings that name apps or proxies, for each kind. One more sums up the rest.
	maxNamed   = 5
	littleDisk = 1 << 30
)

// Disk is the room under a node's data directory.
type Disk struct {
	Free int64 `json:"free"`
	// Full says that puts are refused.
	Full bool `json:"full"`
	// Contradicted has the partitions whose copies there have entries that the others have lost.
	Contradicted []model.PartitionID `json:"contradicted,omitempty"`
}

func (s *healthService) diskHere(context.Context) (Disk, error) {
	disk := Disk{Free: s.Disk.Free(), Full: s.Disk.Full()}
	for _, c := range s.Record.Get().Contradicted {
		disk.Contradicted = append(disk.Contradicted, c.Partition)
	}
	return disk, nil
}

// disks asks every node. One that does not answer is left out.
func (s *healthService) disks(ctx context.Context, view *model.View) map[string]Disk {
	disks := map[string]Disk{}
	answers := process.Each(view.Nodes, func(node model.Node) *Disk {
		answer, _ := rpc.Ask[*Disk](ctx, s.Calls.Node(node.ID), methodDisk, struct{}{})
		return answer
	})
	for i, answer := range answers {
		if answer != nil {
			disks[view.Nodes[i].Name] = *answer
		}
	}
	return disks
}

// sumUp returns the first maxNamed of some warnings of one kind, out of a total. If that leaves any, one more warning counts those things.
func sumUp(warnings []client.Warning, total int, things, remedy string) []client.Warning {
	named := slices.Clone(warnings[:min(len(warnings), maxNamed)])
	rest := total - len(named)
	if rest == 0 {
		return named
	}
	return append(named, client.Warning{Kind: named[0].Kind, Count: rest, Remedy: remedy, Detail: fmt.Sprintf("%s: %s more", things, humanize.Comma(int64(rest)))})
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
				lagging[c.Node]++
				behind[c.Node] += c.Behind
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
		} else if lagging[node.Name] > len(disks[node.Name].Contradicted) {
			warn(client.WarnLaggingCopy, "wait if it is new or has just started; otherwise run \"ramify doctor\" on its host, for its disk and network",
				"node %s lags in %d of its copies, by %s entries in all", node.Name, lagging[node.Name], humanize.Comma(int64(behind[node.Name])))
		}
		if kept := slices.Sorted(slices.Values(disks[node.Name].Contradicted)); len(kept) > 0 {
			remedy := "to save its messages, stop it, copy its directory and run \"ramify recover\" on that copy; then empty the directory and join again"
			if leaderless > 0 {
				remedy = "if partitions stay without a primary while all nodes are up, stop them all, copy their directories, and run \"ramify recover\" on the one whose history you want to keep"
			}
			warn(client.WarnContradictedCopy, remedy,
				"node %s has committed entries of partitions %v that the other nodes have lost, as when they are started from snapshots: those copies have stopped, and keep their files",
				node.Name, kept)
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
func (s *healthService) oldNodes(view *model.View) (warnings []client.Warning) {
	for _, node := range view.Nodes {
		if level := s.LevelOf(node.ID); level != 0 && level < model.LatestLevel {
			warnings = append(warnings, client.Warning{Kind: client.WarnOldNode, Remedy: "restart it with the release that " + s.proc.Self.Name + " runs",
				Detail: fmt.Sprintf("node %s runs an earlier release, which keeps the cluster at level %d of %d, without streams and state",
					node.Name, level, model.LatestLevel)})
		}
	}
	return warnings
}

// trimmedFor is how long status warns of history that was lost to a full disk.
const trimmedFor = time.Hour

// historyTrimmed warns of history that a full disk has cost a partition that this node leads.
func (s *healthService) historyTrimmed(ctx context.Context, id model.PartitionID) []partitionWarning {
	lately := false
	err := s.Loops.LookInPrimary(ctx, id, func(p *loop.Partition) {
		at := p.Primary().State().TrimmedAt()
		lately = !at.IsZero() && p.Primary().Time().Sub(at) <= trimmedFor
	})
	if err != nil || !lately {
		return nil
	}
	return []partitionWarning{{Warning: client.Warning{Kind: client.WarnHistoryDropped, Remedy: "lower --retain or --retain-bytes, or grow the disk",
		Detail: "a disk was full within the last hour, so settled messages that were kept for replay have been dropped before their time"}}}
}

// partitionWarnings has what the primaries warn of. A warning that several of them give appears once.
func partitionWarnings(groups []groupStatus) (warnings []client.Warning) {
	for _, group := range groups {
		for _, w := range group.Warnings {
			if w.Kind != client.WarnAbandonedApp && !slices.ContainsFunc(warnings, func(known client.Warning) bool { return known.Detail == w.Detail }) {
				warnings = append(warnings, w.Warning)
			}
		}
	}
	return append(warnings, abandonedWarnings(groups)...)
}
