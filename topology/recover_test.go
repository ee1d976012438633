package topology

import (
	"reflect"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
)

func TestRecoveryBelievesWhicheverCopyGotFurthest(t *testing.T) {
	s, _ := Restore(nil)
	apply(t, s, Command{Found: &Found{First: *newcomer(0, 0), Copies: 3, Domains: BuiltInDomains()}})
	settle(t, s, map[string]bool{})
	removed := apply(t, s, Command{OpenQueue: "broadcast/removed"}).Queue
	domain, _ := s.View.Domain("priority")
	successor := model.Queue{ID: 9, Name: "priority/jobs", Partition: 1, Domain: domain}
	predecessor := model.Queue{ID: 8, Name: "priority/jobs", Partition: 2, Domain: domain}

	s.Recover(time.Now(), s.View.Nodes[0], nil, []model.Queue{successor, predecessor}, func(id model.QueueID) bool { return id == removed.ID })
	if queues := s.Snapshot().QueuesAfter("", 10); len(queues) != 1 || !reflect.DeepEqual(queues[0], successor) {
		t.Fatalf("the queues are %+v", queues)
	}
}

func TestASecondRecoveryFromOneStateGivesOutNoIDOfTheFirst(t *testing.T) {
	s, _ := Restore(nil)
	apply(t, s, Command{Found: &Found{First: *newcomer(0, 0), Copies: 3, Domains: BuiltInDomains()}})
	settle(t, s, map[string]bool{})
	recovered := func(now time.Time) *State {
		again, _ := Restore(s.Checkpoint())
		again.Recover(now, s.View.Nodes[0], nil, nil, func(model.QueueID) bool { return false })
		return again
	}
	// From the second round on, the state is itself a recovered one.
	for now := time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC); now.Hour() < 15; now = now.Add(time.Hour) {
		first, second := recovered(now), recovered(now.Add(time.Minute))
		queue := apply(t, first, Command{OpenQueue: "priority/jobs"}).Queue
		node := apply(t, first, Command{Join: newcomer(1, 1)}).Node
		if second.LastQueue < queue.ID || !second.View.Former(node.ID) || !second.View.After(first.View) || first.View.After(second.View) {
			t.Fatalf("the first gave out queue %d and node %d; the second has queues up to %d, and the view %+v", queue.ID, node.ID, second.LastQueue, second.View)
		}
		s = second
	}
}
