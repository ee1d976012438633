package driver

import (
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// PushWindow is how far a PushSubscriber of a stream or of state is sent ahead of Applied, as a leaf.Mark's Cost counts.
const PushWindow = 512 << 10

// PushSubscriber is a subscriber with no goroutine and no buffer, for a door that holds a crowd. It gives all to its Sink at once.
type PushSubscriber struct {
	attachment *attachment
	// The attachment's mutex guards the rest. sink is nil from Close on.
	sink Sink
	// It has a group in a broadcast, and otherwise a reader.
	group  *pushGroup
	reader *leaf.Reader
	// placing is closed, and then nil, once the reader has its place or has ended.
	placing chan struct{}
	// rescoped says that it starts from a cursor of another scope.
	rescoped bool
	placed   bool
}

// Sink is told what happens to a PushSubscriber. It is called with the attachment's mutex held, so it must neither block nor call the subscriber.
// A cursor is zero where there is none.
type Sink interface {
	// Placed comes first, and only once.
	Placed(s *PushSubscriber, mode model.Mode, at leaf.Cursor)
	// Messages gives some of a batch. In a stream or state, each one's cursor is before.At(offset+1).
	Messages(batch *Batch, offsets wire.Ranges, before leaf.Cursor, after leaf.Mark)
	Gap(gap Gap, after leaf.Mark)
	// Live says whether all that was stored while the path was down has been given. It may repeat itself.
	Live(live bool, at leaf.Cursor)
	// Leased is that of leaf.ReaderHandler.
	Leased(until time.Time)
	// Ended says that nothing more will come. The subscriber must still be closed.
	Ended(reason error)
}

// Batch is the messages of one frame, which are decoded once for all sinks.
type Batch struct {
	// Tag is for the sinks, which keep their encodings in it.
	Tag   any
	frame *frameEvents[Event]
	// unreadable has the messages whose bodies cannot be decompressed.
	unreadable wire.Ranges
}

func newBatch(frame *frameEvents[Event]) *Batch {
	b := &Batch{frame: frame}
	i := 0
	for offset := range frame.carried.Offsets {
		if frame.events[i].Gap != nil {
			b.unreadable = b.unreadable.Add(offset)
		}
		i++
	}
	return b
}

// Events has all the messages. No sink is given one that has its Gap set.
func (b *Batch) Events() []Event { return b.frame.events }

// IndexOf finds the first message of a range among the Events. The others follow it.
func (b *Batch) IndexOf(r wire.Range) int { return b.frame.indexOf(r) }

// give passes a subscriber's share on. A message that cannot be read is lost, so a gap follows the others.
func (b *Batch) give(sink Sink, offsets wire.Ranges, before leaf.Cursor, after leaf.Mark) {
	readable := offsets
	if len(b.unreadable) > 0 {
		readable = offsets.Subtract(b.unreadable)
	}
	if readable.Len() == offsets.Len() {
		sink.Messages(b, offsets, before, after)
		return
	}
	if len(readable) > 0 {
		sink.Messages(b, readable, before, leaf.Mark{})
	}
	sink.Gap(*b.frame.run(offsets.Subtract(readable)[0])[0].Gap, after)
}

// Push is Listen for a PushSubscriber, which the sink is given in Placed, before Push returns nil. BufferBytes, Snapshot, OnLive and Account do not apply.
func (c *Conn) Push(ctx context.Context, queue string, options ListenOptions, sink Sink) error {
	from, err := c.beginListening(&options)
	if err != nil {
		return err
	}
	_, err = attach(ctx, c, queue, "", toGet, func(a *attachment) (*PushSubscriber, error) {
		s := &PushSubscriber{attachment: a, sink: sink}
		switch mode := a.core.Queue().Domain.Mode; {
		case mode == model.Broadcast:
			return s, s.join(ctx, &options)
		case mode.Followed():
			return s, s.follow(ctx, &options, from)
		}
		return nil, a.needsConsumer()
	})
	return err
}

// Applied says that the application is done with all up to a mark. That gives credit and, if it is coherent, lets writers go on.
func (s *PushSubscriber) Applied(mark leaf.Mark) {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	if s.sink != nil {
		s.reader.Applied(mark)
	}
}

// RepeatLive has the sink told of its present cursor, if it moves with the head.
func (s *PushSubscriber) RepeatLive() {
	s.attachment.mu.Lock()
	defer s.attachment.mu.Unlock()
	if s.sink != nil && s.reader != nil && s.reader.Following() {
		s.sink.Live(true, s.reader.Cursor())
	}
}

// Close ends the calls of the sink, and returns the cursor after all that it was given. It must be called once.
// Writers go on waiting for a coherent subscriber for as long as hold, since its user may still count on a lease.
func (s *PushSubscriber) Close(hold time.Duration) (at leaf.Cursor) {
	a := s.attachment
	a.mu.Lock()
	defer a.mu.Unlock()
	s.sink = nil
	if s.reader != nil {
		at = s.reader.Cursor()
	}
	if hold <= 0 {
		s.leave()
		return at
	}
	time.AfterFunc(hold, func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		s.leave()
	})
	return at
}

func (s *PushSubscriber) leave() {
	if s.reader != nil {
		s.reader.Close()
	} else {
		s.group.remove(s)
	}
	s.attachment.leave()
}
