package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/rpc"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/server/loop"
	"github.com/ramify-mq/ramify/topology"
)

// cluster plays the topology's leader, and the primaries of partitions 1 and 2. The domain "jobs" has a quota of 100 bytes.
type cluster struct {
	deposed bool
	// backlogs is by partition. One that is missing does not answer.
	backlogs map[model.PartitionID]int64
	told     chan []string
}

func (*cluster) ViewIfLeading() *model.View {
	return &model.View{Partitions: []model.Partition{{ID: 0}, {ID: 1}, {ID: 2}}, Domains: []model.Domain{{Name: "jobs", MaxDomainBytes: 100}}}
}

func (c *cluster) LatestTopology(context.Context) (*topology.Snapshot, error) {
	if c.deposed {
		return nil, loop.ErrNotPrimary
	}
	return nil, nil
}

func (c *cluster) primaryOf(id model.PartitionID) rpc.Send {
	return func(_ context.Context, call wire.Call) (json.RawMessage, error) {
		backlog, up := c.backlogs[id]
		if !up {
			return nil, loop.ErrNotPrimary
		}
		if call.Method == methodBacklogBytes {
			return json.Marshal(map[string]int64{"jobs": backlog})
		}
		full, err := rpc.ReadRequest[fullDomains](call.Body)
		if id == 1 {
			c.told <- full.Names
		}
		return json.RawMessage("{}"), err
	}
}

func TestADomainIsFullByTheSumOfItsPartitions(t *testing.T) {
	c := &cluster{told: make(chan []string, 1)}
	q := newQuotaController(c, c.primaryOf)
	type backlogs = map[model.PartitionID]int64
	for _, step := range []struct {
		when     string
		backlogs backlogs
		deposed  bool
		want     string
	}{
		{"a new leader cannot know what the last one said", backlogs{1: 50, 2: 49}, false, "[]"},
		{"nothing has changed", backlogs{1: 50, 2: 49}, false, "nothing"},
		{"the sum has reached the quota", backlogs{1: 50, 2: 50}, false, "[jobs]"},
		{"a silent partition counts with its last answer", backlogs{1: 50}, false, "[jobs]"},
		{"the sum has fallen", backlogs{1: 0}, false, "[]"},
		{"a partition has yet to hear of that", backlogs{1: 0, 2: 50}, false, "[]"},
		{"the leader has been deposed", backlogs{1: 100, 2: 100}, true, "nothing"},
	} {
		c.backlogs = step.backlogs
		c.deposed = step.deposed
		_, _ = q.enforce(t.Context())
		got := "nothing"
		if len(c.told) > 0 {
			got = fmt.Sprint(<-c.told)
		}
		if got != step.want {
			t.Errorf("%s: partition 1 was told %s", step.when, got)
		}
	}
}
