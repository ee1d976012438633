package topology

import (
	"reflect"
	"testing"

	"github.com/ramify-mq/ramify/internal/wire"
)

func TestRecoveryBelievesWhicheverCopyGotFurthest(t *testing.T) {
	s, _ := Restore(nil)
	apply(t, s, Command{Found: &Found{First: *newcomer(0, 0), Copies: 3, Domains: BuiltInDomains()}})
	settle(t, s, map[string]bool{})
	removed := apply(t, s, Command{OpenQueue: "broadcast/removed"}).Queue
	domain, _ := s.View.Domain("priority")
	successor := wire.Queue{ID: 9, Name: "priority/jobs", Partition: 1, Domain: domain}
	predecessor := wire.Queue{ID: 8, Name: "priority/jobs", Partition: 2, Domain: domain}

	s.Recover(s.View.Nodes[0], nil, []wire.Queue{successor, predecessor}, func(id wire.QueueID) bool { return id == removed.ID })
	if queues := s.QueuesAfter("", 10); len(queues) != 1 || !reflect.DeepEqual(queues[0], successor) {
		t.Fatalf("the queues are %+v", queues)
	}
}
