package gateway

import (
	"cmp"
	"context"
	"net/url"
	"sync"
	"time"

	"github.com/ramify-mq/ramify/client"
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
		return client.ListenOptions{}, refuse(codeInvalid, "the query cannot be read: %.200s", err.Error())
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
	options.BufferBytes = g.Limits.StreamBytes
	patient, cancel := context.WithTimeout(ctx, g.Limits.Patience)
	subscriber, err := x.caller.client.Listen(patient, x.queue, options)
	cancel()
	if err != nil {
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
	var out []byte
	var ended error
	for event, err := range subscriber.Messages(ctx) {
		if ended = err; err != nil {
			break
		}
		if out = appendEvent(out[:0], event); !s.send(out) {
			return
		}
		if cap(out) > writeChunk {
			out = nil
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
	sent := s.try(func() error { return s.gateway.write(s.exchange, text) })
	select {
	case s.written <- struct{}{}:
	default:
	}
	return sent
}

func (s *stream) sendGap(reason string, live bool) {
	s.send(appendEvent(nil, &client.Event{Gap: &client.Gap{Reason: reason, Live: live}}))
}

func appendEvent(out []byte, event *client.Event) []byte {
	if event.Gap != nil {
		out = append(out, "event: gap\n"...)
	}
	return append(lines.AppendEvent(append(out, "data: "...), event), "\n\n"...)
}
