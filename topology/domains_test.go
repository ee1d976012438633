package topology

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
)

func founded(t *testing.T) (*State, func(Command) Result) {
	s, _ := Restore(nil)
	apply := func(c Command) Result {
		result, err := s.Apply(c.Encode())
		if err != nil {
			t.Fatal(err)
		}
		return result
	}
	apply(Command{Found: &Found{First: Join{Name: "one", Addr: "one:1"}, Copies: 3, Domains: BuiltInDomains()}})
	if plan := Plan(s.View, nil); plan != nil {
		apply(Command{Arrange: plan})
	}
	return s, apply
}

func TestALateChangeOfADomainUndoesNoLaterOne(t *testing.T) {
	s, apply := founded(t)
	first := settings.NewDomain("mail", model.Priority)
	made := apply(Command{PutDomain: &first}).Domain
	if again := apply(Command{PutDomain: &first}); again.Error != nil || again.Domain.Version != made.Version {
		t.Fatalf("a repeat gave %+v", again)
	}
	made.MaxMessages = 5
	apply(Command{PutDomain: &made})
	late := apply(Command{PutDomain: &first})
	if now, _ := s.View.Domain("mail"); late.Error == nil || now.MaxMessages != 5 {
		t.Fatalf("a late copy gave %v, and left %+v", late.Error, now)
	}
}

func TestTheListsOfAppsCannotOutgrowAView(t *testing.T) {
	_, apply := founded(t)
	for i := range 3 {
		domain := settings.NewDomain(fmt.Sprint("d", i), model.Fanout)
		domain.Apps = []string{strings.Repeat("a", maxListedBytes*2/5)}
		if refusal := apply(Command{PutDomain: &domain}).Error; (refusal != nil) != (i == 2) {
			t.Fatalf("domain %d got %v", i, refusal)
		}
	}
}

func TestRetiringAQueueSparesItsSuccessor(t *testing.T) {
	s, apply := founded(t)
	idle, reply := apply(Command{OpenQueue: "priority/q"}).Queue, apply(Command{OpenQueue: model.ReplyQueueOf("secret")}).Queue
	before := s.View
	apply(Command{Retire: []Listed{{reply.ID, reply.Name}}})
	if s.View != before || len(s.Queues) != 1 {
		t.Fatalf("retiring a reply queue left %v, in view %d after %d", s.Queues, s.View.Version, before.Version)
	}
	retire := Command{Retire: []Listed{{idle.ID, idle.Name}}}
	apply(retire)
	successor := apply(Command{OpenQueue: idle.Name}).Queue
	apply(retire)
	if now, _ := s.Queue(idle.Name); now.ID != successor.ID || now.ID == idle.ID || s.index.QueuesOf("priority") != 1 {
		t.Fatalf("queue %d was followed by %d, and is now %d", idle.ID, successor.ID, now.ID)
	}
}

func TestRecoveryBringsBackADomainThatOnlyAPartitionKnew(t *testing.T) {
	s, _ := founded(t)
	domain := settings.NewDomain("mail", model.Priority)
	domain.Version = 99
	s.Recover(time.Now(), s.View.Nodes[0], nil, []model.Queue{{ID: 1, Name: "mail/q", Partition: 1, Domain: domain}}, func(model.QueueID) bool { return false })
	if queue, _ := s.Queue("mail/q"); queue.Domain.Version != 99 {
		t.Fatalf("the queue is %+v", queue)
	}
}

func TestAChangeThatOpenedARetiringQueueMakesItAnew(t *testing.T) {
	_, apply := founded(t)
	open := Command{OpenQueue: "fanout/q", Change: 7}
	idle := apply(open).Queue
	apply(Command{Retire: []Listed{{idle.ID, idle.Name}}})
	if again := apply(open); again.Error != nil || again.Queue.ID <= idle.ID {
		t.Fatalf("the next attempt gave %+v", again)
	}
}
