package grants

import (
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// rawChannel is channel 1 of a link, for what no client would send, and for bytes that a client would not show.
type rawChannel struct {
	site
	*link.Link
	frames chan wire.Frame
}

func (s site) openRaw(token, addr, queue string) rawChannel {
	c := rawChannel{site: s, frames: make(chan wire.Frame, 1000)}
	dialer := s.dialer(token)
	dialer.Addrs = func() []string { return []string{addr} }
	dialer.Hello.Features = []string{wire.FeatureStreams}
	dialer.Handle = func(_ *link.Link, f wire.Frame) error {
		c.frames <- f
		return nil
	}
	c.Link = Must(dialer.Dial(s.Ctx))(s.T)
	s.T.Cleanup(c.Close)
	c.Send(&wire.Open{Channel: 1, Queue: queue})
	awaitFrame[*wire.Opened](c)
	return c
}

func awaitFrame[F wire.Frame](c rawChannel) F {
	for {
		select {
		case frame := <-c.frames:
			if f, is := frame.(F); is {
				return f
			}
		case <-c.Ctx.Done():
			c.T.Fatalf("no %T came", *new(F))
		}
	}
}

// carried lists the topics of all the messages whose bytes come, up to the last of topics.
func (c rawChannel) carried() (got []string) {
	for !slices.Contains(got, topics[len(topics)-1]) {
		parcel, offsets, _ := wire.PayloadOf(awaitFrame[wire.Frame](c))
		for _, encoded := range parcel.Messages(offsets) {
			var m wire.Message
			m.Decode(encoded)
			got = append(got, string(m.Topic))
		}
	}
	return got
}

func TestNoByteOfAnothersMessageIsSent(t *testing.T) {
	s := newSite(t)
	token := s.invite("D/board?topic=user.7.# D/board?topic=public.#")
	follow := func(reader wire.NewReader) *wire.Follow {
		return &wire.Follow{Channel: 1, Seq: 1, Added: []wire.NewReader{reader}, States: []wire.ReaderState{{Reader: 1, Subscribers: 1, Credit: 1 << 20}}}
	}
	for _, addr := range []string{s.proxy.Addr(), s.Nodes[0].Addr()} {
		snapshot, head, subscriber := s.openRaw(token, addr, state), s.openRaw(token, addr, stream), s.openRaw(token, addr, broadcast)
		snapshot.Send(follow(wire.NewReader{Reader: 1, Start: wire.StartOldest}))
		head.Send(follow(wire.NewReader{Reader: 1, Start: wire.StartNow}))
		subscriber.Send(&wire.Report{Channel: 1, Seq: 1, Added: []wire.NewGroup{{Group: 1}}, Demands: []wire.Demand{{Group: 1, Consumers: 1}}})
		awaitFrame[*wire.Notice](head)
		awaitFrame[*wire.Confirm](subscriber)
		s.putTopics(stream)
		s.putTopics(broadcast)
		for _, c := range []rawChannel{snapshot, head, subscriber} {
			if got := c.carried(); !slices.Equal(got, topics[3:]) {
				t.Errorf("%s sent %q, want %q", addr, got, topics[3:])
			}
		}

		// A relay's reader and a Pull would be sent everything.
		relay := s.openRaw(token, addr, stream)
		relay.Send(follow(wire.NewReader{Reader: 1, Start: wire.StartNow, Relay: true}))
		head.Send(&wire.Pull{Channel: 1, Range: wire.Range{End: 1}})
		for _, c := range []rawChannel{relay, head} {
			if err := c.Wait(); err == nil {
				t.Error("a client that acted as a hop kept its link")
			}
		}
	}
}

func TestAPutOfAForeignTopicIsRefusedInItsTurn(t *testing.T) {
	s := newSite(t)
	token := s.invite("D/board?topic=user.7.#")
	for _, queue := range []string{stream, broadcast} {
		subscriber := s.Listen(s.Dial(), queue, client.ListenOptions{})
		c, first := s.openRaw(token, s.proxy.Addr(), queue), wire.ProducerID{1, 0}
		puts := []struct {
			producer wire.ProducerID
			seq      uint64
			topics   []string
			outcome  wire.Outcome
		}{
			{first, 1, []string{"user.7.first"}, wire.Stored},
			{first, 2, []string{"user.7.beside", "user.8"}, wire.Refused},
			{first, 3, []string{"user.7.behind"}, wire.Refused},
			{first.Successor(), 1, []string{"user.7.last"}, wire.Stored},
		}
		for tag, p := range puts {
			put := &wire.Put{Channel: 1, Tag: uint64(tag), Producer: p.producer, Seq: p.seq, Count: len(p.topics)}
			for _, topic := range p.topics {
				put.Batch = (&wire.Message{Topic: []byte(topic)}).Append(put.Batch)
			}
			c.Send(put)
		}
		for tag, p := range puts {
			receipt := awaitFrame[*wire.Receipt](c)
			if receipt.Tag != uint64(tag) || receipt.Outcome != p.outcome || p.outcome == wire.Refused && receipt.Error.Code != model.CodeForbidden {
				t.Errorf("put %d to %s was answered with %+v", tag, queue, receipt)
			}
		}
		if got := []string{s.Next(subscriber).Topic, s.Next(subscriber).Topic}; !slices.Equal(got, []string{"user.7.first", "user.7.last"}) {
			t.Errorf("%s has had %q", queue, got)
		}
	}
}
