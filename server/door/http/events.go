package httpdoor

import (
	"context"
	"errors"
	"net/url"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/server/door"
	"github.com/ramify-mq/ramify/server/door/jsonform"
	"github.com/ramify-mq/ramify/server/web"
)

const (
	// keepAliveEvery keeps HTTP proxies from closing a quiet stream, and finds out a caller that has vanished.
	keepAliveEvery = 5 * time.Second
	// eventID makes a reader that reconnects by itself send Last-Event-ID, so that it can be given a gap. Some readers
	// remember an ID only if its event has data, and some forget it at a new stream's first event that has none.
	eventID = "id: 0\n"
	// retrySoon asks such a reader to reconnect after a second, as Retry-After does for other callers.
	retrySoon = "retry: 1000\n\n"
	opening   = ": live\n" + retrySoon
	// liveEvent gives a reader its ID before any message has come.
	liveEvent = "event: live\n" + eventID + "data: {\"live\":true}\n\n"
)

func (g *Gateway) events(x *exchange) error {
	query, err := url.ParseQuery(x.r.URL.RawQuery)
	if err != nil {
		return door.Refuse(door.CodeInvalid, "the query must be percent-encoded, with %%25 for %% and %%3B for a semicolon: %.100s", err.Error())
	}
	for name, values := range query {
		if name != "topic" && name != "filter" || len(values) > 1 {
			return door.Refuse(door.CodeInvalid, "%.80q is not expected: the query takes one topic and one filter, percent-encoded", name)
		}
	}
	if x.unread {
		return door.Refuse(door.CodeInvalid, "this route takes no body: give the topic and the filter in the query")
	}
	ctx, end, err := g.beginWaiting(x)
	if err != nil {
		return err
	}
	defer end()
	options := driver.ListenOptions{Topic: query.Get("topic"), Filter: query.Get("filter"), BufferBytes: streamBytes, Account: x.unsent}
	patient, cancel := context.WithTimeout(ctx, g.Limits.Patience)
	subscriber, err := x.token.Listen(patient, x.queue, options)
	cancel()
	if errors.Is(err, leaf.ErrWrongMode) {
		return door.Refuse(door.CodeWrongMode, "%s stores its messages, and only a broadcast has events: take them with POST .../get", x.queue)
	}
	if err != nil {
		return err
	}
	defer subscriber.Close()

	s := x.beginStream(opening)
	if x.r.Header.Get("Last-Event-ID") != "" {
		s.sendGap("the stream was reopened", true)
	}
	s.send(liveEvent)
	if ended := s.follow(ctx, subscriber); ended != nil {
		s.sendGap(g.explain(x, ended).Error(), false)
	}
	return nil
}

// askToComeBack refuses a standard reader of events for now, by a stream with just one gap in it.
// Such a reader gives up for good at any status but 200.
func (x *exchange) askToComeBack(why *door.Problem) {
	// The request's memory account, if it had one, is closed by now.
	x.unsent = nil
	x.beginStream(retrySoon).sendGap(why.Message, false)
}

func (x *exchange) beginStream(first string) *stream {
	x.w.Header().Set("Content-Type", web.EventStreamType)
	x.w.Header().Set("X-Accel-Buffering", "no")
	s := &stream{exchange: x, written: make(chan struct{}, 1)}
	s.send(first)
	return s
}

// stream is written by one goroutine and flushed by another, so that events which come together leave together.
type stream struct {
	exchange *exchange
	written  chan struct{}

	mu     sync.Mutex
	broken bool
	// out is kept between events, while it is small.
	out []byte
}

// follow sends events until the subscription ends, and returns why it did. It returns nil if the caller can be sent no more.
func (s *stream) follow(ctx context.Context, subscriber driver.Subscriber[driver.Event]) error {
	ctx, cancel := context.WithCancel(ctx)
	var flushing sync.WaitGroup
	defer flushing.Wait()
	defer cancel()
	flushing.Go(func() {
		defer cancel()
		s.keepFlushed(ctx)
	})
	for event, err := range subscriber.Messages(ctx) {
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
	return s.try(func() (err error) {
		out := s.out[:0]
		if event.Gap != nil {
			out = append(out, "event: gap\n"+eventID...)
		}
		out = append(jsonform.AppendEvent(append(out, "data: "...), event, s.exchange.spill(&err)), "\n\n"...)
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
