package sdk

import (
	"fmt"
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAnIDIsStoredOnceInEachQueueAndComesWithItsMessage(t *testing.T) {
	s := newSite(t, 1)
	const count, ids = 3000, 1000
	for _, queue := range []string{"fanout/first", "fanout/second"} {
		p := s.compressing(queue)
		var pending []client.Pending
		// Each new ID is followed by two that came before, in its own batch or an earlier one.
		idOf := func(i int) int { return i / 3 / (1 + i%3) }
		for i := range count {
			m := Padded(idOf(i), 200)
			m.ID = fmt.Sprint("id-", idOf(i))
			pending = append(pending, Must(p.PutAsync(s.Ctx, m))(t))
		}
		for i, put := range pending {
			if receipt := Must(put.Wait(s.Ctx))(t); receipt.Offset != uint64(idOf(i)) || receipt.Duplicate != (i%3 > 0) {
				t.Fatalf("put %d, with ID %d, has the receipt %+v", i, idOf(i), receipt)
			}
		}
		for n, d := range s.Take(s.Consumer(s.client(), queue, client.ConsumerOptions{App: "app"}), ids) {
			if Number(d.Message) != n || d.ID != fmt.Sprint("id-", n) || d.Offset != uint64(n) {
				t.Fatalf("delivery %d is message %d with ID %q at %d", n, Number(d.Message), d.ID, d.Offset)
			}
		}
		if next := s.Info(queue).NextOffset; next != ids {
			t.Errorf("%s has stored %d messages", queue, next)
		}
	}
}

func TestARequestWhoseIDIsRememberedIsRefusedAtOnce(t *testing.T) {
	s := newSite(t, 1)
	Must(s.Producer(s.client(), "work").Put(s.Ctx, client.Message{ID: "once"}))(t)
	s.expectError(errorOf(s.client().Request(s.Ctx, "work", client.Message{ID: "once"})), client.ErrConflict, `"once"`)
}

func TestAnUrgentMessageGoesFirstOrIsRefusedBeforeItIsSent(t *testing.T) {
	s := newSite(t, 1)
	urgent := Numbered(3)
	urgent.Urgent = true
	p := s.Producer(s.client(), "work")
	s.Put(p, 0, 3)
	Must(p.Put(s.Ctx, urgent))(t)
	if taken := s.Take(s.Consumer(s.client(), "work", client.ConsumerOptions{}), 2); Number(taken[0].Message) != 3 || !taken[0].Urgent || taken[1].Urgent {
		t.Errorf("the first two are %+v and %+v", taken[0].Message, taken[1].Message)
	}

	Must(s.Admin.ApplyDomain(s.Ctx, client.DomainSettings{Name: "keyed", Mode: client.Priority, Ordered: new(true)}))(t)
	for queue, complaint := range map[string]string{"keyed/work": "ordered", "broadcast/news": "broadcast"} {
		p := s.Producer(s.client(), queue)
		s.expectError(errorOf(p.PutAsync(s.Ctx, urgent)), client.ErrInvalid, complaint)
		s.Put(p, 0, 1)
	}
}

func TestEachPutOfABatchThatFillsTheQueueHasItsOwnOutcome(t *testing.T) {
	s := newSite(t, 1)
	const queue, room = "small/work", 100
	Must(s.Admin.ApplyDomain(s.Ctx, client.DomainSettings{Name: "small", Mode: client.Priority, MaxMessages: new(int64(room))}))(t)
	p := s.Producer(s.client(), queue)
	var pending []client.Pending
	for n := range 3 * room {
		pending = append(pending, Must(p.PutAsync(s.Ctx, Numbered(n)))(t))
	}
	s.expectError(p.Flush(s.Ctx), client.ErrQueueFull, fmt.Sprint(2*room, " puts failed"))
	for n, put := range pending {
		if receipt, err := put.Wait(s.Ctx); n >= room {
			s.expectError(err, client.ErrQueueFull, queue)
		} else if err != nil || receipt.Offset != uint64(n) {
			t.Fatalf("put %d ended with %+v and %v", n, receipt, err)
		}
	}
	consumer := s.Consumer(s.client(), queue, client.ConsumerOptions{})
	s.Same("what was stored", s.Drain(consumer, room), Numbers(0, room))
	s.AwaitDrained(queue)
	s.Put(p, 1000, 1002)
	s.Same("what followed", s.Drain(consumer, 2), []int{1000, 1001})
}
