package httpdoor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/server/door/jsonform"
	"github.com/ramify-mq/ramify/server/web"
)

// stream is written by one goroutine and flushed by another, so that events which come together leave together.
type stream struct {
	exchange *exchange
	written  chan struct{}
	// scope is what the token's grants add to the cursors of a state queue.
	scope string

	// The next three belong to the writer. id and live are what the reader was last told.
	subscriber driver.Subscriber[driver.Event]
	id         string
	live       bool

	mu     sync.Mutex
	broken bool
	// out is kept between events, while it is small.
	out []byte
}

func (s *stream) setHeader() {
	s.exchange.w.Header().Set("Content-Type", web.EventStreamType)
	s.exchange.w.Header().Set("X-Accel-Buffering", "no")
}

func (s *stream) begin(resumable bool) {
	s.setHeader()
	if resumable {
		// The cursor must be in the very first block, or a reader that is cut off after that block may have forgotten its own.
		s.send(retrySoon)
		s.sendPlace(liveness{Live: s.subscriber.Live()})
		return
	}
	s.send(": live\n" + retrySoon + "\n")
	if s.exchange.r.Header.Get(lastEventID) != "" {
		s.sendGap("the stream was reopened", true)
	}
	s.sendLive(liveness{Live: true})
}

// follow sends events until the subscription ends, and returns why it did. It returns nil if the caller can be sent no more.
func (s *stream) follow(ctx context.Context, resumable bool) error {
	ctx, cancel := context.WithCancel(ctx)
	var flushing sync.WaitGroup
	defer flushing.Wait()
	defer cancel()
	flushing.Go(func() {
		defer cancel()
		s.keepFlushed(ctx)
	})
	if !resumable {
		return s.sendEvents(ctx)
	}
	// A reader whose filter matches nothing must still learn how far its cursor has come. That cursor is right only
	// between two events, so it is sent from here and not by the goroutine that flushes.
	for {
		period, endPeriod := context.WithTimeoutCause(ctx, s.exchange.config.Limits.CursorEvery, errCursorDue)
		ended := s.sendEvents(period)
		endPeriod()
		if !errors.Is(ended, context.DeadlineExceeded) || !errors.Is(context.Cause(period), errCursorDue) {
			return ended
		}
		s.sendPlace(liveness{Live: s.live})
	}
}

var errCursorDue = errors.New("it is time to send the cursor")

func (s *stream) sendEvents(ctx context.Context) error {
	for event, err := range s.subscriber.Messages(ctx) {
		if err != nil {
			return err
		}
		if !s.sendEvent(event) {
			return nil
		}
	}
	return leaf.ErrClosed
}

func (s *stream) keepFlushed(ctx context.Context) {
	ticker := time.NewTicker(keepAliveEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.send(":\n\n")
		case <-s.written:
			if !s.try(s.exchange.flush) {
				return
			}
		}
	}
}

// try writes under the mutex, unless an earlier write has failed. It reports whether the stream is still whole.
func (s *stream) try(write func() error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = s.broken || write() != nil
	return !s.broken
}

func (s *stream) send(text string) {
	defer s.flushSoon()
	s.try(func() error { return s.exchange.write([]byte(text)) })
}

// sendEvent keeps the lock from the first piece to the last, so that no comment comes between them.
func (s *stream) sendEvent(event *driver.Event) bool {
	defer s.flushSoon()
	// A gap keeps the ID before it, so a reader that resumes just there is told of the gap again.
	cursor := leaf.WithScope(event.Cursor.After(event.Offset), s.scope)
	s.id = cmp.Or(cursor, s.id)
	return s.try(func() (err error) {
		out := s.out[:0]
		if event.Gap != nil {
			out = append(out, "event: gap\n"...)
		}
		if event.Gap != nil || s.id != noCursor {
			out = append(append(append(out, "id: "...), s.id...), '\n')
		}
		out = append(jsonform.AppendEventAt(append(out, "data: "...), event, cursor, s.exchange.spill(&err)), "\n\n"...)
		if cap(out) <= writeChunk {
			s.out = out
		}
		if err != nil {
			return err
		}
		return s.exchange.write(out)
	})
}

func (s *stream) flushSoon() {
	select {
	case s.written <- struct{}{}:
	default:
	}
}

func (s *stream) sendGap(reason string, live bool) {
	s.sendEvent(&driver.Event{Gap: &driver.Gap{Reason: reason, Live: live}})
}

// liveness is the data of a live event. Reason is set if the stream ends after it.
type liveness struct {
	Live   bool   `json:"live"`
	Reason string `json:"reason,omitempty"`
}

func (s *stream) sendLive(data liveness) {
	s.live = data.Live
	text, _ := json.Marshal(data) // It always has this form.
	s.send("event: live\nid: " + s.id + "\ndata: " + string(text) + "\n\n")
}

// sendPlace is sendLive with the subscriber's present cursor. All that the subscriber has yielded must have been sent.
func (s *stream) sendPlace(data liveness) {
	s.id = s.subscriber.Cursor()
	s.sendLive(data)
}

// tellLive is the subscriber's OnLive, which it calls between two events.
func (s *stream) tellLive(live bool) {
	if live != s.live {
		s.sendPlace(liveness{Live: live})
	}
}
