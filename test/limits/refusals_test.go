//go:build unix

package limits

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/launch"
	. "github.com/ramify-mq/ramify/internal/testcluster"
)

func TestRefusalsLeaveNothingInTheState(t *testing.T) {
	t.Parallel()
	const refusals = 300
	s := startWrapped(t, nil, 1)
	queue := s.newQueue(client.DomainSettings{MaxMessages: new(int64(1))})
	producer := Must(s.client.Producer(s.ctx, queue, client.ProducerOptions{}))(t)
	Must(producer.Put(s.ctx, client.Message{}))(t)
	for range refusals {
		if _, err := producer.Put(s.ctx, client.Message{}); !errors.Is(err, client.ErrQueueFull) {
			t.Fatalf("a put gave %v", err)
		}
		if err := s.putByHTTP(queue, client.Message{}); err == nil || !strings.Contains(err.Error(), "full") {
			t.Fatalf("a put by HTTP gave %v", err)
		}
	}
	s.check(s.Admin().Purge(s.ctx, queue, client.PurgeOptions{}))
	s.check(s.putByHTTP(queue, client.Message{}))

	// A node writes its state as it stops.
	node, partition := s.Nodes[0], Must(s.Admin().Queue(s.ctx, queue))(t).Partition
	s.check(node.Terminate())
	checkpoints := Must(filepath.Glob(checkpointsOf(node, partition)))(t)
	if len(checkpoints) != 1 {
		t.Fatalf("the checkpoints are %v", checkpoints)
	}
	if size := Must(os.Stat(checkpoints[0]))(t).Size(); size > 4*refusals {
		t.Errorf("the state has %d bytes", size)
	}
}

// checkpointsOf is a pattern for filepath.Glob.
func checkpointsOf(node *launch.Process, partition int) string {
	return filepath.Join(node.DataDir, "groups", fmt.Sprintf("p%d-*", partition), "*.checkpoint")
}
