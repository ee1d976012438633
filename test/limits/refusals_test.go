//go:build unix

package limits

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestRefusalsLeaveNothingInTheState(t *testing.T) {
	t.Parallel()
	const refusals = 300
	s := startWrapped(t, nil, 1)
	queue := s.newQueue(client.DomainSettings{MaxMessages: new(int64(1))})
	producer := Must(s.client.Producer(s.ctx, queue, client.ProducerOptions{}))(t)
	Must(producer.Put(s.ctx, client.Message{}))(t)
	// A backup has the state, and only the entries that are still needed.
	stateBytes := func() int {
		var backup bytes.Buffer
		s.check(s.Admin().Backup(s.ctx, &backup, client.BackupOptions{}))
		return backup.Len()
	}
	before := stateBytes()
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

	if grown := stateBytes() - before; grown > 2*refusals {
		t.Errorf("the state has grown by %d bytes", grown)
	}
}
