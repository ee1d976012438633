package httpdoor

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/doorway"
	"github.com/ramify-mq/ramify/server/door/jsonform"
	"github.com/ramify-mq/ramify/server/web"
)

const (
	// keepAliveEvery keeps what lies between from closing a quiet stream, and finds out a caller that has vanished.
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

func listenOptions(rawQuery string) (client.ListenOptions, error) {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return client.ListenOptions{}, refuse(codeInvalid, "the query must be percent-encoded, with %%25 for %% and %%3B for a semicolon: %.100s", err.Error())
	}
	for name, values := range query {
		if name != "topic" && name != "filter" || len(values) > 1 {
			return client.ListenOptions{}, refuse(codeInvalid, "%.80q is not expected: the query takes one topic and one filter, percent-encoded", name)
		}
	}
	return client.ListenOptions{Topic: query.Get("topic"), Filter: query.Get("filter")}, nil
}

func (g *Gateway) events(x *exchange) error {
	options, err := listenOptions(x.r.URL.RawQuery)
	if err != nil {
		return err
	}
	if x.unread {
		return refuse(codeInvalid, "this route takes no body: give the topic and the filter in the query")
	}
	ctx, end, err := g.beginWaiting(x)
	if err != nil {
		return err
	}
	defer end()
	options.BufferBytes = streamBytes
	patient, cancel := context.WithTimeout(ctx, g.Limits.Patience)
	subscriber, err := x.caller.client.Listen(doorway.WithAccount(patient, x.unsent), x.queue, options)
	cancel()
	if errors.Is(err, client.ErrWrongMode) {
		return refuse(codeWrongMode, "%s stores its messages, and only a broadcast has events: take them with POST .../get", x.queue)
	} else if err != nil {
		return err
	}
	defer subscriber.Close()

	s := g.beginStream(x, opening)
	if x.r.Header.Get("Last-Event-ID") != "" {
		s.sendGap("the stream was reopened", true)
	}
	s.send([]byte(liveEvent))
	s.follow(ctx, subscriber)
	return nil
}

// askToComeBack refuses a standard reader for now, with a stream that has one gap. At any status but 200 it would give up for good.
func (g *Gateway) askToComeBack(x *exchange, why *problem) {
	// The request's memory account, if it had one, is closed by now.
	x.unsent = nil
	g.beginStream(x, retrySoon).sendGap(why.Message, false)
}

func (g *Gateway) beginStream(x *exchange, first string) *stream {
	x.w.Header().Set("Content-Type", web.EventStreamType)
	x.w.Header().Set("X-Accel-Buffering", "no")
	s := &stream{gateway: g, exchange: x, written: make(chan struct{}, 1)}
	s.send([]byte(first))
	return s
}

// stream is written by one goroutine and flushed by another, so that events which come together leave together.
type stream struct {
	gateway  *Gateway
	exchange *exchange
	written  chan struct{}

	mu     sync.Mutex
	broken bool
	// out is kept between events, while it is small.
	out []byte
}

func (s *stream) follow(ctx context.Context, subscriber *client.Subscriber) {
	ctx, cancel := context.WithCancel(ctx)
	var flushing sync.WaitGroup
	defer flushing.Wait()
	defer cancel()
	flushing.Go(func() {
		defer cancel()
		s.keepFlushed(ctx)
	})
	var ended error
	for event, err := range subscriber.Messages(ctx) {
		ended = err
		if err != nil {
			break
		}
		if !s.sendEvent(event) {
			return
		}
	}
	s.sendGap(s.gateway.explain(s.exchange, cmp.Or(ended, client.ErrClosed)).Error(), false)
}

func (s *stream) keepFlushed(ctx context.Context) {
	ticker := time.NewTicker(keepAliveEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			s.send([]byte(":\n\n"))
		case <-s.written:
			if !s.try(func() error { return s.gateway.flush(s.exchange) }) {
				return
			}
		}
	}
}

func (s *stream) try(write func() error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.broken = s.broken || write() != nil
	return !s.broken
}

func (s *stream) send(text []byte) bool {
	defer s.flushSoon()
	return s.try(func() error { return s.gateway.write(s.exchange, text) })
}

// sendEvent keeps the lock from the first piece to the last, so that no comment comes between them.
func (s *stream) sendEvent(event *client.Event) bool {
	defer s.flushSoon()
	return s.try(func() (err error) {
		out := s.out[:0]
		if event.Gap != nil {
			out = append(out, "event: gap\n"+eventID...)
		}
		out = append(jsonform.StreamEvent(append(out, "data: "...), event, s.gateway.spill(s.exchange, &err)), "\n\n"...)
		if cap(out) <= writeChunk {
			s.out = out
		}
		if err != nil {
			return err
		}
		return s.gateway.write(s.exchange, out)
	})
}

func (s *stream) flushSoon() {
	select {
	case s.written <- struct{}{}:
	default:
	}
}

func (s *stream) sendGap(reason string, live bool) {
	s.sendEvent(&client.Event{Gap: &client.Gap{Reason: reason, Live: live}})
}
