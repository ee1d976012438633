package driver

import (
	"cmp"
	"context"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// follow gives the subscriber a reader of its own, and waits until that has a place. It releases the attachment's mutex meanwhile.
func (s *PushSubscriber) follow(ctx context.Context, options *ListenOptions, from leaf.Cursor) error {
	a := s.attachment
	start, err := a.findStart(ctx, options, &from)
	if err != nil {
		return err
	}
	// A frame is decoded once for these subscribers and the others.
	streamFeedsOf(a, copyEvent)
	s.rescoped = a.core.Queue().Domain.Mode == model.State && options.From.Cursor != nil && leaf.ScopeOf(*options.From.Cursor) != options.Scope
	s.placing = make(chan struct{})
	s.reader, err = a.core.NewReader(leaf.ReaderOptions{Topic: options.Topic, Filter: options.Filter, Start: start, From: from,
		Rescoped: s.rescoped, Coherent: options.Coherent, Window: PushWindow}, (*pushReader)(s))
	if err != nil {
		return err
	}
	a.awaitUnlocked(ctx, s.placing)
	if s.placed {
		return nil
	}
	err = cmp.Or(s.reader.Err(), a.notReached(ctx))
	s.reader.Close()
	return err
}

// pushReader is a PushSubscriber as its reader's leaf.ReaderHandler.
type pushReader PushSubscriber

func (s *pushReader) listening() bool { return s.placed && s.sink != nil }

func (s *pushReader) endPlacing() {
	close(s.placing)
	s.placing = nil
}

func (s *pushReader) Admitted(mark leaf.Mark) {
	s.placed = true
	s.endPlacing()
	// Under the new scope, that cursor would spare its user the gap that is about to come.
	if s.rescoped {
		mark.Cursor = leaf.Cursor{}
	}
	s.sink.Placed((*PushSubscriber)(s), s.attachment.core.Queue().Domain.Mode, mark.Cursor)
}

func (s *pushReader) Messages(span *wire.Span, offsets wire.Ranges, before leaf.Cursor, after leaf.Mark) {
	if !s.listening() {
		return
	}
	decoded := streamFeedsOf(s.attachment, copyEvent).decode(span, leaf.Cursor{Origin: before.Origin})
	if decoded.batch == nil {
		decoded.batch = newBatch(&decoded.frameEvents)
	}
	decoded.batch.give(s.sink, offsets, before, after)
}

func (s *pushReader) Gap(reason string, after leaf.Mark) {
	if s.listening() {
		s.sink.Live(false, leaf.Cursor{})
		s.sink.Gap(Gap{Reason: reason, Live: true}, after)
	}
}

func (s *pushReader) Following() { s.tellLive(true) }
func (s *pushReader) CutOff()    { s.tellLive(false) }

func (s *pushReader) tellLive(live bool) {
	if s.listening() {
		s.sink.Live(live, s.reader.Cursor())
	}
}

func (s *pushReader) Leased(until time.Time) {
	if s.listening() {
		s.sink.Leased(until)
	}
}

func (s *pushReader) Instant() time.Time { return time.Now() }

func (s *pushReader) Ended(reason error) {
	if !s.placed {
		s.endPlacing()
	} else if s.sink != nil {
		s.sink.Ended(reason)
	}
}
