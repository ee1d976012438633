package gateway

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/doorway"
	"github.com/ramify-mq/ramify/internal/lines"
)

const (
	// keepAliveEvery keeps what lies between from closing a quiet stream, and finds out a caller that has vanished.
	keepAliveEvery = 5 * time.Second
	// opening has an ID so that a reader which reconnects by itself says so, and can be given a gap.
	opening = ": live\nid: 0\n\n"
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

	x.w.Header().Set("Content-Type", "text/event-stream")
	x.w.Header().Set("X-Accel-Buffering", "no")
	s := &stream{gateway: g, exchange: x, written: make(chan struct{}, 1)}
	s.send([]byte(opening))
	if x.r.Header.Get("Last-Event-ID") != "" {
		s.sendGap("the stream was reopened", true)
	}
	s.follow(ctx, subscriber)
	return nil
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
		if ended = err; err != nil {
			break
		}
		if !s.sendEvent(event) {
			return
		}
	}
	if s.gateway.stopping.Err() != nil {
		ended = errStopping
	}
	s.sendGap(cmp.Or(ended, client.ErrClosed).Error(), false)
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
			out = append(out, "event: gap\n"...)
		}
		out = append(lines.StreamEvent(append(out, "data: "...), event, s.gateway.spill(s.exchange, &err)), "\n\n"...)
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
