package sdk

import (
	"bytes"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func (s site) compressing(queue string) *client.Producer {
	return Must(s.client().Producer(s.Ctx, queue, client.ProducerOptions{Compress: true}))(s.T)
}

// Every third is too short to be worth compressing.
func compressible(n int) client.Message { return Padded(n, n%3*50_000) }

func (s site) putCompressible(queue string, count int) {
	p := s.compressing(queue)
	for n := range count {
		Must(p.PutAsync(s.Ctx, compressible(n)))(s.T)
	}
	s.Check(p.Flush(s.Ctx))
}

func (s site) expectCompressible(m client.Message, n int) {
	s.T.Helper()
	if !bytes.Equal(m.Body, compressible(n).Body) {
		s.T.Fatalf("got message %d with %d bytes, want %d", Number(m), len(m.Body), n)
	}
}

func TestCompressedMessagesAreFilteredAndCarriedAsTheyAre(t *testing.T) {
	s := newSite(t, 3)
	const queue, count = "fanout/logs", 90
	at := s.client()
	odd := s.Consumer(at, queue, client.ConsumerOptions{App: "odd", Topic: "odd"})
	late := s.Consumer(at, queue, client.ConsumerOptions{App: "late", AppFilter: "n >= 60"})
	s.putCompressible(queue, count)
	for i, d := range s.Take(odd, count/2) {
		s.expectCompressible(d.Message, 2*i+1)
	}
	for i, d := range s.Take(late, 30) {
		s.expectCompressible(d.Message, 60+i)
	}
	hop := Must(s.Admin.Tree(s.Ctx, queue))(t)
	if carried := bytesBelow(hop); carried == 0 || carried > 50_000 {
		t.Errorf("the links carried %d bytes, for 3 MB of bodies", carried)
	}
}

func bytesBelow(hop client.Hop) (total int64) {
	for _, child := range hop.Children {
		total += int64(child.Link.Bytes) + bytesBelow(child)
	}
	return total
}

func TestAClientUndoesABroadcastOnceForAllItsSubscribers(t *testing.T) {
	s := newSite(t, 1)
	const queue, count = "broadcast/logs", 30
	at := s.client()
	all, odd := s.Listen(at, queue, client.ListenOptions{}), s.Listen(at, queue, client.ListenOptions{Filter: "n % 2 == 1"})
	s.putCompressible(queue, count)
	for n := range count {
		event := s.Next(all)
		s.expectCompressible(event.Message, n)
		if n%2 == 1 && &s.Next(odd).Body[0] != &event.Body[0] {
			t.Fatalf("two subscribers each have a copy of message %d", n)
		}
	}
}

func TestASlowSubscribersBufferCountsBodiesUncompressed(t *testing.T) {
	s := newSite(t, 1)
	const queue, count = "broadcast/logs", 300
	at := s.client()
	slow, quick := s.Listen(at, queue, client.ListenOptions{BufferBytes: 1 << 20}), s.Listen(at, queue, client.ListenOptions{})
	s.putCompressible(queue, count)
	s.Hear(quick, count)
	if s.Next(slow).Gap == nil {
		t.Error("a buffer of 1 MiB held 15 MB")
	}
}

func TestTheLargestMessageIsMeasuredUncompressed(t *testing.T) {
	s := newSite(t, 1)
	p := s.compressing("large")
	s.expectError(errorOf(p.Put(s.Ctx, Padded(0, p.MaxMessageSize()))), client.ErrTooLarge, "16777217 bytes")
	// While there is no path these gather, and compressed they would all fit one batch.
	s.proxy.Close()
	for n := range 7 {
		Must(p.PutAsync(s.Ctx, Padded(n, p.MaxMessageSize()-1)))(t)
	}
	s.proxy.Start()
	s.Check(p.Flush(s.Ctx))
	if d := s.Take(s.Consumer(s.client(), "large", client.ConsumerOptions{}), 1)[0]; len(d.Body) != p.MaxMessageSize() {
		t.Errorf("the body has %d bytes", len(d.Body))
	}
}

// aroundDamage is messages 0 and 2, and between them one whose frame has a good header and is cut short.
func aroundDamage() []wire.Message {
	frame, _ := wire.Compress(Padded(1, 1000).Body)
	return []wire.Message{{Body: []byte("0")}, {Body: frame[:len(frame)-1], Compressed: true}, {Body: []byte("2")}}
}

func TestABroadcastThatCannotBeUndoneIsAGap(t *testing.T) {
	s := newSite(t, 1)
	subscriber := s.Listen(s.client(), "broadcast/logs", client.ListenOptions{})
	s.putRaw("broadcast/logs", aroundDamage()...)
	s.Same("before", s.Hear(subscriber, 1), []int{0})
	if gap := s.Next(subscriber).Gap; gap == nil || !gap.Live || !subscriber.Live() {
		t.Fatalf("the gap is %+v", gap)
	}
	s.Same("after", s.Hear(subscriber, 1), []int{2})
}

func TestAStoredMessageThatCannotBeUndoneIsDeadAndHoldsUpNoOther(t *testing.T) {
	s := newSite(t, 1)
	s.putRaw("priority/work", aroundDamage()...)
	s.Same("the others", s.Drain(s.Consumer(s.client(), "work", client.ConsumerOptions{}), 2), []int{0, 2})
	s.Await("it is dead", func() bool { return s.Info("work").Apps[0].Dead == 1 })
	if d := s.Take(s.Consumer(s.client(), "work", client.ConsumerOptions{Dead: true}), 1)[0]; d.Offset != 1 || !strings.Contains(d.Reason, "cannot be undone") {
		t.Errorf("the dead letter is at %d, for the reason %q", d.Offset, d.Reason)
	}
}
