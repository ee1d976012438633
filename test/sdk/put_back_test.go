package sdk

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAMessageIsStoredAgainInAQueueThatItHasBeenThrough(t *testing.T) {
	s := newSite(t, 1)
	at, id := s.client(), strings.Repeat("😀", 256)
	// move puts a message twice, as a worker does that crashed before its ack, and returns it as it is received.
	move := func(m client.Message, queue string) client.Message {
		t.Helper()
		p, consumer := s.Producer(at, queue), s.Consumer(at, queue, client.ConsumerOptions{})
		first, second := Must(p.Put(s.Ctx, m))(t), Must(p.Put(s.Ctx, m))(t)
		if first.Duplicate || !second.Duplicate {
			t.Fatalf("the puts in %s have the receipts %+v and %+v", queue, first, second)
		}
		d := s.Take(consumer, 1)[0]
		d.Ack()
		s.Check(consumer.Close())
		if d.ID != m.ID {
			t.Fatalf("in %s its ID is %q", queue, d.ID)
		}
		return d.Message
	}
	m := client.Message{ID: id}
	for _, queue := range []string{"jobs", "jobs", "priority/jobs", "retry", "jobs", "retry"} {
		m = move(m, queue)
	}
	for n := range 15 {
		m = move(m, fmt.Sprint("stage-", n))
	}
	m = move(m, "retry")

	// With another ID it is another message, which the queue knows by that ID alone.
	m.ID = "other"
	move(m, "retry")
	if !Must(s.Producer(at, "retry").Put(s.Ctx, client.Message{ID: "other"}))(t).Duplicate {
		t.Error("the new ID is not remembered")
	}
}

func TestAPeekedMessageCanBePutBack(t *testing.T) {
	s := newSite(t, 1)
	p := s.Producer(s.client(), "jobs")
	Must(p.Put(s.Ctx, client.Message{ID: "once"}))(t)
	for m, err := range s.client().Peek(s.Ctx, "jobs", client.PeekOptions{}) {
		s.Check(err)
		Must(p.Put(s.Ctx, m.Message))(t)
	}
	if stored := s.Info("jobs").NextOffset; stored != 2 {
		t.Errorf("%d are stored", stored)
	}
}
