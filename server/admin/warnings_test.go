package admin

import (
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
)

func TestTheRemedyForAContradictedCopyDependsOnWhetherAMajorityIsLeft(t *testing.T) {
	for primary, remedy := range map[string]string{"n1": "join again", "": "whose history you want to keep"} {
		status := &client.Status{Nodes: []client.NodeStatus{{Name: "n2", Up: true}}, Topology: client.PartitionStatus{Primary: "n1"},
			Partitions: []client.PartitionStatus{{Primary: primary, Copies: []client.CopyStatus{{Node: "n2"}}}}}
		warnings := clusterWarnings(status, map[string]Disk{"n2": {Free: littleDisk, Contradicted: []model.PartitionID{2, 1}}})
		last := warnings[len(warnings)-1]
		if warnings[0].Kind == client.WarnLaggingCopy || !strings.Contains(last.Remedy, remedy) || !strings.Contains(last.Detail, "[1 2]") {
			t.Errorf("with the primary %q, the warnings are %+v", primary, warnings)
		}
	}
}
