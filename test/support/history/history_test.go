package history

import (
	"errors"
	"maps"
	"slices"
	"sync"
	"testing"
)

func even(m Message) bool { return m.Number%2 == 0 }

// expect checks that a history breaks exactly one rule, or none if it is empty.
func expect(t *testing.T, h *History, rule Rule) {
	t.Helper()
	var got, want []Rule
	err := h.Check()
	if verdict, ok := errors.AsType[*Verdict](err); ok {
		got = slices.Collect(maps.Keys(verdict.Counts))
	}
	if rule != "" {
		want = []Rule{rule}
	}
	if !slices.Equal(got, want) {
		t.Errorf("want %q, and the verdict is: %v", want, err)
	}
}

// stored is a queue with two messages under way, and a consumer with a window of 2.
type stored struct {
	*History
	*Producer
	*Consumer
	queue *Queue
	app   *App
	a, b  Message
}

func (s stored) consume(m Message, offset uint64) {
	s.Delivered(m, offset)
	s.Acked(m)
	s.Committed(m)
}

func (s stored) pass(m Message, offset uint64) {
	s.Confirmed(m, offset)
	s.consume(m, offset)
}

func TestStoredQueues(t *testing.T) {
	for _, c := range []struct {
		name string
		rule Rule
		play func(stored)
	}{
		{"all is delivered", "", func(s stored) { s.pass(s.a, 0); s.pass(s.b, 1) }},
		{"a delivery overtakes its receipt", "", func(s stored) { s.consume(s.a, 0); s.Confirmed(s.a, 0); s.Refused(s.b) }},
		{"an unknown put may be stored or not", "", func(s stored) { s.Unknown(s.a); s.Unknown(s.b); s.consume(s.a, 0) }},
		{"a repeat was in flight", "", func(s stored) { s.Fence(s.Now()); s.pass(s.a, 0); s.pass(s.b, 1); s.consume(s.a, 0) }},
		{"a confirmed message never comes", Lost, func(s stored) { s.pass(s.a, 0); s.Confirmed(s.b, 1) }},
		{"an offset is skipped", Lost, func(s stored) { s.Unknown(s.a); s.pass(s.b, 1) }},
		{"one app gets what another does not", Lost, func(s stored) {
			s.queue.App("other", even)
			s.Unknown(s.a)
			s.consume(s.a, 0)
			s.pass(s.b, 1)
		}},
		{"a message has two offsets", StoredTwice, func(s stored) { s.pass(s.a, 0); s.pass(s.b, 1); s.consume(s.b, 2) }},
		{"an offset has two messages", StoredTwice, func(s stored) { s.pass(s.a, 0); s.pass(s.b, 0) }},
		{"a receipt names another offset", StoredTwice, func(s stored) { s.consume(s.a, 0); s.Confirmed(s.a, 1); s.Refused(s.b) }},
		{"a message overtakes", OutOfOrder, func(s stored) { s.pass(s.a, 1); s.pass(s.b, 0) }},
		{"a refused message comes", RefusedStored, func(s stored) { s.pass(s.a, 0); s.Refused(s.b); s.consume(s.b, 1) }},
		{"a message was never put", Invented, func(s stored) { s.pass(s.a, 0); s.pass(s.b, 1); s.Delivered(Message{0, 2}, 2) }},
		{"a message comes behind the fence", AckUndone, func(s stored) { s.pass(s.a, 0); s.pass(s.b, 1); s.Fence(s.Now()); s.consume(s.a, 0) }},
		{"a consumer's filter is ignored", Unwanted, func(s stored) {
			s.pass(s.a, 0)
			s.pass(s.b, 1)
			s.app.Consumer("picky", 0, even).Delivered(s.b, 1)
		}},
		{"an app's filter is ignored", Unwanted, func(s stored) {
			s.Refused(s.a)
			s.pass(s.b, 0)
			s.queue.App("picky", even).Consumer("any", 0, nil).Delivered(s.b, 0)
		}},
		{"a third message is held", OverWindow, func(s stored) { s.Delivered(s.a, 0); s.Delivered(s.b, 1); s.pass(s.a, 0); s.pass(s.b, 1) }},
		{"a put never ends", Stuck, func(s stored) { s.pass(s.a, 0) }},
		{"a released message never returns", Stuck, func(s stored) { s.pass(s.a, 0); s.Confirmed(s.b, 1); s.Delivered(s.b, 1); s.Released(s.b) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := new(History)
			q := h.Queue("priority/q")
			p, app := q.Producer(), q.App("default", nil)
			c.play(stored{h, p, app.Consumer("c", 2, nil), q, app, p.Put(), p.Put()})
			expect(t, h, c.rule)
		})
	}
}

// broadcast is a queue with two producers and a live subscriber.
type broadcast struct {
	*Subscriber
	on   *Queue
	p, q *Producer
}

func send(p *Producer) Message {
	m := p.Put()
	p.Confirmed(m, 0)
	return m
}

func receive(s *Subscriber, messages ...Message) {
	for _, m := range messages {
		s.Received(m)
	}
}

func TestBroadcasts(t *testing.T) {
	for _, c := range []struct {
		name string
		rule Rule
		play func(broadcast)
	}{
		{"all arrives", "", func(b broadcast) { receive(b.Subscriber, send(b.p), send(b.q), send(b.p)) }},
		{"a loss is announced", "", func(b broadcast) { b.Received(send(b.p)); send(b.p); b.Gap(true); b.Received(send(b.p)) }},
		{"nothing is owed while the path is down", "", func(b broadcast) { b.Gap(false); send(b.p); b.Received(send(b.q)); b.Gap(true) }},
		{"nothing is owed after a close", "", func(b broadcast) { send(b.p); b.Closed() }},
		{"an unknown put may not have gone out", "", func(b broadcast) { b.Received(send(b.p)); b.p.Unknown(b.p.Put()); b.Received(send(b.p)) }},
		{"a message comes twice", Repeated, func(b broadcast) { m := send(b.p); receive(b.Subscriber, m, m) }},
		{"a message overtakes", OutOfOrder, func(b broadcast) { first := send(b.p); receive(b.Subscriber, send(b.p), first) }},
		{"subscribers disagree", Reordered, func(b broadcast) {
			x, y, other := send(b.p), send(b.q), b.on.Subscriber("other", nil)
			receive(b.Subscriber, x, y)
			receive(other, y, x)
			other.Closed()
		}},
		{"the last message is missing", Missed, func(b broadcast) { send(b.p) }},
		{"the gap comes too late", Missed, func(b broadcast) { send(b.p); b.Received(send(b.q)); b.Gap(true) }},
		{"a message is missing among its producer's", Missed, func(b broadcast) {
			first, _, third := send(b.p), send(b.p), send(b.p)
			b.Gap(true)
			receive(b.Subscriber, first, third)
		}},
		{"a filter is ignored", Unwanted, func(b broadcast) {
			first, second, picky := send(b.p), send(b.p), b.on.Subscriber("picky", even)
			receive(b.Subscriber, first, second)
			picky.Received(second)
			picky.Closed()
		}},
		{"a refused message comes", RefusedStored, func(b broadcast) { m := b.p.Put(); b.p.Refused(m); b.Received(m) }},
		{"the path never heals", Stuck, func(b broadcast) { b.Gap(false) }},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := new(History)
			q := h.Broadcast("broadcast/q")
			s := q.Subscriber("s", nil)
			s.Gap(true)
			c.play(broadcast{s, q, q.Producer(), q.Producer()})
			expect(t, h, c.rule)
		})
	}
}

func TestManyGoroutinesRecordALongHistory(t *testing.T) {
	const producers, each = 4, 25_000
	h := new(History)
	q := h.Queue("priority/q")
	app := q.App("default", nil)
	var running sync.WaitGroup
	for i := range uint64(producers) {
		running.Go(func() {
			s := stored{Producer: q.Producer(), Consumer: app.Consumer("c", 1, nil)}
			for n := range uint64(each) {
				s.pass(s.Put(), n*producers+i)
			}
		})
	}
	running.Wait()
	if owed := app.Owed(); owed != 0 {
		t.Errorf("%d messages are owed", owed)
	}
	expect(t, h, "")
}

func TestABodyNamesItsMessage(t *testing.T) {
	want := Message{12, 345}
	if got, ok := ParseMessage([]byte(want.String() + " padding")); !ok || got != want {
		t.Errorf("got %v, %v", got, ok)
	}
	if _, ok := ParseMessage([]byte("12")); ok {
		t.Error("half a name was accepted")
	}
}
